"""CIDEr-D (Vedantam and others, 2015), quick enough to be a reward.

Training uses this one. Reported figures come from pycocoevalcap, which a test holds it to.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

Words = Sequence[Hashable]
_LONGEST = 4
_SIGMA = 6.0


@dataclass(frozen=True)
class _Vector:
    weights: dict[tuple[Hashable, ...], float]
    norms: list[float]  # for each length of n-gram
    length: int


def _grams(words: Words) -> Counter[tuple[Hashable, ...]]:
    sizes = range(1, _LONGEST + 1)
    return Counter(tuple(words[i : i + n]) for n in sizes for i in range(len(words) - n + 1))


class Cider:
    def __init__(self, references: Sequence[Sequence[Words]]) -> None:
        """`references` holds each image's captions."""
        images = Counter(g for texts in references for g in {g for t in texts for g in _grams(t)})
        self._rarest = math.log(len(references))
        self._rarity = {gram: self._rarest - math.log(count) for gram, count in images.items()}
        self._references = [
            [(self._vector(text), n / len(texts)) for text, n in Counter(map(tuple, texts)).items()]
            for texts in references
        ]

    def score(self, image: int, words: Words) -> float:
        """From 0 to 10."""
        mine = self._vector(words)
        total = 0.0
        for other, share in self._references[image]:
            overlap = 0.0
            for gram in mine.weights.keys() & other.weights.keys():
                if weight := other.weights[gram]:
                    norm = mine.norms[len(gram) - 1] * other.norms[len(gram) - 1]
                    overlap += min(mine.weights[gram], weight) * weight / norm
            total += (
                share * overlap * math.exp(-((mine.length - other.length) ** 2) / 2 / _SIGMA**2)
            )
        return 10 * total / _LONGEST

    def _vector(self, words: Words) -> _Vector:
        weights = {g: n * self._rarity.get(g, self._rarest) for g, n in _grams(words).items()}
        squares = [0.0] * _LONGEST
        for gram, weight in weights.items():
            squares[len(gram) - 1] += weight**2
        return _Vector(weights, [math.sqrt(square) for square in squares], len(words))
