"""Patches: runs of one label that are connected along pixel edges."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geocap.model.native import native
from geocap.vector.labels import FAILED, UNMAPPED, Labels

Integers = NDArray[np.int32]


@dataclass(frozen=True)
class Patches:
    """The patches of a raster, numbered from 0 in the order of their first pixels."""

    ids: Integers  # (rows, columns)
    sizes_px: Integers
    firsts: Integers  # the flat index of each patch's first pixel
    labels: Labels

    @classmethod
    def of(cls, labels: Labels) -> "Patches":
        labels = np.ascontiguousarray(labels)
        ids, sizes_px, firsts = _number(labels)
        return cls(ids, sizes_px, firsts, labels.ravel()[firsts])

    def means(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        """The mean of a raster over each patch."""
        totals: NDArray[np.float64] = _totals(self.ids, values, len(self.sizes_px))
        return totals / self.sizes_px

    def commonest(self, values: Integers) -> Integers:
        """The commonest value of a raster in each patch. Quick when it holds few values."""
        choices = np.unique(values[:, 1:][values[:, 1:] != values[:, :-1]])
        choices = np.union1d(choices, values[:, 0])
        if len(choices) == 1:
            return np.full(len(self.sizes_px), choices[0])
        shares = [self.means((values == choice).astype(np.float32)) for choice in choices]
        commonest: Integers = choices[np.argmax(shares, axis=0)]
        return commonest


def sieve(labels: Labels, min_px: int) -> None:
    """Give each patch of under `min_px` pixels to the label that it borders most, in place.

    The smallest go first. A patch on the raster's edge may go on beyond it, and is left alone.
    Missing data neither grows nor shrinks.
    """
    patches = Patches.of(labels)
    small = np.flatnonzero((patches.sizes_px < min_px) & (patches.labels < FAILED))
    order = small[np.argsort(patches.sizes_px[small], kind="stable")]
    _absorb(labels.reshape(-1), labels.shape[1], patches.firsts[order], min(min_px, labels.size))


def drop_small(labels: Labels, min_px: int) -> None:
    """Leave each patch of under `min_px` pixels unmapped, in place."""
    patches = Patches.of(labels)
    labels[((patches.sizes_px < min_px) & (patches.labels < FAILED))[patches.ids]] = UNMAPPED


@native()
def _root(parents: Integers, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@native()
def _number(labels: Labels) -> tuple[Integers, Integers, Integers]:
    """Union-find over each row's runs of one label."""
    rows, columns = labels.shape
    ids = np.empty((rows, columns), np.int32)
    parents = np.empty(labels.size, np.int32)
    starts = np.empty(labels.size + 1, np.int32)
    run = -1
    for y in range(rows):
        for x in range(columns):
            begins = x == 0 or labels[y, x] != labels[y, x - 1]
            if begins:
                run += 1
                parents[run], starts[run] = run, y * columns + x
            ids[y, x] = run
            meets = y > 0 and labels[y - 1, x] == labels[y, x]
            if meets and (begins or labels[y - 1, x - 1] != labels[y, x]):
                one, other = _root(parents, run), _root(parents, ids[y - 1, x])
                parents[max(one, other)] = min(one, other)
    starts[run + 1] = labels.size
    flat = ids.reshape(-1)
    sizes, firsts = np.zeros(run + 1, np.int32), np.empty(run + 1, np.int32)
    count = 0
    for each in range(run + 1):
        if parents[each] == each:
            patch, firsts[count] = count, starts[each]
            count += 1
        else:
            patch = flat[starts[parents[each]]]  # an earlier run, so already renumbered
        sizes[patch] += starts[each + 1] - starts[each]
        for pixel in range(starts[each], starts[each + 1]):
            flat[pixel] = patch
    return ids, sizes[:count], firsts[:count]


@native()
def _totals(ids: Integers, values: NDArray[np.float32], count: int) -> NDArray[np.float64]:
    totals = np.zeros(count)
    for y in range(ids.shape[0]):
        for x in range(ids.shape[1]):
            totals[ids[y, x]] += values[y, x]
    return totals


@native()
def _absorb(labels: Labels, columns: int, seeds: Integers, min_px: int) -> None:
    """Flood from each seed, since its patch may have grown, and repaint it if it is still small."""
    flooded_by = np.zeros(len(labels), np.int32)
    queue = np.empty(min_px + 4, np.int32)
    border = np.zeros(256, np.int32)
    for turn in range(1, len(seeds) + 1):
        queue[0] = seeds[turn - 1]
        label, flooded_by[queue[0]] = labels[queue[0]], turn
        border[:] = 0
        done, found = 0, 1
        while done < found < min_px:
            pixel = queue[done]
            if not (0 < pixel % columns < columns - 1 and columns < pixel < len(labels) - columns):
                break
            done += 1
            for other in (pixel - columns, pixel - 1, pixel + 1, pixel + columns):
                if labels[other] != label:
                    border[labels[other]] += 1
                elif flooded_by[other] != turn:
                    flooded_by[other], queue[found] = turn, other
                    found += 1
        if done == found:
            winner = np.argmax(border[:FAILED])  # UNMAPPED, for an island in missing data
            for place in range(found):
                labels[queue[place]] = winner
