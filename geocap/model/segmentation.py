"""Felzenszwalb and Huttenlocher's graph segmentation: the fine regions of selective search."""

import numpy as np
from numpy.typing import NDArray

from geocap.model.native import native

# Edge weights are sorted by counting, in steps of 1/8 of a grey level.
_STEPS = 8
_LEVELS = 442 * _STEPS  # the diagonal of the RGB cube


@native()
def _root(parent: NDArray[np.int32], node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@native()
def _sorted_edges(image: NDArray[np.float32]) -> NDArray[np.int32]:
    """(edges, 3): the two pixels and the weight of each edge, lightest first."""
    rows, columns, _ = image.shape
    edges = np.empty((2 * rows * columns - rows - columns, 3), np.int32)
    starts = np.zeros(_LEVELS + 1, np.int32)
    count = 0
    for row in range(rows):
        for column in range(columns):
            for down in range(2):
                r, c = row + down, column + 1 - down
                if r < rows and c < columns:
                    squares = 0.0
                    for band in range(3):
                        squares += (image[row, column, band] - image[r, c, band]) ** 2
                    weight = min(int(np.sqrt(squares) * _STEPS), _LEVELS - 1)
                    edges[count] = row * columns + column, r * columns + c, weight
                    starts[weight + 1] += 1
                    count += 1
    places = np.cumsum(starts)
    ordered = np.empty_like(edges)
    for edge in range(count):
        weight = edges[edge, 2]
        for part in range(3):
            ordered[places[weight], part] = edges[edge, part]
        places[weight] += 1
    return ordered


@native()
def segment(image: NDArray[np.float32], scale: float, min_size: int) -> NDArray[np.int32]:
    """Each pixel's region, numbered from 0 in reading order."""
    rows, columns, _ = image.shape
    edges = _sorted_edges(image)
    parent = np.arange(rows * columns).astype(np.int32)
    size = np.ones(rows * columns, np.int32)
    limit = np.full(rows * columns, scale * _STEPS)
    for absorbing_small in (False, True):
        for edge in range(len(edges)):
            a, b = _root(parent, edges[edge, 0]), _root(parent, edges[edge, 1])
            weight = edges[edge, 2]
            if absorbing_small:
                join = min(size[a], size[b]) < min_size
            else:
                join = weight <= min(limit[a], limit[b])
            if join and a != b:
                a, b = min(a, b), max(a, b)
                parent[b] = a
                size[a] += size[b]
                limit[a] = weight + scale * _STEPS / size[a]
    labels = np.empty(rows * columns, np.int32)
    count = 0
    for pixel in range(rows * columns):
        if parent[pixel] == pixel:
            labels[pixel] = count
            count += 1
        else:
            labels[pixel] = labels[parent[pixel]]  # a parent always comes before its child
    return labels.reshape(rows, columns)
