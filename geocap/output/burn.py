"""Burn a finished result into labels, so that rasters and pictures show the very polygons."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from geocap.output.geopackage import read_features
from geocap.output.layers import MASKS, TILES
from geocap.vector.labels import FAILED, NODATA, UNMAPPED, Labels


def burn(package: Path, nouns: Sequence[str], transform: Affine, shape: tuple[int, int]) -> Labels:
    """The label at each pixel's centre, on a grid that `transform` puts in the result's CRS."""
    labels = np.full(shape, NODATA, np.uint8)
    corners = [transform @ (x, y) for x in (0, shape[1]) for y in (0, shape[0])]
    bounds = shapely.MultiPoint(corners).bounds
    values = {noun: label for label, noun in enumerate(nouns, 1)}
    for footprints, rows in read_features(package, TILES, ["error"], bounds):
        burnt = [FAILED if error else UNMAPPED for (error,) in rows]
        rasterize(zip(footprints, burnt, strict=True), out=labels, transform=transform)
    for polygons, rows in read_features(package, MASKS, ["noun"], bounds):
        burnt = [values[noun] for (noun,) in rows]
        rasterize(zip(polygons, burnt, strict=True), out=labels, transform=transform)
    return labels
