"""Burn a finished result into labels, so that rasters and pictures show the very polygons."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from geocap.output.geopackage import GEOMETRY_COLUMN, decode
from geocap.output.layers import MASKS, TILES
from geocap.vector.labels import FAILED, NODATA, UNMAPPED, Labels

_FEATURES_AT_ONCE = 500


def burn(package: Path, nouns: Sequence[str], transform: Affine, shape: tuple[int, int]) -> Labels:
    """The label at each pixel's centre, on a grid that `transform` puts in the result's CRS."""
    labels = np.full(shape, NODATA, np.uint8)
    corners = [transform @ (x, y) for x in (0, shape[1]) for y in (0, shape[0])]
    bounds = shapely.MultiPoint(corners).bounds
    values = {noun: label for label, noun in enumerate(nouns, 1)}
    with closing(sqlite3.connect(package)) as database:
        for blobs, errors in _near(database, TILES, "error", bounds):
            burnt = [FAILED if error else UNMAPPED for error in errors]
            rasterize(zip(decode(blobs), burnt, strict=True), out=labels, transform=transform)
        for blobs, names in _near(database, MASKS, "noun", bounds):
            burnt = [values[name] for name in names]
            rasterize(zip(decode(blobs), burnt, strict=True), out=labels, transform=transform)
    return labels


def _near(
    database: sqlite3.Connection, layer: str, field: str, bounds: Sequence[float]
) -> Iterator[tuple[list[bytes], list[str]]]:
    found = database.execute(
        f"SELECT {GEOMETRY_COLUMN}, {field} FROM rtree_{layer}_{GEOMETRY_COLUMN} JOIN {layer}"
        " ON id = fid WHERE maxx >= ? AND maxy >= ? AND minx <= ? AND miny <= ?",
        bounds,
    )
    while rows := found.fetchmany(_FEATURES_AT_ONCE):
        yield [row[0] for row in rows], [row[1] for row in rows]
