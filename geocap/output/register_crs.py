"""Enter a layer's CRS in the user's GeoPackage (`main`), from the one built aside (`staged`)."""

import sqlite3

from geocap.output.geopackage import quoted


def register_crs(database: sqlite3.Connection, layer: str) -> None:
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
