"""geocap's exceptions. Each message gives the cause and the remedy in a sentence or two."""


class GeocapError(Exception):
    """The root of every error that geocap raises on purpose."""


class SettingsError(GeocapError):
    """An option has a value that cannot be used. The command exits with status 2."""


class SceneError(GeocapError):
    """Imagery cannot be read, or cannot be understood without a further option."""


class VectorError(GeocapError):
    """An area of interest, a file of zones or a result cannot be read."""


class OutputError(GeocapError):
    """The output exists, is in use, or cannot be written."""


class ModelError(GeocapError):
    """A model or its backbone is missing, damaged, or too new."""


class DatasetError(GeocapError):
    """A data set for training or scoring has bad rows or files."""


class ClusterError(GeocapError):
    """A Dask cluster cannot be reached, or cannot do the work."""
