"""Fade overlapping tiles' scores into each other, and give each pixel to its highest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geocap.model.native import native
from geocap.model.reading import CELL_PX
from geocap.vector.labels import UNMAPPED, Labels

RANKS = 3  # labels kept for each cell: a fourth cannot win a blend of tiles that half agree
_FLOOR = 0.04  # lower scores are dropped, so that saved work compresses well
_SCALE = 255
FULL = _SCALE**2  # a score of 1, in a blend


def top_scores(
    scores: NDArray[np.float32], valid: NDArray[np.bool_] | None = None
) -> NDArray[np.uint8]:
    """Shrink a reading's scores to each cell's best labels and their scores out of 255.

    Returns (2, RANKS, rows, columns): the labels, then the scores. A cell with no `valid` pixel has
    none, so that what the model makes of nodata has no vote.
    """
    top = np.zeros((2, RANKS, *scores.shape[1:]), np.uint8)
    _rank(np.ascontiguousarray(scores, np.float32), top[0], top[1])
    if valid is not None and not valid.all():
        top *= valid.reshape(len(valid) // CELL_PX, CELL_PX, -1, CELL_PX).any((1, 3))
    return top


@dataclass(frozen=True)
class Blend:
    """The weighted sum of tiles' scores over a box of cells."""

    sums: NDArray[np.uint16]  # (rows, columns, labels)
    weights: NDArray[np.float32]  # (rows, columns)
    best: Labels  # (rows, columns): where `sums` is highest

    @classmethod
    def empty(cls, rows: int, columns: int, nouns: int) -> "Blend":
        shape = (rows, columns)
        sums = np.zeros((*shape, nouns + 1), np.uint16)
        return cls(sums, np.zeros(shape, np.float32), np.zeros(shape, np.uint8))

    def add(
        self,
        top: NDArray[np.uint8],
        corner: tuple[int, int],
        fades: tuple[NDArray[np.float32], NDArray[np.float32]],
    ) -> None:
        """Add a tile's top scores at the cell (row, column), weighted by row and by column."""
        _add(self.sums, self.weights, self.best, top[0], top[1], *corner, *fades)

    def trimmed(self, margin: int) -> "Blend":
        """Without so many cells on each side."""
        inner = tuple(slice(margin, side - margin) for side in self.best.shape)
        return Blend(*(np.ascontiguousarray(array[inner]) for array in vars(self).values()))

    def labels(self) -> Labels:
        """The highest label at each pixel, with the scores interpolated between cells."""
        labels: Labels = _upsample(self.sums, self.best)
        return labels

    def scores(self, labels: Labels) -> NDArray[np.float32]:
        """Each pixel's score for the label that it ended with; 0 for nodata."""
        scores: NDArray[np.float32] = _look_up(self.sums, self.weights, labels)
        return scores


@native()
def _rank(scores: NDArray[np.float32], labels: Labels, shares: NDArray[np.uint8]) -> None:
    planes, rows, columns = scores.shape
    for plane in range(planes):
        label = UNMAPPED if plane == planes - 1 else plane + 1
        for y in range(rows):
            for x in range(columns):
                if not scores[plane, y, x] >= _FLOOR:
                    continue
                share = int(min(scores[plane, y, x], 1.0) * _SCALE + 0.5)
                rank = RANKS
                while rank > 0 and share > shares[rank - 1, y, x]:
                    rank -= 1
                    if rank + 1 < RANKS:
                        labels[rank + 1, y, x] = labels[rank, y, x]
                        shares[rank + 1, y, x] = shares[rank, y, x]
                if rank < RANKS:
                    labels[rank, y, x], shares[rank, y, x] = label, share


@native()
def _add(
    sums: NDArray[np.uint16],
    weights: NDArray[np.float32],
    best: Labels,
    labels: Labels,
    shares: NDArray[np.uint8],
    top: int,
    left: int,
    by_row: NDArray[np.float32],
    by_column: NDArray[np.float32],
) -> None:
    for y in range(max(top, 0), min(top + len(by_row), best.shape[0])):
        for x in range(max(left, 0), min(left + len(by_column), best.shape[1])):
            weight = by_row[y - top] * by_column[x - left]
            weights[y, x] += weight
            for rank in range(RANKS):
                label, share = labels[rank, y - top, x - left], shares[rank, y - top, x - left]
                if share == 0:
                    break
                sums[y, x, label] += int(weight * share * _SCALE)
                if sums[y, x, label] > sums[y, x, best[y, x]]:
                    best[y, x] = label


@native()
def _upsample(sums: NDArray[np.uint16], best: Labels) -> Labels:
    rows, columns = best.shape
    labels = np.empty((rows * CELL_PX, columns * CELL_PX), np.uint8)
    for py in range(rows * CELL_PX):
        y = py // CELL_PX
        down = (py % CELL_PX + 0.5) / CELL_PX - 0.5
        y2 = min(y + 1, rows - 1) if down > 0 else max(y - 1, 0)
        for px in range(columns * CELL_PX):
            x = px // CELL_PX
            across = (px % CELL_PX + 0.5) / CELL_PX - 0.5
            x2 = min(x + 1, columns - 1) if across > 0 else max(x - 1, 0)
            winner = best[y, x]
            if best[y, x2] != winner or best[y2, x] != winner or best[y2, x2] != winner:
                u, v, highest = abs(across), abs(down), -1.0
                for label in (best[y, x], best[y, x2], best[y2, x], best[y2, x2]):
                    near = (1 - u) * sums[y, x, label] + u * sums[y, x2, label]
                    far = (1 - u) * sums[y2, x, label] + u * sums[y2, x2, label]
                    if (1 - v) * near + v * far > highest:
                        winner, highest = label, (1 - v) * near + v * far
            labels[py, px] = winner
    return labels


@native()
def _look_up(
    sums: NDArray[np.uint16], weights: NDArray[np.float32], labels: Labels
) -> NDArray[np.float32]:
    scores = np.zeros(labels.shape, np.float32)
    for py in range(labels.shape[0]):
        for px in range(labels.shape[1]):
            y, x, label = py // CELL_PX, px // CELL_PX, labels[py, px]
            if label < sums.shape[2] and weights[y, x] > 0:
                scores[py, px] = min(sums[y, x, label] / (weights[y, x] * FULL), 1.0)
    return scores
