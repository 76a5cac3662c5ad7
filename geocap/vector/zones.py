"""The user's zones, with their fields as QGIS shows them."""

from typing import Any

import pyogrio

from geocap.vector.files import read_areas, read_layer

# The QGIS plugin saves a layer's features under this key, which is none of the user's fields.
_PLUGIN_KEY = "geocap_fid"


def read_zones(source: Any) -> Any:
    """A GeoDataFrame."""
    return read_areas(source, _with_fields)


def _with_fields(address: str, layer: str) -> Any:
    """People join on these fields, so keys and whole numbers must survive."""
    zones = read_layer(address, layer)
    info = pyogrio.read_info(address, layer=layer)
    keys = _column(address, layer, []).index
    for name, kind in zip(info["fields"], info["dtypes"], strict=True):
        # A column with gaps comes as floats, which turn 17 into 17.0 and round long numbers.
        if kind == "bool":
            zones[name] = zones[name].astype("boolean")
        elif kind.startswith("int") and zones[name].dtype.kind == "f":
            present = '"{}" IS NOT NULL'.format(name.replace('"', '""'))
            exact = _column(address, layer, [name], present)[name]
            zones[name] = exact.astype("Int64").reindex(keys).array
        elif kind == "datetime64[D]":
            zones[name] = zones[name].dt.date
    key = info["fid_column"]
    if info["driver"] == "GeoJSON" and list(keys) != list(range(len(keys))):
        key = "id"  # GDAL makes a field of the features' ids only if they are text
    if key not in ("", _PLUGIN_KEY, *zones.columns):
        zones.insert(0, key, keys)
    return zones


def _column(address: str, layer: str, names: list[str], where: str | None = None) -> Any:
    return pyogrio.read_dataframe(
        address, layer=layer, columns=names, where=where, read_geometry=False, fid_as_index=True
    )
