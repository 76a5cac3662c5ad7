"""Beams to captions."""

import math
from collections.abc import Mapping, Sequence

from geocap.model.beam import Beams
from geocap.model.decoder import END
from geocap.model.lexicon import Lexicon
from geocap.model.reading import Caption

# A noun on this share of a tile is surely there. A car or two cover about as much.
_PLAIN_SHARE = 0.01
# What naming a noun that is surely not there costs a beam, in log-probability.
_FALSE_NOUN_COST = 4.0
# Likelihood alone favours the shortest sentence, so each word earns this much back.
_WORD_CREDIT = 0.15


def to_captions(beams: Beams, vocabulary: Sequence[str], lexicon: Lexicon) -> list[list[Caption]]:
    """Each tile's captions, likeliest first."""
    attention = beams.attention.cpu().numpy()
    tiles = []
    for tile, (rows, totals) in enumerate(
        zip(beams.words.tolist(), beams.log_probability.tolist(), strict=True)
    ):
        captions = []
        for beam, (row, total) in enumerate(zip(rows, totals, strict=True)):
            if total > -math.inf:
                words = tuple(vocabulary[word] for word in row if word != END)
                score = math.exp(total / (len(words) + 1))
                looks = attention[tile, beam, : len(words)].copy()
                captions.append(Caption(sentence(words), score, words, lexicon.tag(words), looks))
        tiles.append(captions)
    return tiles


def sentence(words: Sequence[str]) -> str:
    text = " ".join(words).replace(" s ", "'s ")
    return f"{text[:1].upper()}{text[1:]}."


def grounded_first(captions: Sequence[Caption], shares: Mapping[str, float]) -> list[Caption]:
    """The captions, with those that name what is not in the tile moved back."""

    def merit(caption: Caption) -> float:
        doubt = sum(max(0, 1 - shares[noun] / _PLAIN_SHARE) for noun in caption.nouns)
        log_probability = math.log(caption.score) * (len(caption.words) + 1)
        return log_probability + _WORD_CREDIT * len(caption.words) - _FALSE_NOUN_COST * doubt

    return sorted(captions, key=merit, reverse=True)
