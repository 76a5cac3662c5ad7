"""Making captions agree with the masks. `shares` holds the share of a tile that each noun won."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from geocap.model.lexicon import Lexicon
from geocap.model.reading import Caption

# A noun on this share of a tile is surely there. A car or two cover about as much.
_PLAIN_SHARE = 0.01
# These are in log-probability. What it costs to name a noun that is surely not there:
_FALSE_NOUN_COST = 5.0
_SEARCH_COST = 4.0
# What a caption gains by naming the nouns of the whole tile:
_COVER_CREDIT = 2.0
# Likelihood alone favours the shortest sentence, so each word earns this much back:
_WORD_CREDIT = 0.15


def word_meanings(vocabulary: Sequence[str], lexicon: Lexicon) -> NDArray[np.float32]:
    """(nouns, words): 1 where a word means a noun. Small nouns are too easily missed to count."""
    meant = np.array([lexicon.noun_of(word) or "" for word in vocabulary])
    return np.array([(meant == n) & (n not in lexicon.small) for n in lexicon.nouns], np.float32)


def word_costs(shares: NDArray[np.float32], meanings: NDArray[np.float32]) -> NDArray[np.float32]:
    """(tiles, words), for beam search. Without them, every beam may name the same false noun."""
    return np.asarray(_SEARCH_COST * (1 - shares / _PLAIN_SHARE).clip(0) @ meanings, np.float32)


def grounded_first(captions: Sequence[Caption], shares: Mapping[str, float]) -> list[Caption]:
    """The captions, with those that name most of the tile and nothing else moved forward."""

    def merit(caption: Caption) -> float:
        named = [shares[noun] for noun in caption.nouns]
        doubt = sum(max(0, 1 - share / _PLAIN_SHARE) for share in named)
        credit = _WORD_CREDIT * len(caption.words) + _COVER_CREDIT * sum(named)
        return (
            math.log(caption.score) * (len(caption.words) + 1) + credit - _FALSE_NOUN_COST * doubt
        )

    return sorted(captions, key=merit, reverse=True)
