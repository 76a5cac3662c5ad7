"""Enter a layer's CRS in the user's GeoPackage (`main`), from the one built aside (`staged`)."""

import sqlite3
from typing import Any

from geocap.output.geopackage import quoted

_Row = dict[str, Any]  # of gpkg_spatial_ref_sys

_WKT_2 = "definition_12_063"  # a column that only files with the WKT 2 extension have
_UNDEFINED = "undefined"


def register_crs(database: sqlite3.Connection, layer: str) -> None:
    """A CRS with no EPSG code has an id of its file's own choosing, which may be taken here."""
    crs = database.execute(
        "SELECT srs_id, column_name FROM staged.gpkg_geometry_columns WHERE table_name = ?",
        (layer,),
    ).fetchone()
    if crs is None:
        return
    staged_id, column = crs
    ours, theirs = _crs_rows(database, "staged")[staged_id], _crs_rows(database, "main")
    srs_id = next((key for key, row in theirs.items() if _identity(row) == _identity(ours)), None)
    if srs_id is None:
        srs_id = max(theirs) + 1 if staged_id in theirs else staged_id
        _insert_crs(database, ours | {"srs_id": srs_id})
    if srs_id != staged_id:
        _renumber_crs(database, layer, column, srs_id)


def _crs_rows(database: sqlite3.Connection, schema: str) -> dict[int, _Row]:
    found = database.execute(f"SELECT * FROM {schema}.gpkg_spatial_ref_sys")
    names = [column[0] for column in found.description]
    rows = (dict(zip(names, values, strict=True)) for values in found)
    return {row["srs_id"]: row for row in rows}


def _wkt(row: _Row) -> str:
    """Some CRSs, such as Equal Earth's, can be written only in WKT 2."""
    return str(
        row.get(_WKT_2, _UNDEFINED) if row["definition"] == _UNDEFINED else row["definition"]
    )


def _identity(row: _Row) -> tuple[object, ...]:
    organization = row["organization"].upper()
    is_custom = organization == "NONE" and row["srs_id"] > 0
    code = _wkt(row) if is_custom else row["organization_coordsys_id"]
    return organization, code, row.get("epoch")


def _insert_crs(database: sqlite3.Connection, row: _Row) -> None:
    names = [
        column[1] for column in database.execute("PRAGMA main.table_info(gpkg_spatial_ref_sys)")
    ]
    if _WKT_2 not in names:  # GDAL reads either kind of WKT from the plain column
        row = row | {"definition": _wkt(row)}
    values = [({_WKT_2: _UNDEFINED} | row).get(name) for name in names]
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
