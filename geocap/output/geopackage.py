"""Write a GeoPackage as a stream of features, and read them back.

GDAL creates the layers, so that the schema is its own. The rows go in through SQLite, because
pyogrio would open the file anew for each batch of them.
"""

import sqlite3
import struct
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
import pyogrio.raw
import shapely
from numpy.typing import NDArray

from geocap.output.gdal_writing import writing
from geocap.output.stamp import STAMP

DESCRIPTION = "Made by geocap"  # marks the layers that --overwrite may replace
STYLE_NAME = "geocap"
GEOMETRY_COLUMN = "geom"

Column = Sequence[Any] | NDArray[Any]

_FEATURES_AT_ONCE = 500
_DTYPES = {str: "O", int: "i8", float: "f8", bool: "?", date: "M8[D]", datetime: "M8[ms]"}
_HEADER = struct.Struct("<2sBBi4d")  # magic, version, flags, CRS, and min x, max x, min y, max y
_LITTLE_ENDIAN_WITH_ENVELOPE = 0b11
_STYLES_TABLE = """
    CREATE TABLE IF NOT EXISTS layer_styles (
        id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256),
        f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256),
        styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
        owner TEXT(30), ui TEXT(30),
        update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')))"""


@dataclass(frozen=True)
class Layer:
    """The shape of a layer."""

    name: str
    geometry: str | None  # an OGR type such as "Polygon"; None for a plain table
    fields: Mapping[str, type]  # the keys of _DTYPES
    crs_wkt: str | None = None


class GeoPackage:
    """A new file. It is whole only after `with` ends, so build it aside and then publish it."""

    def __init__(self, path: Path, layers: Sequence[Layer], metadata: Mapping[str, str]) -> None:
        with writing(path) as address:
            for layer in layers:
                _create_layer(address, layer, {**STAMP, **metadata})
        self._database = sqlite3.connect(path, isolation_level=None)
        self._database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
        # `append` fills the index itself. The trigger would call back into Python five times a row,
        # and turn a Ctrl-C there into an SQL error.
        self._triggers = self._database.execute(
            "SELECT name, sql FROM sqlite_master"
            " WHERE type = 'trigger' AND name GLOB 'rtree_*_insert'"
        ).fetchall()
        for name, _ in self._triggers:
            self._database.execute(f"DROP TRIGGER {quoted(name)}")
        self._counts: Counter[str] = Counter()
        self._srs_ids = dict(self._database.execute("SELECT table_name, srs_id FROM gpkg_contents"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_details: object) -> None:
        try:
            if failure is None:
                for _, statement in self._triggers:
                    self._database.execute(statement)
                self._database.execute("COMMIT")
        finally:
            self._database.close()

    def append(self, layer: str, geometries: Column | None, columns: Mapping[str, Column]) -> None:
        """Add features. `geometries` holds shapely geometries or None; NaN is stored as NULL."""
        values = {
            name: column.tolist() if isinstance(column, np.ndarray) else column
            for name, column in columns.items()
        }
        if geometries is not None:
            values[GEOMETRY_COLUMN] = self._encode(layer, np.array(geometries, dtype=object))
        names, marks = ", ".join(map(quoted, values)), ", ".join("?" * len(values))
        self._counts[layer] += self._database.executemany(
            f"INSERT INTO {quoted(layer)} ({names}) VALUES ({marks})",
            zip(*values.values(), strict=True),
        ).rowcount

    def set_style(self, layer: str, qml: str) -> None:
        store_style(self._database, layer, qml)

    def _encode(self, layer: str, geometries: Any) -> list[bytes | None]:
        """GeoPackage binaries for the layer's next rows, which are also entered in its index."""
        present = ~(shapely.is_missing(geometries) | shapely.is_empty(geometries))
        envelopes = shapely.bounds(geometries)[:, [0, 2, 1, 3]].tolist()
        first_id = self._counts[layer] + 1
        self._database.executemany(
            f"INSERT INTO {_index(layer)} VALUES (?, ?, ?, ?, ?)",
            ((first_id + at, *envelopes[at]) for at in np.flatnonzero(present).tolist()),
        )
        if present.any():
            self._database.execute(
                "UPDATE gpkg_contents SET min_x = min(ifnull(min_x, 9e999), ?),"
                " min_y = min(ifnull(min_y, 9e999), ?), max_x = max(ifnull(max_x, -9e999), ?),"
                " max_y = max(ifnull(max_y, -9e999), ?) WHERE table_name = ?",
                (*shapely.total_bounds(geometries[present]), layer),
            )
        start = (b"GP", 0, _LITTLE_ENDIAN_WITH_ENVELOPE, self._srs_ids[layer])
        bodies = shapely.to_wkb(geometries, output_dimension=2)
        return [
            _HEADER.pack(*start, *envelope) + body if is_present else None
            for is_present, envelope, body in zip(present, envelopes, bodies, strict=True)
        ]


def read_features(
    path: Path, layer: str, fields: Sequence[str], bounds: Sequence[float] | None = None
) -> Iterator[tuple[Any, list[tuple[Any, ...]]]]:
    """Geometries and rows, some at a time, of a layer that `GeoPackage` has just written."""
    query = f"SELECT {', '.join(map(quoted, (GEOMETRY_COLUMN, *fields)))} FROM {quoted(layer)}"
    if bounds:
        query += f" JOIN {_index(layer)} ON id = fid"
        query += " WHERE maxx >= ? AND maxy >= ? AND minx <= ? AND miny <= ?"
    with closing(sqlite3.connect(path)) as database:
        found = database.execute(query, bounds or ())
        while rows := found.fetchmany(_FEATURES_AT_ONCE):
            geometries = shapely.from_wkb([row[0][_HEADER.size :] for row in rows])
            yield geometries, [row[1:] for row in rows]


def store_style(database: sqlite3.Connection, layer: str, qml: str) -> None:
    """Store geocap's style where QGIS looks. It is the default unless the user has set another."""
    database.execute(_STYLES_TABLE)
    database.execute(
        "INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier)"
        " VALUES ('layer_styles', 'attributes', 'layer_styles')"
    )
    database.execute(
        "DELETE FROM layer_styles WHERE f_table_name = ? AND styleName = ?", (layer, STYLE_NAME)
    )
    database.execute(
        "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name,"
        " f_geometry_column, styleName, styleQML, styleSLD, description, owner, useAsDefault)"
        " SELECT '', '', :layer, :column, :name, :qml, '', :description, '', NOT EXISTS"
        " (SELECT 1 FROM layer_styles WHERE f_table_name = :layer AND useAsDefault)",
        {
            "layer": layer,
            "column": GEOMETRY_COLUMN,
            "name": STYLE_NAME,
            "qml": qml,
            "description": DESCRIPTION,
        },
    )


def quoted(name: str) -> str:
    """An SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def add_metadata(path: Path, layer: str, metadata: Mapping[str, str]) -> None:
    """Add what was not known when the file was begun."""
    with closing(sqlite3.connect(path)) as database, database:
        row_id, xml = database.execute(
            "SELECT id, metadata FROM gpkg_metadata"
            " JOIN gpkg_metadata_reference ON id = md_file_id WHERE table_name = ?",
            (layer,),
        ).fetchone()
        domains = ElementTree.fromstring(xml)  # GDAL's, with one domain
        for key, value in metadata.items():
            ElementTree.SubElement(domains[0], "MDI", key=key).text = value
        xml = ElementTree.tostring(domains, encoding="unicode")
        database.execute("UPDATE gpkg_metadata SET metadata = ? WHERE id = ?", (xml, row_id))


def _index(layer: str) -> str:
    return quoted(f"rtree_{layer}_{GEOMETRY_COLUMN}")


def _create_layer(address: str, layer: Layer, tags: dict[str, str]) -> None:
    pyogrio.raw.write(
        address,
        geometry=np.empty(0, object) if layer.geometry else None,
        field_data=[np.empty(0, _DTYPES[kind]) for kind in layer.fields.values()],
        fields=list(layer.fields),
        layer=layer.name,
        driver="GPKG",
        geometry_type=layer.geometry,
        crs=layer.crs_wkt,
        layer_metadata=tags,
        # GDAL 3.11 defaults to 1.4, whose index has other triggers.
        dataset_options={"VERSION": "1.2"},
        layer_options={"DESCRIPTION": DESCRIPTION},
    )
