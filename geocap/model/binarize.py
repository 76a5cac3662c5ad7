"""The first paper's masks: the decoder's attention to nouns, binarized."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from geocap.model.config import Calibration
from geocap.model.reading import Caption


def noun_weights(caption: Caption, nouns: Sequence[str]) -> NDArray[np.float32]:
    """(nouns, regions): the most attention that any word of a noun gave to a region."""
    weights = np.zeros((len(nouns), caption.attention.shape[1]), np.float32)
    for noun, attention in zip(caption.word_nouns, caption.attention, strict=True):
        if noun:
            row = weights[nouns.index(noun)]
            np.maximum(row, attention, out=row)
    return weights


def region_nouns(weights: NDArray[np.float32], threshold: float) -> NDArray[np.intp]:
    """Each region's top noun, or one past the last noun where none passes the threshold."""
    return np.where(weights.max(0) > threshold, weights.argmax(0), len(weights))


def binarized_scores(
    caption: Caption, cells: NDArray[np.integer], nouns: Sequence[str], calibration: Calibration
) -> NDArray[np.float32]:
    """Scores in the form of noun attention's, from the region of each cell."""
    winners = region_nouns(noun_weights(caption, nouns), calibration.decoder_threshold)
    # Attention is not a probability, so every winner gets the precision measured on validation.
    chance = max(calibration.decoder_precision, 1.01 / (len(nouns) + 1))
    won = winners[cells] == np.arange(len(nouns) + 1)[:, None, None]
    return np.where(won, chance, (1 - chance) / len(nouns)).astype(np.float32)
