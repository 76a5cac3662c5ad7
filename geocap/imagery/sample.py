"""A bounded, even sample of a raster's pixels, from which its bands and contrast are judged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from geocap.imagery.access import GDAL_ERRORS
from geocap.imagery.ground import Points
from geocap.imagery.remote import raise_if_cut_off

# A raster of up to this many times the sample's size is read whole, and thinned.
_WHOLE = 32
_PATCH_PX = 64

_Read: TypeAlias = tuple[Window, tuple[int, int]]  # a window, and the shape to thin it to


@dataclass(frozen=True)
class Sample:
    values: NDArray[Any]  # (bands, pixels)
    places: Points  # column and row

    def where(self, kept: NDArray[np.bool_]) -> "Sample":
        return Sample(self.values[:, kept], self.places[kept])


def sample_pixels(
    dataset: Any, indexes: Sequence[int], size: int, *, masked: bool = False, spread: bool = False
) -> Sample:
    """About `size` pixels, without those that a mask hides or that are corrupt.

    A large raster is sampled in patches, so that few of its blocks are decoded or fetched.
    `spread` thins the whole raster instead: slower, but it finds imagery in a mostly empty scene.
    """
    height, width = dataset.shape
    thin = max(1.0, math.sqrt(height * width / size))
    parts = []
    if spread or thin**2 <= _WHOLE or dataset.overviews(1):
        whole = Window(0, 0, width, height), (math.ceil(height / thin), math.ceil(width / thin))
        parts = _read(dataset, indexes, [whole], masked)
    parts = parts or _read(dataset, indexes, _patches(height, width, size), masked)
    return _joined(parts, dataset, indexes)


def sample_lattice(
    dataset: Any, indexes: Sequence[int], step: int, through: Points, *, masked: bool
) -> Sample:
    """Every `step`th pixel down and across, counted from a point that may lie outside."""
    height, width = dataset.shape
    left, top = ((np.rint(through).astype(int) + step // 2) % step).tolist()
    tall = step * _PATCH_PX
    windows = [
        Window(left, row, width - left, min(tall, height - row))
        for row in range(top, height if left < width else 0, tall)
    ]
    reads = [(window, (window.height, window.width)) for window in windows]
    return _joined(_read(dataset, indexes, reads, masked, step), dataset, indexes)


def _joined(parts: list[Sample], dataset: Any, indexes: Sequence[int]) -> Sample:
    if not parts:
        return Sample(np.empty((len(indexes), 0), dataset.dtypes[indexes[0] - 1]), np.empty((0, 2)))
    return Sample(np.hstack([p.values for p in parts]), np.vstack([p.places for p in parts]))


def _patches(height: int, width: int, size: int) -> list[_Read]:
    count = max(4.0, size / _PATCH_PX**2 * 4)
    rows = min(math.ceil(count), math.ceil(math.sqrt(count * height / width)))
    columns = math.ceil(count / rows)
    tall, wide = min(_PATCH_PX, height), min(_PATCH_PX, width)
    tops = [int((i + 0.5) / rows * (height - tall)) for i in range(rows)]
    lefts = [int((j + 0.5) / columns * (width - wide)) for j in range(columns)]
    shape = math.ceil(tall / 2), math.ceil(wide / 2)
    return [(Window(left, top, wide, tall), shape) for top in tops for left in lefts]


def _read(
    dataset: Any, indexes: Sequence[int], reads: list[_Read], masked: bool, step: int = 1
) -> list[Sample]:
    parts = []
    for window, shape in reads:
        rows, columns = np.mgrid[: shape[0] : step, : shape[1] : step].reshape(2, -1) + 0.5
        places = np.column_stack([columns / shape[1], rows / shape[0]])
        places = places * (window.width, window.height) + (window.col_off, window.row_off)
        try:
            values = dataset.read(indexes, window=window, out_shape=(len(indexes), *shape))
            part = Sample(values[:, ::step, ::step].reshape(len(indexes), -1), places)
            if masked:
                shown = dataset.read_masks(indexes[0], window=window, out_shape=shape)
                part = part.where(shown[::step, ::step].ravel() > 0)
            parts.append(part)
        except GDAL_ERRORS as error:  # the run records corruption when it gets there
            raise_if_cut_off(error, dataset.files)
    return parts
