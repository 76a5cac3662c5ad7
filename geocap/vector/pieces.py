"""Pieces: the polygons of one block, with what is needed to join them into features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.model.native import native
from geocap.vector.polygons import polygonal


class TileCaption(NamedTuple):
    """A tile's best caption."""

    tile: int
    text: str
    score: float
    nouns: tuple[str, ...]


@dataclass(frozen=True)
class Piece:
    """A polygon of one noun, in working pixels."""

    polygon: Any
    noun: str
    score: float
    tiles: dict[TileCaption, float]  # the square pixels that it covers of each tile
    sheet: int

    @property
    def area_px(self) -> float:
        return sum(self.tiles.values())

    def caption(self) -> TileCaption:
        """The best caption that names the noun, or else that of the tile covered most."""
        naming = [caption for caption in self.tiles if self.noun in caption.nouns]
        if naming:
            return max(naming, key=lambda caption: (caption.score, -caption.tile))
        return max(self.tiles, key=lambda caption: (self.tiles[caption], -caption.tile))


def merge(pieces: Sequence[Piece]) -> Piece:
    """One piece from those of different blocks that are connected along block edges."""
    if len(pieces) == 1:
        return pieces[0]
    # Holes never reach a block's edge, so they need not go through the costly union.
    rings = [shapely.get_rings(piece.polygon) for piece in pieces]
    shell, *gaps = shapely.get_rings(shapely.union_all(shapely.polygons([r[0] for r in rings])))
    holes = gaps + [hole for piece_rings in rings for hole in piece_rings[1:]]
    tiles: Counter[TileCaption] = Counter()
    sheets: Counter[int] = Counter()
    for piece in pieces:
        tiles.update(piece.tiles)
        sheets.update({piece.sheet: piece.area_px})
    return Piece(
        polygon=shapely.polygons(shell, holes or None),
        noun=pieces[0].noun,
        score=sum(piece.score * piece.area_px for piece in pieces) / tiles.total(),
        tiles=dict(tiles),
        sheet=sheets.most_common(1)[0][0],
    )


def clip(polygons: NDArray[np.object_], area: Any) -> tuple[NDArray[np.object_], NDArray[np.intp]]:
    """The polygons into which `area` cuts these, and the index of the one each came from."""
    shapely.prepare(area)
    touched = np.flatnonzero(shapely.intersects(area, polygons))
    cut = polygons[touched]
    crossing = ~shapely.covers(area, cut)
    cut[crossing] = polygonal(shapely.intersection(cut[crossing], area))
    parts, wholes = shapely.get_parts(cut, return_index=True)
    real = shapely.area(parts) > 0
    return parts[real], touched[wholes[real]]


def areas_in(polygons: NDArray[np.object_], boxes: Sequence[Sequence[int]]) -> NDArray[np.float64]:
    """The area of each polygon inside each (left, top, right, bottom): (polygons, boxes)."""
    areas = np.zeros((len(polygons), len(boxes)))
    if areas.size:
        _, points, (rings, owners) = shapely.to_ragged_array(shapely.orient_polygons(polygons))
        offsets = rings.astype(np.int64), owners.astype(np.int64)
        _integrate(points, *offsets, shapely.bounds(polygons), np.array(boxes, float), areas)
    return areas


@native()
def _integrate(
    points: NDArray[np.float64],
    rings: NDArray[np.int64],
    polygons: NDArray[np.int64],
    bounds: NDArray[np.float64],
    boxes: NDArray[np.float64],
    areas: NDArray[np.float64],
) -> None:
    """Green's theorem: sum, over the edges, the part of the box that lies under each."""
    for polygon in range(len(bounds)):
        for box in range(len(boxes)):
            left, top, right, bottom = boxes[box, 0], boxes[box, 1], boxes[box, 2], boxes[box, 3]
            if bounds[polygon, 1] >= bottom or bounds[polygon, 3] <= top:
                continue
            for ring in range(polygons[polygon], polygons[polygon + 1]):
                for at in range(rings[ring], rings[ring + 1] - 1):
                    x0, x1, y0 = points[at, 0], points[at + 1, 0], points[at, 1]
                    start, stop = min(max(x0, left), right), min(max(x1, left), right)
                    if start != stop:
                        slope = (points[at + 1, 1] - y0) / (x1 - x0)
                        a, b = y0 + slope * (start - x0), y0 + slope * (stop - x0)
                        height = _mean_above(a - top, b - top) - _mean_above(a - bottom, b - bottom)
                        areas[polygon, box] += (start - stop) * height


@native()
def _mean_above(a: float, b: float) -> float:
    """The mean of max(y, 0) as y goes evenly from a to b."""
    if min(a, b) >= 0:
        return (a + b) / 2
    return max(a, b) ** 2 / (2 * abs(a - b)) if max(a, b) > 0 else 0.0
