"""What the model says of one tile."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

MaskSource = Literal["grounded", "decoder"]

# Scores are given on cells of this many tile pixels a side.
CELL_PX = 4


@dataclass(frozen=True)
class Caption:
    """One finished beam."""

    text: str  # a sentence, capitalised and with its full stop
    score: float  # exp(mean log-probability of the words)
    words: tuple[str, ...]  # lower case
    word_nouns: tuple[str | None, ...]  # the noun that each word means, or is part of a phrase for
    attention: NDArray[np.float32]  # (words, regions); each row sums to 1

    @property
    def nouns(self) -> tuple[str, ...]:
        """The nouns named, in order of first mention."""
        return tuple(dict.fromkeys(noun for noun in self.word_nouns if noun))


@dataclass(frozen=True)
class Reading:
    """A tile's captions, and where its nouns are."""

    captions: tuple[Caption, ...]  # best first; at least one, and at most one for each beam
    regions: NDArray[np.uint16]  # (rows, columns): each pixel's region, or its cell of the grid
    # (nouns + 1, rows / CELL_PX, columns / CELL_PX), summing to 1 at each cell. The last plane is
    # "none of the nouns". A plane's value is the chance that it is right there.
    scores: NDArray[np.float32]
