"""Replace geocap's layers in a GeoPackage that holds the user's work too, and may be open.

Renaming over such a file corrupts it if another program has it open in WAL mode, and rewriting a
layer through GDAL loses the old one in a crash. So the layers are copied in one transaction.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from geocap.errors import OutputError
from geocap.output.geopackage import DESCRIPTION, Layer, connect, quoted, store_style

_CHECK_TIMEOUT_S = 2
_PUBLISH_TIMEOUT_S = 60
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
        with closing(connect(path, timeout_s)) as database:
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
    _create_as_staged(database, "type = 'trigger' AND tbl_name = ?", layer)
    _register(database, layer)


def _create_as_staged(database: sqlite3.Connection, condition: str, name: str) -> None:
    query = f"SELECT sql FROM staged.sqlite_master WHERE {condition}"
    for (statement,) in database.execute(query, (name,)).fetchall():
        database.execute(statement)


def _register(database: sqlite3.Connection, layer: str) -> None:
    """Copy the rows that describe the layer, under ids that are free in the user's file."""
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
    _register_crs(database, layer)


def _register_crs(database: sqlite3.Connection, layer: str) -> None:
    """A CRS with no EPSG code has an id of its file's own choosing, which may be taken here."""
    crs = database.execute(
        "SELECT srs_id, column_name FROM staged.gpkg_geometry_columns WHERE table_name = ?",
        (layer,),
    ).fetchone()
    if crs is None:
        return
    staged_id, column = crs
    same = database.execute(
        "SELECT old.srs_id FROM main.gpkg_spatial_ref_sys old, staged.gpkg_spatial_ref_sys new"
        " WHERE new.srs_id = ? AND upper(old.organization) = upper(new.organization) AND iif("
        "upper(new.organization) = 'NONE' AND new.srs_id > 0, old.definition = new.definition,"
        " old.organization_coordsys_id = new.organization_coordsys_id)",
        (staged_id,),
    ).fetchone()
    if same:
        (srs_id,) = same
    else:
        taken = {one for (one,) in database.execute("SELECT srs_id FROM main.gpkg_spatial_ref_sys")}
        srs_id = max(taken) + 1 if staged_id in taken else staged_id
        _copy_crs(database, staged_id, srs_id)
    if srs_id != staged_id:
        _renumber_crs(database, layer, column, srs_id)


def _copy_crs(database: sqlite3.Connection, staged_id: int, srs_id: int) -> None:
    found = database.execute(
        "SELECT * FROM staged.gpkg_spatial_ref_sys WHERE srs_id = ?", (staged_id,)
    )
    row = dict(zip((column[0] for column in found.description), found.fetchone(), strict=True))
    described = database.execute("PRAGMA main.table_info(gpkg_spatial_ref_sys)")
    defaults = {"definition_12_063": "undefined"}  # a column of the WKT 2 extension
    values = [(defaults | row | {"srs_id": srs_id}).get(column[1]) for column in described]
    marks = ", ".join("?" * len(values))
    database.execute(f"INSERT INTO main.gpkg_spatial_ref_sys VALUES ({marks})", values)


def _renumber_crs(database: sqlite3.Connection, layer: str, column: str, srs_id: int) -> None:
    for registry in ("gpkg_contents", "gpkg_geometry_columns"):
        query = f"UPDATE main.{registry} SET srs_id = ? WHERE table_name = ?"
        database.execute(query, (srs_id, layer))
    code = srs_id.to_bytes(4, "little", signed=True)
    database.create_function("renumber", 1, lambda blob: blob and blob[:4] + code + blob[8:])
    database.execute(
        f"UPDATE main.{quoted(layer)} SET {quoted(column)} = renumber({quoted(column)})"
    )
