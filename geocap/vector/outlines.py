"""Trace patches into valid polygons that share their vertices with their neighbours.

Vertices are pixel corners: x is the column and y the row.
"""

import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.model.native import native
from geocap.vector.labels import FAILED, Labels
from geocap.vector.patches import Integers, Patches
from geocap.vector.simplify import CORNER, NODE, Rings, simplify

# By heading (east, south, west, north): a step, and the pixel ahead on the left of a vertex, as
# an offset into the padded raster. The pixel ahead on the right is that of the next heading.
_STEP_X, _STEP_Y = (1, 0, -1, 0), (0, 1, 0, -1)
_LEFT_X, _LEFT_Y = (1, 1, 0, 0), (0, 1, 1, 0)


def outline(
    padded: Labels, tolerance_px: float = 0, min_px: int = 0
) -> tuple[Patches, NDArray[np.object_]]:
    """The patches of a raster, and a polygon for each.

    `padded` has a rim of one pixel from the ground around the raster, so that polygons have a
    vertex wherever those beyond the edge do. The raster's edge and the edges of missing data stay
    exact. Other edges move by at most `tolerance_px`, and never shrink a patch below `min_px`.
    """
    patches = Patches.of(padded[1:-1, 1:-1])
    ids = -1 - padded.astype(np.int32)
    ids[1:-1, 1:-1] = patches.ids
    kinds = _classify(ids, patches.labels >= FAILED)
    rings = Rings(*_trace(ids, kinds, 4 * int(np.count_nonzero(kinds))))
    if tolerance_px > 0:
        kept = simplify(rings, kinds, patches.sizes_px, tolerance_px, min_px)
    else:
        kept = np.ones(len(rings.points), bool)
    ring_of = np.repeat(np.arange(len(rings.owners)), np.diff(rings.starts))
    closed = shapely.linearrings(rings.points[kept].astype(float), indices=ring_of[kept])
    order = np.argsort(rings.owners, kind="stable")  # a patch's outer ring is traced first
    return patches, shapely.polygons(closed[order], indices=rings.owners[order])


@native()
def _classify(ids: Integers, missing: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Which pixel corners are vertices, and which of those must stay."""
    kinds = np.zeros((ids.shape[0] - 1, ids.shape[1] - 1), np.uint8)
    for y in range(kinds.shape[0]):
        for x in range(kinds.shape[1]):
            a, b, c, d = ids[y, x], ids[y, x + 1], ids[y + 1, x], ids[y + 1, x + 1]
            if (a == b and c == d) or (a == c and b == d):
                continue
            edges = int(a != b) + int(c != d) + int(a != c) + int(b != d)
            exact = min(a, b, c, d) < 0 or missing[a] or missing[b] or missing[c] or missing[d]
            kinds[y, x] = NODE if edges > 2 or exact else CORNER
    return kinds


@native()
def _trace(
    ids: Integers, kinds: NDArray[np.uint8], most: int
) -> tuple[Integers, Integers, Integers, Integers]:
    """Walk each ring with its patch on the right. See `Rings` for the result."""
    points, others = np.empty((most, 2), np.int32), np.empty(most, np.int32)
    starts, owners = np.zeros(most // 4 + 1, np.int32), np.empty(most // 4, np.int32)
    walked = np.zeros(kinds.shape, np.bool_)  # the edge east of a vertex, heading east
    count = rings = 0
    for first_y in range(kinds.shape[0] - 1):
        for first_x in range(kinds.shape[1] - 1):
            owner = ids[first_y + 1, first_x + 1]
            if owner == ids[first_y, first_x + 1] or walked[first_y, first_x]:
                continue
            x, y, heading = first_x, first_y, 0
            while not (heading == 0 and walked[y, x]):
                if kinds[y, x]:
                    points[count, 0], points[count, 1] = x, y
                    others[count] = ids[y + _LEFT_Y[heading], x + _LEFT_X[heading]]
                    count += 1
                walked[y, x] |= heading == 0
                x, y = x + _STEP_X[heading], y + _STEP_Y[heading]
                right = (heading + 1) % 4
                # Left comes first, so that where a patch touches itself at a corner the result is
                # two rings that touch, which is valid, not one ring that touches itself.
                if ids[y + _LEFT_Y[heading], x + _LEFT_X[heading]] == owner:
                    heading = (heading + 3) % 4
                elif ids[y + _LEFT_Y[right], x + _LEFT_X[right]] != owner:
                    heading = right
            owners[rings], starts[rings + 1] = owner, count
            rings += 1
    return points[:count], others[:count], starts[: rings + 1], owners[:rings]
