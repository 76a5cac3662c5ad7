"""The area that polygons share with each of many zones."""

import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.vector.polygons import Geometries, polygonal

# An intersection takes as long as its two polygons are big, and one wood may meet 1,000 parcels.
_MOST_VERTICES = 400
_MOST_HALVINGS = 40
_PAIRS_AT_ONCE = 20_000


class Overlay:
    """Zones may overlap one another. Zones and polygons must be valid, and on one plane."""

    def __init__(self, zones: Geometries) -> None:
        self._count = len(zones)
        self._pieces, self._owners = subdivided(zones)
        shapely.prepare(self._pieces)
        self._index = shapely.STRtree(self._pieces)

    def areas(
        self, polygons: Geometries, kinds: NDArray[np.intp], kind_count: int
    ) -> NDArray[np.float64]:
        """(zones, kinds): how much of each zone the polygons of each kind cover."""
        totals = np.zeros((self._count, kind_count))
        near = np.unique(self._index.query(polygons)[0])
        pieces, owners = subdivided(polygons[near])
        shapely.prepare(pieces)
        pairs = self._index.query(pieces)
        for start in range(0, pairs.shape[1], _PAIRS_AT_ONCE):
            piece, zone = pairs[:, start : start + _PAIRS_AT_ONCE]
            shared = _shared_areas(pieces[piece], self._pieces[zone])
            np.add.at(totals, (self._owners[zone], kinds[near[owners[piece]]]), shared)
        return totals


def subdivided(polygons: Geometries) -> tuple[Geometries, NDArray[np.intp]]:
    """Small polygons that cover the same ground, and the index that each came from."""
    pieces, owners = shapely.get_parts(polygons, return_index=True)
    for _ in range(_MOST_HALVINGS):
        big = shapely.get_num_coordinates(pieces) > _MOST_VERTICES
        if not big.any():
            break
        halves = shapely.intersection(pieces[big], _halves(pieces[big])).ravel()
        parts, half = shapely.get_parts(polygonal(halves), return_index=True)
        pieces = np.concatenate([pieces[~big], parts])
        owners = np.concatenate([owners[~big], np.tile(owners[big], 2)[half]])
    drawn = ~shapely.is_empty(pieces)
    return pieces[drawn], owners[drawn]


def _halves(polygons: Geometries) -> Geometries:
    """(2, polygons): boxes that cut each polygon across its longer side."""
    left, bottom, right, top = shapely.bounds(polygons).T
    wide = right - left > top - bottom
    x, y = (left + right) / 2, (bottom + top) / 2
    first = shapely.box(left, bottom, np.where(wide, x, right), np.where(wide, top, y))
    second = shapely.box(np.where(wide, x, left), np.where(wide, bottom, y), right, top)
    return np.stack([first, second])


def _shared_areas(first: Geometries, second: Geometries) -> NDArray[np.float64]:
    """Tests on prepared geometries are far cheaper than an intersection, and settle most pairs."""
    areas = np.zeros(len(first))
    undecided = np.flatnonzero(shapely.intersects(first, second))
    for outer, inner in ((second, first), (first, second)):
        inside = shapely.contains_properly(outer[undecided], inner[undecided])
        areas[undecided[inside]] = shapely.area(inner[undecided[inside]])
        undecided = undecided[~inside]
    areas[undecided] = shapely.area(shapely.intersection(first[undecided], second[undecided]))
    return areas
