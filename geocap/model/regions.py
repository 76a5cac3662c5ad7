"""Selective search (Uijlings and others, 2013), giving masks where OpenCV's gives only boxes."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from geocap.model.config import SIZE_PX, DecoderConfig
from geocap.model.native import native
from geocap.model.segmentation import segment

# The first paper's values, for a tile at full size.
SIGMA_PX = 0.8
SCALE = 100.0
MIN_SIZE_PX = 100
# It gives none for its guided filter.
FILTER_RADIUS_PX = 4
FILTER_EPSILON = (0.04 * 255) ** 2

_COLOUR_BINS = 25
_TEXTURE_BINS = 32  # 8 directions of the gradient by 4 strengths
_BINS = _COLOUR_BINS + _TEXTURE_BINS


@dataclass(frozen=True)
class Regions:
    fine: NDArray[np.int32]  # (rows, columns), at `region_px`
    coarse: NDArray[np.uint8]  # the same, merged to at most N


def selective_search(tile: NDArray[np.uint8], config: DecoderConfig) -> Regions:
    zoom = config.region_px / SIZE_PX
    small = cv2.resize(tile, (config.region_px,) * 2, interpolation=cv2.INTER_AREA)
    radius = max(1, round(FILTER_RADIUS_PX * zoom))
    smooth = np.asarray(cv2.ximgproc.guidedFilter(small, small, radius, FILTER_EPSILON), np.uint8)
    blurred = cv2.GaussianBlur(smooth.astype(np.float32), (0, 0), SIGMA_PX * zoom)
    fine = segment(np.asarray(blurred, np.float32), SCALE, max(1, round(MIN_SIZE_PX * zoom**2)))
    return Regions(fine, group(smooth, fine, config.regions, config.size_weight))


def grid_cells(side: int, grid: int) -> NDArray[np.intp]:
    """For each pixel of a square, the number of the feature grid's cell that it lies in."""
    cell = np.arange(side) * grid // side
    return np.asarray(cell[:, None] * grid + cell)


def region_weights(coarse: NDArray[np.uint8], regions: int, grid: int) -> NDArray[np.float32]:
    """R' of eq. 4, (regions, grid * grid): each mask resized to the feature grid.

    Each cell holds the share of it that the region covers. Plain bilinear sampling would lose
    any region that falls between the samples.
    """
    place = grid_cells(len(coarse), grid)
    counts = np.bincount((coarse * np.intp(grid**2) + place).ravel(), minlength=regions * grid**2)
    table = counts.reshape(regions, grid**2).astype(np.float32)
    return np.asarray(table / table.sum(0), np.float32)


@native()
def _histograms(image: NDArray[np.uint8], fine: NDArray[np.int32]) -> NDArray[np.float32]:
    """Counts of colour and of gradient, in each band of each region."""
    rows, columns = fine.shape
    counts = np.zeros((fine.max() + 1, 3 * _BINS), np.float32)
    for r in range(rows):
        for c in range(columns):
            for band in range(3):
                value = np.int32(image[r, c, band])
                dy = np.int32(image[min(r + 1, rows - 1), c, band]) - value
                dx = np.int32(image[r, min(c + 1, columns - 1), band]) - value
                change = abs(dx) + abs(dy)
                direction = 4 * (dx < 0) + 2 * (dy < 0) + (abs(dx) < abs(dy))
                strength = int(change > 2) + int(change > 8) + int(change > 24)
                counts[fine[r, c], band * _BINS + value * _COLOUR_BINS // 256] += 1
                counts[fine[r, c], band * _BINS + _COLOUR_BINS + 4 * direction + strength] += 1
    return counts


@native(fastmath=True)
def _similarity(
    counts: NDArray[np.float32],
    size: NDArray[np.float32],
    box: NDArray[np.int32],
    a: int,
    b: int,
    size_weight: float,
) -> float:
    """The sum of the colour, texture, size and fill terms. `size` ends with the whole tile's."""
    per_a, per_b = np.float32(1) / size[a], np.float32(1) / size[b]
    shared = np.float32(0)
    for index in range(3 * _BINS):
        shared += min(counts[a, index] * per_a, counts[b, index] * per_b)
    height = max(box[a, 2], box[b, 2]) - min(box[a, 0], box[b, 0]) + 1
    width = max(box[a, 3], box[b, 3]) - min(box[a, 1], box[b, 1]) + 1
    both = size[a] + size[b]
    fill = 1 - (height * width - both) / size[-1]
    return float(shared / 3 + size_weight * (1 - both / size[-1]) + fill)


@native()
def group(
    image: NDArray[np.uint8], fine: NDArray[np.int32], wanted: int, size_weight: float
) -> NDArray[np.uint8]:
    """Merge the most alike pair of touching regions until `wanted` are left."""
    rows, columns = fine.shape
    counts = _histograms(image, fine)
    total = len(counts)
    size = np.zeros(total + 1, np.float32)
    size[-1] = rows * columns
    box = np.zeros((total, 4), np.int32)
    box[:, :2] = max(rows, columns)
    touching = np.zeros((total, total), np.bool_)
    for r in range(rows):
        for c in range(columns):
            a = fine[r, c]
            size[a] += 1
            box[a] = min(box[a, 0], r), min(box[a, 1], c), max(box[a, 2], r), max(box[a, 3], c)
            for b in (fine[min(r + 1, rows - 1), c], fine[r, min(c + 1, columns - 1)]):
                touching[min(a, b), max(a, b)] = a != b
    first, second = np.nonzero(touching)
    alike = np.empty(len(first))
    for pair in range(len(first)):
        alike[pair] = _similarity(counts, size, box, first[pair], second[pair], size_weight)

    owner = np.arange(total)
    for _ in range(total - wanted):
        best = np.argmax(alike)
        a, b = first[best], second[best]
        counts[a] += counts[b]
        size[a] += size[b]
        box[a, :2] = np.minimum(box[a, :2], box[b, :2])
        box[a, 2:] = np.maximum(box[a, 2:], box[b, 2:])
        owner[owner == b] = a
        redone = np.zeros(total, np.bool_)
        redone[a] = True
        for pair in range(len(first)):
            x, y = owner[first[pair]], owner[second[pair]]
            if alike[pair] > -np.inf and (x == a or y == a):
                other = x + y - a
                first[pair], second[pair] = a, other
                alike[pair] = -np.inf
                if not redone[other]:
                    alike[pair] = _similarity(counts, size, box, a, other, size_weight)
                redone[other] = True
    numbers = np.searchsorted(np.unique(owner), owner).astype(np.uint8)
    return numbers[fine.ravel()].reshape(rows, columns)
