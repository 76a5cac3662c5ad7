"""Write the table of `cover` as CSV, or as a GeoPackage layer."""

import json
from collections.abc import Callable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas
import shapely

from geocap.errors import SettingsError
from geocap.output.geopackage import GEOMETRY_COLUMN, GeoPackage, Layer
from geocap.output.spreadsheet import ENCODING, write_rows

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
    columns = [
        _converted(column, _text if _type_of(column) is str else lambda value: value)
        for _, column in fields.items()
    ]
    write_rows(file, fields.columns, zip(*columns, strict=True))


def _fields(table: Any) -> Any:
    return pandas.DataFrame(table.drop(columns="geometry", errors="ignore"))


def _type_of(column: Any) -> type:
    kind = _FIELD_TYPES.get(pandas.api.types.infer_dtype(column), str)
    # Unsigned keys, such as S2's cells, can be too large for SQLite's integers.
    return str if kind is int and (column >= 2**63).any() else kind


def _stored(column: Any, kind: type) -> list[Any]:
    """Values as SQLite takes them."""
    convert: Any = {str: _text, date: date.isoformat, datetime: _timestamp}.get(kind, kind)
    return _converted(column, convert)


def _converted(column: Any, convert: Callable[[Any], Any]) -> list[Any]:
    return [
        None if missing else convert(value)
        for value, missing in zip(column.array, column.isna(), strict=True)
    ]


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.hex() if isinstance(value, bytes) else str(value)


def _timestamp(value: datetime) -> str:
    """A GeoPackage's times are in UTC. One with no zone is left as it is."""
    value = value.astimezone(UTC) if value.tzinfo else value
    return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
