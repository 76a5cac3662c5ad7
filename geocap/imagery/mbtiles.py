"""One zoom of an MBTiles file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from geocap.errors import SceneError
from geocap.imagery.archives import MAX_IMAGE_BYTES, TOO_BIG
from geocap.imagery.pyramid import MAX_ZOOM, WebTile, ZoomChoice

_ON_GRID = (
    "zoom_level = :zoom AND tile_column BETWEEN 0 AND (1 << :zoom) - 1"
    " AND tile_row BETWEEN 0 AND (1 << :zoom) - 1"
)


class MBTiles:
    def __init__(self, path: Path, choice: ZoomChoice) -> None:
        self._path = path
        try:
            with closing(self._connect()) as database:
                self._survey(database, choice)
        except (sqlite3.Error, TypeError) as error:
            raise SceneError(
                f"{path} cannot be read as MBTiles ({error}). Get a fresh copy of it."
            ) from None

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self._path.absolute().as_uri()}?mode=ro", uri=True)

    def _survey(self, database: sqlite3.Connection, choice: ZoomChoice) -> None:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        rows = database.execute("SELECT name, value FROM metadata") if "metadata" in tables else ()
        kind = str(dict(rows).get("format")).lower().removeprefix("image/")
        if kind in ("pbf", "mvt"):
            raise SceneError(f"{self._path} holds vector tiles. Give an MBTiles file of imagery.")
        self.suffix = f".{kind}" if kind in ("jpg", "jpeg", "webp") else ".png"
        examples = {}
        for zoom in range(MAX_ZOOM + 1):
            query = f"SELECT tile_column, tile_row FROM tiles WHERE {_ON_GRID} LIMIT 1"
            for x, y in database.execute(query, {"zoom": zoom}):
                examples[zoom] = WebTile(zoom, x, y).flipped()
        if not examples:
            raise SceneError(f"{self._path} holds no tiles. Check how it was made.")
        self._zoom, self.note = choice.pick(str(self._path), examples)
        query = f"SELECT count(*) FROM tiles WHERE {_ON_GRID}"
        self.count: int = database.execute(query, {"zoom": self._zoom}).fetchone()[0]

    def read(self) -> Iterator[tuple[WebTile | None, bytes | str]]:
        """Each tile with its bytes, or why not. If the file gives out, the last has no tile."""
        query = (
            "SELECT tile_column, tile_row, length(tile_data) > :limit,"
            " CASE WHEN length(tile_data) <= :limit THEN CAST(tile_data AS BLOB) END"
            f" FROM tiles WHERE {_ON_GRID} ORDER BY tile_column, tile_row DESC"
        )
        try:
            with closing(self._connect()) as database:
                found = database.execute(query, {"zoom": self._zoom, "limit": MAX_IMAGE_BYTES})
                for x, y, too_big, data in found:
                    yield WebTile(self._zoom, x, y).flipped(), TOO_BIG if too_big else data or b""
        except sqlite3.Error as error:
            yield None, f"is damaged ({error}), so tiles may be missing from it."
