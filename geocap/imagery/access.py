"""Opening imagery with GDAL: in bounded memory, alert to damage, and without repeating secrets."""

import logging
import math
import os
import re
import threading
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader, MemoryFile

from geocap.errors import SceneError
from geocap.imagery.remote import NETWORK_OPTIONS, ServerError, is_remote, without_secrets

GDAL_ERRORS = (RasterioError, CPLE_BaseError)
CACHE_BYTES = 48 << 20

_OPTIONS = {
    # libjpeg paints over damage and only warns.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
    # The shortcut for reading a whole PNG does not notice that the file is cut short.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
    # The pipeline's workers already fill the cores.
    "GDAL_NUM_THREADS": "1",
}
_GDAL_LOGGERS = ("rasterio._env", "rasterio._err")
_DAMAGE = re.compile(r"(Corrupt JPEG data|Premature end of JPEG|Discarding \d+ bytes).*")
_NO_RANGES = "Range downloading not supported"
_LASTING = re.compile(rf"code: 40[0-4]|does not exist|{_NO_RANGES}")
_IN_MEMORY = "geocap-image"
_lock = threading.Lock()


@dataclass(frozen=True)
class Source:
    """Where a raster's bytes are."""

    name: str  # safe to show and to store
    address: str = field(default="", repr=False)  # an absolute path, or a URL with its secrets
    data: bytes | None = field(default=None, repr=False)  # instead of an address
    drivers: tuple[str, ...] | None = None  # the only formats to accept
    # With `data`: world files and the like, by what follows the stem in their names.
    sidecars: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)

    @property
    def remote(self) -> bool:
        return is_remote(self.address)

    def explain(self, error: BaseException) -> str:
        """GDAL's first complaint, fit to show."""
        while error.__cause__ is not None:
            error = error.__cause__
        text = str(error)
        if self.remote and (query := self.address.partition("?")[2]):
            text = text.replace(f"?{query}", "").replace(f"?{unquote(query)}", "")
        text = re.sub(rf"\S*{_IN_MEMORY}\S*", "", without_secrets(text))
        text = re.sub(r"\(this (error|warning) can be turned.*", "", text)
        return " ".join(text.split()).rstrip(".")


class _Reading(logging.Filter):
    """What the whole process needs while any thread is reading, undone when the last one stops.

    GDAL's block cache is capped, and its warnings are watched: libtiff paints over a damaged JPEG
    or PackBits block, and only warns.
    """

    def __init__(self) -> None:
        super().__init__()
        self._readers = 0
        self._undo = ExitStack()
        self._least_shown: dict[str, float] = {}  # by logger, the level that its user chose
        self.thread = threading.local()

    def __enter__(self) -> None:
        with _lock:
            if not self._readers:
                before = get_gdal_config("GDAL_CACHEMAX")
                self._undo.callback(set_gdal_config, "GDAL_CACHEMAX", before)
                set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)
                for name in _GDAL_LOGGERS:
                    self._watch(logging.getLogger(name))
            self._readers += 1

    def __exit__(self, *_: object) -> None:
        with _lock:
            self._readers -= 1
            if not self._readers:
                self._undo.close()

    def _watch(self, logger: logging.Logger) -> None:
        """See its warnings even if the program has silenced it, and leave it silent."""
        self._least_shown[logger.name] = math.inf if logger.disabled else logger.getEffectiveLevel()
        logger.addFilter(self)
        self._undo.callback(logger.removeFilter, self)
        if not logger.isEnabledFor(logging.WARNING):
            self._undo.callback(logger.setLevel, logger.level)
            self._undo.callback(setattr, logger, "disabled", logger.disabled)
            logger.setLevel(logging.WARNING)
            logger.disabled = False

    def filter(self, record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if damage := _DAMAGE.search(text):
            self.thread.damage = damage[0]
        record.msg, record.args = without_secrets(text), ()
        return record.levelno >= self._least_shown[record.name]


_reading = _Reading()


@contextmanager
def strictly() -> Iterator[None]:
    """Turn a warning of damage, in this thread's reads under `gdal_settings`, into an error."""
    _reading.thread.damage = None
    yield
    if _reading.thread.damage:
        raise RasterioError(_reading.thread.damage)


@contextmanager
def gdal_settings(source: Source) -> Iterator[None]:
    """The settings under which this thread opens and reads the source."""
    options = _OPTIONS | {k: v for k, v in NETWORK_OPTIONS.items() if k not in os.environ}
    if source.remote:
        options["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"
    with _reading, rasterio.Env(**options):
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """Silence rasterio on missing georeferencing, of which geocap gives its own account."""
    with _lock, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield


def open_dataset(source: Source, stack: ExitStack, overview: int | None = None) -> Any:
    """Open the source until the stack closes. Call it under `gdal_settings`."""
    address = source.address
    if source.data is not None:
        folder, suffix = str(uuid.uuid4()), PurePath(source.name).suffix.lower()
        for ending, data in (*source.sidecars, (suffix if source.drivers else "", source.data)):
            file = MemoryFile(data, dirname=folder, filename=f"{_IN_MEMORY}{ending}")
            address = stack.enter_context(file).name
    options = {} if overview is None else {"OVERVIEW_LEVEL": overview}
    drivers = source.drivers and list(source.drivers)
    try:
        with ExitStack() as opening:
            if not source.remote:  # `quietly` holds a lock, which must not wait on a server
                opening.enter_context(quietly())
            dataset = DatasetReader(address, driver=drivers, sharing=False, **options)
    except GDAL_ERRORS as error:
        complaint = source.explain(error)
        lasting = not source.remote or _LASTING.search(complaint)
        raise (SceneError if lasting else ServerError)(_refusal(source, complaint)) from None
    stack.callback(dataset.close)
    return dataset


@contextmanager
def opened(source: Source, overview: int | None = None) -> Iterator[Any]:
    with gdal_settings(source), ExitStack() as stack:
        yield open_dataset(source, stack, overview)


def _refusal(source: Source, complaint: str) -> str:
    name = source.name
    if kind := {".ecw": "ECW", ".sid": "MrSID"}.get(PurePath(name).suffix.lower()):
        return (
            f"{name} is {kind}, a proprietary format that geocap cannot read. Convert it to "
            "GeoTIFF with a program that can: QGIS's Export > Save As, or "
            "`gdal_translate -of COG IN OUT.tif` from OSGeo4W."
        )
    if name.lower().endswith((".zip", ".tar", ".gz", ".tgz")):
        return (
            f"{name} is an archive. Unpack it, or if it holds tiles, give it to `geocap caption`."
        )
    if _NO_RANGES in complaint:
        return f"The server of {name} cannot send parts of a file. Download it, and name the copy."
    if "not recognized as" in complaint and not source.remote:
        return (
            f"{name} is not an image in a format that geocap reads, or is damaged. "
            "Check the file, or convert it to GeoTIFF."
        )
    remedy = "the address, your access to it and the network" if source.remote else "the file"
    return f"{name} cannot be opened ({complaint}). Check {remedy}."
