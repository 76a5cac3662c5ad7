"""A bounded, even sample of a raster's pixels, from which its bands and contrast are judged."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from geocap.imagery.access import GDAL_ERRORS

# A raster of up to this many times the sample's size is read whole, and thinned.
_WHOLE = 32
_PATCH_PX = 64


def sample_pixels(
    dataset: Any, indexes: Sequence[int], size: int, *, masked: bool = False, spread: bool = False
) -> NDArray[Any]:
    """About `size` pixels, as (bands, pixels), without those that a mask hides or that are corrupt.

    A large raster is sampled in patches, so that few of its blocks are decoded or fetched.
    `spread` thins the whole raster instead: slower, but it finds imagery in a mostly empty scene.
    """
    height, width = dataset.shape
    thin = max(1.0, math.sqrt(height * width / size))
    reads = [(Window(0, 0, width, height), (math.ceil(height / thin), math.ceil(width / thin)))]
    if not spread and thin**2 > _WHOLE and not dataset.overviews(1):
        reads = _patches(height, width, size)
    parts = _read(dataset, indexes, reads, masked)
    if not parts and len(reads) == 1:  # some of it is corrupt
        parts = _read(dataset, indexes, _patches(height, width, size), masked)
    return np.hstack(parts) if parts else np.empty((len(indexes), 0), dataset.dtypes[0])


def _patches(height: int, width: int, size: int) -> list[tuple[Window, tuple[int, int]]]:
    count = max(4.0, size / _PATCH_PX**2 * 4)
    rows = min(math.ceil(count), math.ceil(math.sqrt(count * height / width)))
    columns = math.ceil(count / rows)
    tall, wide = min(_PATCH_PX, height), min(_PATCH_PX, width)
    return [
        (
            Window(int((j + 0.5) / columns * (width - wide)), top, wide, tall),
            (math.ceil(tall / 2), math.ceil(wide / 2)),
        )
        for top in (int((i + 0.5) / rows * (height - tall)) for i in range(rows))
        for j in range(columns)
    ]


def _read(
    dataset: Any,
    indexes: Sequence[int],
    reads: list[tuple[Window, tuple[int, int]]],
    masked: bool,
) -> list[NDArray[Any]]:
    parts = []
    for window, shape in reads:
        with suppress(*GDAL_ERRORS):  # the run records it when it gets there
            values = dataset.read(indexes, window=window, out_shape=(len(indexes), *shape))
            values = values.reshape(len(indexes), -1)
            if masked:
                shown = dataset.read_masks(indexes[0], window=window, out_shape=shape)
                values = values[:, shown.ravel() > 0]
            parts.append(values)
    return parts
