"""Where the tiles lie on a grid of working pixels. Pure arithmetic: no file is opened."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

# Neighbouring tiles share at least this many pixels, across which their scores are faded into each
# other. A multiple of ALIGN_PX. The model's work grows by (size / (size - overlap)) squared.
OVERLAP_PX = 28
# Tiles start on multiples of this, so that their cells of scores line up.
ALIGN_PX = 4
BLOCK_TILES = 4  # along each side


class Box(NamedTuple):
    """Columns left to right and rows top to bottom, without the last of each."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    def grown(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def aligned(self) -> "Box":
        """Grown to multiples of ALIGN_PX."""
        starts = (place - place % ALIGN_PX for place in self[:2])
        return Box(*starts, *(place + -place % ALIGN_PX for place in self[2:]))

    def in_cells(self) -> "Box":
        """In cells of ALIGN_PX, rounded up."""
        return Box(*(-(-place // ALIGN_PX) for place in self))

    def holds(self, other: "Box") -> bool:
        return self.overlap(other) == other

    def overlap(self, other: "Box") -> "Box":
        """The common part, which has no width or no height if there is none."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(left, top, max(left, right), max(top, bottom))

    def span(self, other: "Box") -> "Box":
        """The smallest box that holds both."""
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """This box's place in an array that covers `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )


@dataclass(frozen=True)
class Tile:
    """One view of the model's."""

    index: int  # in reading order, from 0
    window: Box  # what the model sees
    core: Box  # the ground that this tile answers for; the cores partition the grid


@dataclass(frozen=True)
class TileGrid:
    """The fewest tiles that cover a grid, spread evenly so that the last is flush with the edge."""

    width: int
    height: int
    size_px: int

    @cached_property
    def _across(self) -> "_Axis":
        return _Axis(self.width, self.size_px)

    @cached_property
    def _down(self) -> "_Axis":
        return _Axis(self.height, self.size_px)

    @property
    def box(self) -> Box:
        return Box(0, 0, self.width, self.height)

    @property
    def columns(self) -> int:
        return len(self._across.starts)

    @property
    def rows(self) -> int:
        return len(self._down.starts)

    def __len__(self) -> int:
        return self.columns * self.rows

    def tile_at(self, column: float, row: float) -> Tile:
        """The tile that answers for a pixel; outside the grid, the nearest."""
        return self._tile(self._across.at(column), self._down.at(row))

    def tiles_in(self, box: Box) -> list[Tile]:
        """The tiles whose cores overlap the box, in reading order."""
        columns = self._across.between(box.left, box.right)
        rows = self._down.between(box.top, box.bottom)
        return [self._tile(column, row) for row in rows for column in columns]

    def first_of_block(self, tile: Tile) -> Tile:
        row, column = (place - place % BLOCK_TILES for place in divmod(tile.index, self.columns))
        return self._tile(column, row)

    def blocks(self, side: int, within: Box) -> Iterator[Box]:
        """The cores of each block of `side` by `side` tiles that overlaps `within`.

        The blocks come in reading order, and lie in the same places whatever `within` is.
        """
        across = self._across.runs(side, within.left, within.right)
        for top, bottom in self._down.runs(side, within.top, within.bottom):
            for left, right in across:
                yield Box(left, top, right, bottom)

    def _tile(self, column: int, row: int) -> Tile:
        left, top = self._across.starts[column], self._down.starts[row]
        across, down = self._across.cuts, self._down.cuts
        return Tile(
            index=row * self.columns + column,
            window=Box(left, top, left + self.size_px, top + self.size_px),
            core=Box(across[column], down[row], across[column + 1], down[row + 1]),
        )


class _Axis:
    """Tiles along one direction."""

    def __init__(self, length: int, size: int) -> None:
        travel = math.ceil(max(0, length - size) / ALIGN_PX)
        steps = math.ceil(travel / ((size - OVERLAP_PX) // ALIGN_PX))
        self.starts = [ALIGN_PX * (travel * step // max(steps, 1)) for step in range(steps + 1)]
        middles = [(one + size + other) // 2 for one, other in pairwise(self.starts)]
        self.cuts = [0, *middles, length]

    def at(self, place: float) -> int:
        return bisect_right(self.cuts, place, 1, len(self.starts)) - 1

    def between(self, start: int, stop: int) -> range:
        if max(start, 0) >= min(stop, self.cuts[-1]):
            return range(0)
        return range(self.at(start), bisect_left(self.cuts, stop, hi=len(self.starts)))

    def runs(self, count: int, start: int, stop: int) -> list[tuple[int, int]]:
        firsts = dict.fromkeys(index - index % count for index in self.between(start, stop))
        return [(self.cuts[at], self.cuts[min(at + count, len(self.starts))]) for at in firsts]
