"""Scoring maps against pixel labels, over a whole data set."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from geocap.model.lexicon import Lexicon
from geocap.training.dataset import Dataset
from geocap.training.noun_targets import class_nouns
from geocap.training.overlap import Overlap

_FOUND_SHARE = 0.01  # of its class's pixels, for a noun to count as found in an image
_SCORE_BINS = 10


@dataclass(frozen=True)
class Mapped:
    """One labelled image and what was made of it, all at the labels' size."""

    truth: NDArray[np.intp]  # classes; -1 is ignored
    nouns: NDArray[np.intp]  # one past the last noun is unmapped
    scores: NDArray[np.float32]
    tiles: Sequence[tuple[tuple[slice, slice], Collection[str]]]  # each with its caption's nouns
    references: Sequence[str]


class MaskScores:
    def __init__(self, dataset: Dataset, lexicon: Lexicon) -> None:
        self._names = [label.name for label in dataset.classes]
        self._lexicon = lexicon
        self._members = class_nouns(dataset, lexicon)
        self._overlap = Overlap(self._members, len(lexicon.nouns))
        self._painted = np.zeros((2, len(self._names)))  # the baseline's right and claimed pixels
        self._merged: dict[str, list[float]] = defaultdict(list)
        self._false: dict[str, list[bool]] = defaultdict(list)
        self._bins = np.zeros((_SCORE_BINS, 3))  # pixels, their scores' sum, those that are right
        self._images = 0

    def add(self, image: Mapped) -> None:
        self._images += 1
        self._overlap.add(image.truth, image.nouns)
        self._add_patches(image)
        for place, nouns in image.tiles:
            counts = self._count(image.truth[place])
            for label in self._classes(nouns):
                self._painted[:, label] += counts[label], counts.sum()
            self._false["generated"].append(not counts[self._classes(nouns)].all())
        counts = self._count(image.truth)
        said = [self._lexicon.nouns_in(text) for text in image.references]
        self._false["reference"] += [not counts[self._classes(nouns)].all() for nouns in said]
        for name in frozenset[str]().union(*said):
            for label in self._classes([name]):
                noun = self._lexicon.nouns.index(name)
                if counts[label] and noun in self._members[label][1:]:
                    self._merged[name].append((image.nouns[image.truth == label] == noun).mean())

    def report(self) -> dict[str, Any]:
        """Every figure is a percentage; None where the set cannot give it."""
        overlap = self._overlap
        right, claimed = self._painted
        union = overlap.counts.sum(1) + claimed - right
        baseline = right / np.where(union > 0, union, np.nan)
        columns = zip(self._names, overlap.iou(), baseline, overlap.area_error(), strict=True)
        pixels, scores, hits = self._bins.T
        return {
            "images": self._images,
            "mIoU": _percent(overlap.mean_iou()),
            "whole_tile_mIoU": _percent(np.nanmean(baseline)),
            "classes": {
                name: {"IoU": _percent(a), "whole_tile_IoU": _percent(b), "area_error": _percent(c)}
                for name, a, b, c in columns
            },
            "merged_nouns": {
                noun: {
                    "images": len(shares),
                    "found": _percent(np.mean(np.array(shares) >= _FOUND_SHARE)),
                    "share_of_class": _percent(np.mean(shares)),
                }
                for noun, shares in sorted(self._merged.items())
            },
            "captions_with_false_noun": {
                kind: _percent(np.mean(flags)) for kind, flags in self._false.items() if flags
            },
            "mean_score": _percent(scores.sum() / max(pixels.sum(), 1)),
            "share_right": _percent(hits.sum() / max(pixels.sum(), 1)),
            "calibration_error": _percent(abs(scores - hits).sum() / max(pixels.sum(), 1)),
        }

    def _classes(self, nouns: Collection[str]) -> list[int]:
        labels = {self._overlap.class_of_noun[self._lexicon.nouns.index(noun)] for noun in nouns}
        return sorted(labels - {len(self._names)})

    def _count(self, truth: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.bincount(truth[truth >= 0], minlength=len(self._names))

    def _add_patches(self, image: Mapped) -> None:
        """Sort each patch, which `run` would make a polygon, into a bin by its mean score."""
        for noun in np.unique(image.nouns):
            label = self._overlap.class_of_noun[noun]
            if label == len(self._names):
                continue
            inside = image.nouns == noun
            _, patches = cv2.connectedComponents(inside.astype(np.uint8), connectivity=4)
            inside &= image.truth >= 0
            weights = (None, image.scores[inside], image.truth[inside] == label)
            sums = np.stack([np.bincount(patches[inside].astype(int), w) for w in weights], 1)
            bins = (sums[:, 1] / np.maximum(sums[:, 0], 1) * _SCORE_BINS).astype(int)
            np.add.at(self._bins, bins.clip(0, _SCORE_BINS - 1), sums)


def _percent(share: float | np.floating) -> float | None:
    return None if np.isnan(share) else round(100 * float(share), 2)
