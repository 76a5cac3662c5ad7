"""The user's zones, with their fields as QGIS shows them."""

import os
from pathlib import Path
from typing import Any

import pyogrio

from geocap.vector.files import polygon_layer, read_areas, vector_path

# The QGIS plugin saves a layer's features under this key, which is none of the user's fields.
_PLUGIN_KEY = "geocap_fid"


def read_zones(source: Any) -> Any:
    """A GeoDataFrame. People join on these fields, so keys and whole numbers must survive."""
    zones = read_areas(source)
    if not isinstance(source, str | os.PathLike) or "parquet" in vector_path(source).suffix.lower():
        return zones
    path, layer = vector_path(source), polygon_layer(source)
    info = pyogrio.read_info(path, layer=layer)
    keys = _column(path, layer, []).index
    for name, kind in zip(info["fields"], info["dtypes"], strict=True):
        # A column with gaps comes as floats, which turn 17 into 17.0 and round long numbers.
        if kind == "bool":
            zones[name] = zones[name].astype("boolean")
        elif kind.startswith("int") and zones[name].dtype.kind == "f":
            present = '"{}" IS NOT NULL'.format(name.replace('"', '""'))
            exact = _column(path, layer, [name], present)[name]
            zones[name] = exact.astype("Int64").reindex(keys).array
        elif kind == "datetime64[D]":
            zones[name] = zones[name].dt.date
    if info["fid_column"] not in ("", _PLUGIN_KEY, *zones.columns):
        zones.insert(0, info["fid_column"], keys)
    return zones


def _column(path: Path, layer: str, names: list[str], where: str | None = None) -> Any:
    return pyogrio.read_dataframe(
        path, layer=layer, columns=names, where=where, read_geometry=False, fid_as_index=True
    )
