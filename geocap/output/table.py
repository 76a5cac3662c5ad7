"""The table of captions, written as a stream of rows."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import pyproj
import shapely

from geocap.errors import SettingsError
from geocap.output import spreadsheet
from geocap.output.geopackage import GeoPackage, Layer
from geocap.output.stamp import STAMP

CAPTIONS = "captions"
FOOTPRINT = "footprint"  # WKT in WGS 84, or None
FOOTPRINT_CRS = "EPSG:4326"

Row: TypeAlias = dict[str, Any]

_CHUNK_ROWS = 2048


@dataclass(frozen=True)
class Table:
    """The columns, besides the footprint, and what made the rows."""

    fields: Mapping[str, type]
    metadata: Mapping[str, str]

    @property
    def layer(self) -> Layer:
        return Layer(CAPTIONS, "Polygon", self.fields, pyproj.CRS(FOOTPRINT_CRS).to_wkt())

    def columns(self, rows: Sequence[Row]) -> dict[str, list[Any]]:
        return {name: [row[name] for row in rows] for name in self.fields}


def footprints(rows: Sequence[Row]) -> Any:
    return shapely.from_wkt([row[FOOTPRINT] for row in rows])


def check_table_path(path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise SettingsError(f"--out must end in {', '.join(_WRITERS)}, and {path} does not.")
    if suffix == ".parquet" and not find_spec("pyarrow"):
        raise SettingsError(
            "Writing .parquet needs pyarrow, which is not installed. Install geocap's `parquet` "
            "extra, or write .csv, .jsonl or .gpkg."
        )


def write_table(path: Path, table: Table, rows: Iterable[Row]) -> None:
    _WRITERS[path.suffix.lower()](path, table, rows)


def write_json_lines(file: TextIO, rows: Iterable[Row]) -> None:
    for row in rows:
        print(json.dumps(row), file=file, flush=True)


def _write_jsonl(path: Path, _table: Table, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="ascii", newline="") as file:
        write_json_lines(file, rows)


def _write_csv(path: Path, table: Table, rows: Iterable[Row]) -> None:
    names = [*table.fields, FOOTPRINT]
    with path.open("w", encoding=spreadsheet.ENCODING, newline="") as file:
        spreadsheet.write_rows(file, names, ([row[name] for name in names] for row in rows))


def _write_geopackage(path: Path, table: Table, rows: Iterable[Row]) -> None:
    with GeoPackage(path, [table.layer], table.metadata) as package:
        for chunk in _chunks(rows):
            package.append(CAPTIONS, footprints(chunk), table.columns(chunk))


def _write_parquet(path: Path, table: Table, rows: Iterable[Row]) -> None:
    """GeoParquet 1.1, whose default CRS is WGS 84."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = {str: pa.string(), int: pa.int64(), float: pa.float64()}
    geo = {
        "version": "1.1.0",
        "primary_column": "geometry",
        "columns": {"geometry": {"encoding": "WKB", "geometry_types": ["Polygon"]}},
    }
    schema = pa.schema(
        [*((name, types[kind]) for name, kind in table.fields.items()), ("geometry", pa.binary())],
        metadata={"geo": json.dumps(geo), **STAMP, **table.metadata},
    )
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        for chunk in _chunks(rows):
            columns = table.columns(chunk) | {"geometry": shapely.to_wkb(footprints(chunk))}
            writer.write_table(pa.table(columns, schema))


def _chunks(rows: Iterable[Row]) -> Iterable[list[Row]]:
    rest = iter(rows)
    for first in rest:
        yield list(chain([first], islice(rest, _CHUNK_ROWS - 1)))


_WRITERS: dict[str, Callable[[Path, Table, Iterable[Row]], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
    ".gpkg": _write_geopackage,
}
