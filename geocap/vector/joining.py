"""Join pieces across block edges, holding only those that a later block may continue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import shapely

from geocap.vector.pieces import Piece, merge

# Pieces are not joined beyond this, which bounds memory and keeps a GIS quick to draw and edit.
MAX_VERTICES = 100_000
_ROUNDING_PX = 1e-6

Side = tuple[int, int, int]  # the axis (0 for x), the place on it, and where the side starts


@dataclass(eq=False)
class _Group:
    pieces: list[Piece]
    vertices: int
    open_edges: int = 0  # stretches that wait for a later block
    parent: "_Group | None" = field(default=None, repr=False)

    def root(self) -> "_Group":
        group = self
        while group.parent:
            group = group.parent
        return group


class _Stretch(NamedTuple):
    """An edge of a piece that lies along a block's side."""

    start: float
    stop: float
    group: _Group


class Joiner:
    """Takes the blocks of one grid in reading order, and gives features as they become whole."""

    def __init__(self, max_vertices: int = MAX_VERTICES) -> None:
        self._max_vertices = max_vertices
        self._waiting: dict[Side, list[_Stretch]] = {}

    def add(self, box: tuple[int, int, int, int], pieces: Sequence[Piece]) -> list[Piece]:
        """Add the pieces of the block (left, top, right, bottom). Empty blocks may be left out."""
        left, top, right, bottom = box
        polygons = np.array([piece.polygon for piece in pieces], dtype=object)
        counts = shapely.get_num_coordinates(polygons).tolist()
        groups = [_Group([piece], count) for piece, count in zip(pieces, counts, strict=True)]
        shells = shapely.get_exterior_ring(polygons)
        points, owners = shapely.get_coordinates(shells, return_index=True)

        def stretches(axis: int, place: int) -> list[_Stretch]:
            on = points[:, axis] == place
            edges = np.flatnonzero(on[:-1] & on[1:] & (owners[:-1] == owners[1:]))
            ends = np.sort([points[edges, 1 - axis], points[edges + 1, 1 - axis]], axis=0)
            found = sorted(zip(*ends.tolist(), owners[edges].tolist(), strict=True))
            return [_Stretch(start, stop, groups[owner]) for start, stop, owner in found]

        for side in ((0, left, top), (1, top, left)):
            self._link(self._waiting.get(side, []), stretches(*side[:2]))
        passed = self._release([side for side in self._waiting if _is_passed(side, left, top)])
        for side in ((0, right, top), (1, bottom, left)):
            self._waiting[side] = stretches(*side[:2])
            for stretch in self._waiting[side]:
                stretch.group.root().open_edges += 1
        return list(_whole(passed + groups))

    def finish(self) -> Iterator[Piece]:
        """The features that were still waiting for another block."""
        return _whole(self._release(list(self._waiting)))

    def _release(self, sides: list[Side]) -> list[_Group]:
        groups = [stretch.group for side in sides for stretch in self._waiting.pop(side)]
        for group in groups:
            group.root().open_edges -= 1
        return groups

    def _link(self, earlier: list[_Stretch], later: list[_Stretch]) -> None:
        """Unite the groups of one noun that share some length of a side. Both lists are sorted."""
        i = j = 0
        while i < len(earlier) and j < len(later):
            one, other = earlier[i], later[j]
            if min(one.stop, other.stop) - max(one.start, other.start) > _ROUNDING_PX:
                self._unite(one.group.root(), other.group.root())
            i, j = (i + 1, j) if one.stop < other.stop else (i, j + 1)

    def _unite(self, one: _Group, other: _Group) -> None:
        if one is other or one.pieces[0].noun != other.pieces[0].noun:
            return
        if one.vertices + other.vertices > self._max_vertices:
            return
        if len(one.pieces) < len(other.pieces):
            one, other = other, one
        one.pieces += other.pieces
        one.vertices += other.vertices
        one.open_edges += other.open_edges
        other.pieces, other.parent = [], one


def _is_passed(side: Side, left: int, top: int) -> bool:
    """Whether the block beyond this side is the one at (left, top), or came before it."""
    axis, place, start = side
    return ((start, place) if axis == 0 else (place, start)) <= (top, left)


def _whole(groups: list[_Group]) -> Iterator[Piece]:
    for group in dict.fromkeys(group.root() for group in groups):
        if not group.open_edges:
            yield merge(group.pieces)
