"""Write the table of `cover` as CSV, or as a GeoPackage layer."""

import json
from datetime import date, datetime
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas
import shapely

from geocap.errors import SettingsError
from geocap.output.geopackage import GEOMETRY_COLUMN, GeoPackage, Layer
from geocap.output.spreadsheet import ENCODING, as_text

# Enough of the layer's shape to tell an earlier one of geocap's from the user's own.
COVER_LAYER = Layer("cover", None, {"zone_area_m2": float, "unmapped_m2": float})

_FIELD_TYPES = {
    "boolean": bool,
    "integer": int,
    "floating": float,
    "mixed-integer-float": float,
    "date": date,
    "datetime": datetime,
    "datetime64": datetime,
}


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".gpkg"):
        raise SettingsError(f"cover writes .csv or .gpkg, and {path} is neither.")


def reserved_fields(path: Path | None) -> tuple[str, ...]:
    """The names that the format keeps for itself."""
    return ("fid", GEOMETRY_COLUMN) if path and path.suffix.lower() == ".gpkg" else ()


def write_cover(table: Any, path: Path) -> None:
    if path.suffix.lower() == ".csv":
        with path.open("w", encoding=ENCODING, newline="") as file:
            write_csv(table, file)
        return
    fields = _fields(table)
    types = {name: _type_of(column) for name, column in fields.items()}
    geometries, layer = None, Layer(COVER_LAYER.name, None, types)
    if "geometry" in table:
        geometries = table.geometry.array
        several = (shapely.get_type_id(geometries) == shapely.GeometryType.MULTIPOLYGON).any()
        wkt = table.crs.to_wkt() if table.crs else None
        layer = Layer(layer.name, "MultiPolygon" if several else "Polygon", types, wkt)
    with GeoPackage(path, [layer], {}) as package:
        columns = {name: _stored(fields[name], kind) for name, kind in types.items()}
        package.append(layer.name, geometries, columns)


def write_csv(table: Any, file: TextIO) -> None:
    fields = _fields(table)
    for name, column in fields.items():
        if _type_of(column) is str:
            fields[name] = [text and as_text(text) for text in _stored(column, str)]
    fields.rename(columns=as_text).to_csv(file, index=False)


def _fields(table: Any) -> Any:
    return pandas.DataFrame(table.drop(columns="geometry", errors="ignore"))


def _type_of(column: Any) -> type:
    return _FIELD_TYPES.get(pandas.api.types.infer_dtype(column), str)


def _stored(column: Any, kind: type) -> list[Any]:
    """Values as SQLite takes them."""
    convert: Any = {str: _text, date: date.isoformat, datetime: _timestamp}.get(kind, kind)
    return [
        None if missing else convert(value)
        for value, missing in zip(column, column.isna(), strict=True)
    ]


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.hex() if isinstance(value, bytes) else str(value)


def _timestamp(value: datetime) -> str:
    return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
