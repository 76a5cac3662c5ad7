"""Replace geocap's layers in a GeoPackage that holds the user's work too, and may be open.

Renaming over such a file corrupts it if another program has it open in WAL mode, and rewriting a
layer through GDAL loses the old one in a crash. So the layers are copied in one transaction.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from geocap.errors import OutputError
from geocap.output.geopackage import DESCRIPTION, Layer, quoted, store_style
from geocap.output.register_crs import register_crs

_CHECK_TIMEOUT_S = 2
_PUBLISH_TIMEOUT_S = 60
_VERSION_1_4 = 10400
# Tables that describe a layer, by its `table_name`. Those that refer to gpkg_contents come first.
_REGISTRIES = (
    "gpkg_metadata_reference",
    "gpkg_data_columns",
    "gpkg_extensions",
    "gpkg_ogr_contents",
    "gpkg_geometry_columns",
    "gpkg_contents",
)


def check_replaceable(path: Path, layers: Sequence[Layer]) -> None:
    """Refuse a file that is locked, is no GeoPackage, or has the user's own layer in the way."""
    with _opened(path, _CHECK_TIMEOUT_S) as database:
        database.execute("BEGIN EXCLUSIVE")
        if not _has_table(database, "gpkg_contents"):
            raise OutputError(f"{path} is not a GeoPackage. Remove it, or choose another name.")
        for layer in layers:
            columns = database.execute("SELECT name FROM pragma_table_info(?)", (layer.name,))
            names = {name for (name,) in columns}
            marked = database.execute(
                "SELECT 1 FROM gpkg_contents WHERE table_name = ? AND description = ?",
                (layer.name, DESCRIPTION),
            ).fetchone()
            # A copy made by another program may have lost the mark, but has all of the fields.
            if names and not marked and not names >= layer.fields.keys():
                raise OutputError(
                    f"{path} has a layer named {layer.name} that geocap did not make. Rename that "
                    "layer, or choose another file."
                )


def replace_layers(staged: Path, path: Path) -> None:
    """Copy every layer of `staged` into `path`, with its index, metadata and style."""
    with _opened(path, _PUBLISH_TIMEOUT_S) as database:
        database.execute("ATTACH ? AS staged", (str(staged),))
        database.execute("BEGIN IMMEDIATE")
        layers = database.execute(
            "SELECT table_name FROM staged.gpkg_contents WHERE table_name != 'layer_styles'"
        ).fetchall()
        for (layer,) in layers:
            _drop(database, layer)
            _copy(database, layer)
        if _has_table(database, "layer_styles", "staged"):
            styles = database.execute("SELECT f_table_name, styleQML FROM staged.layer_styles")
            for layer, qml in styles.fetchall():
                store_style(database, layer, qml)
            if _has_table(database, "gpkg_ogr_contents"):  # have GDAL count the styles afresh
                database.execute(
                    "UPDATE main.gpkg_ogr_contents SET feature_count = NULL"
                    " WHERE table_name = 'layer_styles'"
                )
        database.execute("COMMIT")


@contextmanager
def _opened(path: Path, timeout_s: float) -> Iterator[sqlite3.Connection]:
    """Closing rolls back whatever was not committed."""
    try:
        with closing(sqlite3.connect(path, timeout=timeout_s, isolation_level=None)) as database:
            yield database
    except sqlite3.Error as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise OutputError(
                f"{path} is locked by another program. Finish the edits or close it there, and "
                "run the same command again."
            ) from error
        if error.sqlite_errorname.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            raise OutputError(
                f"{path} is damaged or is not a GeoPackage. Remove it, or choose another name."
            ) from error
        raise


def _has_table(database: sqlite3.Connection, name: str, schema: str = "main") -> bool:
    query = f"SELECT 1 FROM {schema}.sqlite_master WHERE name = ?"
    return database.execute(query, (name,)).fetchone() is not None


def _index_names(database: sqlite3.Connection, layer: str, schema: str) -> list[str]:
    if not _has_table(database, "gpkg_geometry_columns", schema):
        return []
    found = database.execute(
        f"SELECT 'rtree_' || table_name || '_' || column_name FROM {schema}.gpkg_geometry_columns"
        " WHERE table_name = ? COLLATE NOCASE",
        (layer,),
    )
    return [name for (name,) in found]


def _drop(database: sqlite3.Connection, layer: str) -> None:
    for table in (layer, *_index_names(database, layer, "main")):
        database.execute(f"DROP TABLE IF EXISTS main.{quoted(table)}")
    if _has_table(database, "gpkg_metadata_reference"):
        database.execute(
            "DELETE FROM main.gpkg_metadata WHERE id IN (SELECT md_file_id FROM"
            " main.gpkg_metadata_reference GROUP BY md_file_id"
            " HAVING min(table_name IS ? COLLATE NOCASE))",
            (layer,),
        )
    for registry in _REGISTRIES:
        if _has_table(database, registry):
            query = f"DELETE FROM main.{registry} WHERE table_name = ? COLLATE NOCASE"
            database.execute(query, (layer,))


def _copy(database: sqlite3.Connection, layer: str) -> None:
    for registry in ("gpkg_metadata", *_REGISTRIES):
        if not _has_table(database, registry):
            _create_as_staged(database, "name = ?", registry)
    for table in (layer, *_index_names(database, layer, "staged")):
        _create_as_staged(database, "name = ?", table)
        database.execute(f"INSERT INTO main.{quoted(table)} SELECT * FROM staged.{quoted(table)}")
    _register(database, layer)
    register_crs(database, layer)
    _create_as_staged(database, "type = 'trigger' AND tbl_name = ?", layer)
    if database.execute("PRAGMA main.user_version").fetchone()[0] >= _VERSION_1_4:
        for index in _index_names(database, layer, "staged"):
            _upgrade_triggers(database, layer, index)


def _upgrade_triggers(database: sqlite3.Connection, layer: str, index: str) -> None:
    """GeoPackage 1.4 forbids two of the index's triggers, and has three in their place."""
    table, rtree = quoted(layer), quoted(index)
    box = "ST_MinX(NEW.geom), ST_MaxX(NEW.geom), ST_MinY(NEW.geom), ST_MaxY(NEW.geom)"
    filled = "NEW.geom NOTNULL AND NOT ST_IsEmpty(NEW.geom)"
    edited = f"AFTER UPDATE OF geom ON {table} WHEN OLD.fid = NEW.fid AND {filled} AND"
    triggers = {
        5: f"AFTER UPDATE ON {table} WHEN OLD.fid != NEW.fid AND {filled} BEGIN DELETE FROM {rtree}"
        f" WHERE id = OLD.fid; INSERT OR REPLACE INTO {rtree} VALUES (NEW.fid, {box}); END",
        6: f"{edited} OLD.geom NOTNULL AND NOT ST_IsEmpty(OLD.geom) BEGIN UPDATE {rtree}"
        f" SET (minx, maxx, miny, maxy) = ({box}) WHERE id = NEW.fid; END",
        7: f"{edited} (OLD.geom ISNULL OR ST_IsEmpty(OLD.geom)) BEGIN INSERT INTO {rtree}"
        f" VALUES (NEW.fid, {box}); END",
    }
    for number in (1, 3):
        database.execute(f"DROP TRIGGER main.{quoted(f'{index}_update{number}')}")
    for number, body in triggers.items():
        database.execute(f"CREATE TRIGGER {quoted(f'{index}_update{number}')} {body}")


def _create_as_staged(database: sqlite3.Connection, condition: str, name: str) -> None:
    query = f"SELECT sql FROM staged.sqlite_master WHERE {condition}"
    for (statement,) in database.execute(query, (name,)).fetchall():
        database.execute(statement)


def _register(database: sqlite3.Connection, layer: str) -> None:
    """Copy the rows that describe the layer, under ids that are free in the user's file."""
    # Identifiers are unique, and the user's copy of an earlier result keeps the original's.
    database.execute(
        "UPDATE staged.gpkg_contents SET identifier = NULL"
        " WHERE identifier IN (SELECT identifier FROM main.gpkg_contents) AND table_name = ?",
        (layer,),
    )
    for registry in reversed(_REGISTRIES[2:]):
        if _has_table(database, registry, "staged"):
            database.execute(
                f"INSERT INTO main.{registry} SELECT * FROM staged.{registry} WHERE table_name = ?",
                (layer,),
            )
    database.execute(
        "INSERT OR IGNORE INTO main.gpkg_extensions SELECT * FROM staged.gpkg_extensions"
        " WHERE extension_name = 'gpkg_metadata' AND table_name NOT IN"
        " (SELECT table_name FROM main.gpkg_extensions WHERE extension_name = 'gpkg_metadata')"
    )
    database.execute(
        "INSERT INTO main.gpkg_metadata (md_scope, md_standard_uri, mime_type, metadata)"
        " SELECT md_scope, md_standard_uri, mime_type, metadata FROM staged.gpkg_metadata"
        " JOIN staged.gpkg_metadata_reference ON id = md_file_id WHERE table_name = ?",
        (layer,),
    )
    database.execute(
        "INSERT INTO main.gpkg_metadata_reference (reference_scope, table_name, md_file_id)"
        " VALUES ('table', ?, last_insert_rowid())",
        (layer,),
    )
