"""Douglas-Peucker on the arcs between patches, so that neighbours keep one common edge.

A chord replaces a chain only if no other vertex lies between the two (Saalfeld 1999). Edges then
cannot cross, and polygons stay valid with no check or repair. On a lattice that test is a few
look-ups. GEOS's coverage simplifier would have to find the arcs again, and bounds no distance.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geocap.model.native import native
from geocap.vector.patches import Integers

CORNER = 1  # a vertex that may go
NODE = 2  # a vertex that must stay: three patches meet there, or it is on an exact edge
# An edge moves by at most this share of the width of the patch beside it, so a car keeps its shape.
_WIDTH_SHARE = 0.2


class Rings(NamedTuple):
    """Rings that do not repeat their first vertex, each with its patch on the right."""

    points: Integers  # (vertices, 2): x and y
    others: Integers  # the patch on the left of the edge that leaves each vertex
    starts: Integers  # each ring's first vertex, then the number of vertices
    owners: Integers  # each ring's patch


def simplify(
    rings: Rings, kinds: NDArray[np.uint8], sizes_px: Integers, tolerance_px: float, min_px: int
) -> NDArray[np.bool_]:
    """Which vertices to keep. `kinds` holds 0, CORNER or NODE at each pixel corner."""
    kept = kinds == NODE
    tolerances = np.minimum(tolerance_px, _WIDTH_SHARE * np.sqrt(sizes_px))
    spare_px = (sizes_px - min_px).astype(float)
    _simplify_rings(*rings, kinds, kept, tolerances, spare_px)
    return np.asarray(kept[rings.points[:, 1], rings.points[:, 0]])


@native()
def _simplify_rings(
    points: Integers,
    others: Integers,
    starts: Integers,
    owners: Integers,
    kinds: NDArray[np.uint8],
    kept: NDArray[np.bool_],
    tolerances: NDArray[np.float64],
    spare_px: NDArray[np.float64],
) -> None:
    arc = np.empty((len(points) + 1, 2), np.int64)
    for ring in range(len(owners)):
        start, count, owner = starts[ring], starts[ring + 1] - starts[ring], owners[ring]
        first = 0  # the first node; in a ring with none, the first vertex
        while first < count and kinds[points[start + first, 1], points[start + first, 0]] != NODE:
            first += 1
        length = 0
        for step in range(first, first + count + 1):
            x, y = points[start + step % count, 0], points[start + step % count, 1]
            arc[length, 0], arc[length, 1] = x, y
            length += 1
            if length > 1 and (kinds[y, x] == NODE or step == first + count):
                other = others[start + (step - 1) % count]
                if length > 2 and owner < other:  # each arc is walked twice, once for each side
                    tolerance = min(tolerances[owner], tolerances[other])
                    _simplify_arc(arc[:length], kinds, kept, tolerance, spare_px, owner, other)
                arc[0, 0], arc[0, 1], length = x, y, 1


@native()
def _simplify_arc(
    arc: NDArray[np.int64],
    kinds: NDArray[np.uint8],
    kept: NDArray[np.bool_],
    tolerance: float,
    spare_px: NDArray[np.float64],
    owner: int,
    other: int,
) -> None:
    kept[arc[0, 1], arc[0, 0]] = True
    # One split is forced, or two arcs between the same nodes could become one line; a loop
    # needs two to enclose anything.
    is_loop = arc[0, 0] == arc[-1, 0] and arc[0, 1] == arc[-1, 1]
    pending = [(0, len(arc), 2 if is_loop else 1)]
    while pending:
        start, stop, forced = pending.pop()
        if stop - start < 3:
            continue
        chain = arc[start:stop]
        farthest, distance = _farthest(chain)
        if forced <= 0 and distance <= tolerance:
            lost = _area(chain)  # by the owner, to the other
            affordable = lost == 0 or abs(lost) <= spare_px[owner if lost > 0 else other]
            if affordable and not _sweeps_a_vertex(chain, distance, kinds):
                spare_px[owner] -= lost
                spare_px[other] += lost
                continue
        kept[chain[farthest, 1], chain[farthest, 0]] = True
        pending.append((start, start + farthest + 1, forced - 1))
        pending.append((start + farthest, stop, forced - 1))


@native()
def _farthest(chain: NDArray[np.int64]) -> tuple[int, float]:
    """The inner vertex farthest from the chord, and its distance."""
    dx, dy = chain[-1, 0] - chain[0, 0], chain[-1, 1] - chain[0, 1]
    farthest, most = 1, -1.0
    for place in range(1, len(chain) - 1):
        x, y = chain[place, 0] - chain[0, 0], chain[place, 1] - chain[0, 1]
        along = min(max((x * dx + y * dy) / max(dx * dx + dy * dy, 1), 0.0), 1.0)
        squared = (x - along * dx) ** 2 + (y - along * dy) ** 2
        if squared > most:
            farthest, most = place, squared
    return farthest, math.sqrt(most)


@native()
def _area(chain: NDArray[np.int64]) -> float:
    """The signed area between a chain and its chord."""
    twice = 0
    for place in range(len(chain)):
        twice += chain[place - 1, 0] * chain[place, 1] - chain[place, 0] * chain[place - 1, 1]
    return twice / 2


@native()
def _sweeps_a_vertex(chain: NDArray[np.int64], distance: float, kinds: NDArray[np.uint8]) -> bool:
    """Whether another vertex lies on the chord, or between it and the chain."""
    x0, y0 = chain[0, 0], chain[0, 1]
    dx, dy = chain[-1, 0] - x0, chain[-1, 1] - y0
    left, right, top, bottom = x0, x0, y0, y0
    for place in range(len(chain)):
        left, right = min(left, chain[place, 0]), max(right, chain[place, 0])
        top, bottom = min(top, chain[place, 1]), max(bottom, chain[place, 1])
    for y in range(top, bottom + 1):
        first, last = left, right
        if dy != 0:  # only the band within `distance` of the chord
            middle, reach = x0 + (y - y0) * dx / dy, distance * math.hypot(dx, dy) / abs(dy)
            first, last = max(left, int(middle - reach)), min(right, int(middle + reach) + 1)
        for x in range(first, last + 1):
            if kinds[y, x] and _is_swept(chain, x, y):
                return True
    return False


@native()
def _is_swept(chain: NDArray[np.int64], x: int, y: int) -> bool:
    inside = on_chord = False
    for place in range(len(chain)):
        ax, ay = chain[place - 1, 0] - x, chain[place - 1, 1] - y
        bx, by = chain[place, 0] - x, chain[place, 1] - y
        if bx == 0 and by == 0:
            return False  # one of the chain's own
        cross = ax * by - ay * bx
        if place == 0:
            on_chord = cross == 0 and ax * bx + ay * by < 0
        if (ay > 0) != (by > 0) and (cross > 0) == (by > ay):
            inside = not inside
    return inside or on_chord
