"""Counting how a map agrees with labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class Overlap:
    """Pixels by true class and mapped class, over a whole set. The last column is unmapped."""

    def __init__(self, class_nouns: Sequence[Sequence[int]], nouns: int) -> None:
        classes = len(class_nouns)
        self.counts = np.zeros((classes, classes + 1), np.int64)
        # A noun in no class, like "none", is a miss for the true class and a claim on no other.
        self.class_of_noun = np.full(nouns + 1, classes)
        for label, members in enumerate(class_nouns):
            self.class_of_noun[list(members)] = label

    def add(self, truth: NDArray[np.integer], nouns: NDArray[np.integer]) -> None:
        """`truth` holds classes, with any other number ignored; `nouns` holds planes."""
        classes, columns = self.counts.shape
        labelled = (truth >= 0) & (truth < classes)
        pairs = truth[labelled] * columns + self.class_of_noun[nouns[labelled]]
        self.counts += np.bincount(pairs, minlength=self.counts.size).reshape(self.counts.shape)

    def iou(self) -> NDArray[np.float64]:
        """For each class; NaN for one that is neither in the labels nor in the map."""
        right = self.counts.diagonal()
        union = self.counts.sum(1) + self.counts.sum(0)[:-1] - right
        return np.asarray(right / np.where(union > 0, union, np.nan))

    def mean_iou(self) -> float:
        return float(np.nanmean(self.iou()))

    def area_error(self) -> NDArray[np.float64]:
        """Mapped area over true area, less 1."""
        true = self.counts.sum(1)
        return np.asarray(self.counts.sum(0)[:-1] / np.where(true > 0, true, np.nan) - 1)
