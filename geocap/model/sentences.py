"""Beams to captions."""

import math
from collections.abc import Sequence

from geocap.model.beam import Beams
from geocap.model.decoder import END
from geocap.model.lexicon import Lexicon
from geocap.model.reading import Caption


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
