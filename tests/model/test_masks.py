"""From attention to scores, in both ways, and from scores back to the choice of caption."""

import numpy as np
import pytest
import torch

from geocap.model.agreement import grounded_first
from geocap.model.binarize import binarized_scores
from geocap.model.config import Calibration
from geocap.model.nouns import NounScores
from geocap.model.reading import Caption


def caption(nouns, score=0.5, attention=()):
    return Caption("", score, ("word",) * len(nouns), nouns, np.array(attention, np.float32))


def test_a_region_goes_to_the_noun_whose_words_looked_hardest():
    looks = [[0.1, 0.1, 0.8], [0.7, 0.2, 0.1], [0.3, 0.6, 0.1], [0.4, 0.5, 0.1]]
    scores = binarized_scores(
        caption((None, "tree", "road", "tree"), attention=looks),
        np.array([[0, 1, 2]]),
        ("road", "tree"),
        Calibration(decoder_threshold=0.3, decoder_precision=0.4),
    )
    assert scores.argmax(0).tolist() == [[1, 0, 2]]
    assert scores.sum(0) == pytest.approx(1)


def test_a_family_competes_as_one():
    logits = torch.tensor([0.38, 0.2, 0.4, 0.02]).log().view(1, 4, 1, 1)
    calibration = Calibration(families=(("road", "pavement"),))
    scorer = NounScores(lambda *_: logits, ("road", "pavement", "building"), calibration)
    assert scorer(logits, logits).flatten().tolist() == pytest.approx(
        [0.58, 0, 0.4, 0.02], abs=0.02
    )


def test_the_beam_that_names_what_is_there_comes_first():
    river, wood = caption(("water",), 0.6), caption(("tree",), 0.4)
    assert grounded_first([river, wood], {"water": 0, "tree": 0.9})[0] is wood
    assert grounded_first([river, wood], {"water": 0.4, "tree": 0.5})[0] is river
    assert grounded_first([river, wood], {"water": 0.02, "tree": 0.9})[0] is wood
