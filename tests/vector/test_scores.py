import cv2
import numpy as np
import pytest

from geocap.model.reading import CELL_PX
from geocap.vector.scores import Blend, top_scores


@pytest.mark.parametrize("seed", range(3))
def test_labels_are_the_argmax_of_opencvs_bilinear_upsampling(seed):
    noise = np.random.default_rng(seed).normal(size=(30, 40, 7)).astype(np.float32)
    odds = np.exp(15 * cv2.GaussianBlur(noise, (0, 0), 2))
    scores = odds / odds.sum(axis=2, keepdims=True)
    blend = Blend.empty(30, 40, nouns=6)
    fades = np.ones(30, np.float32), np.ones(40, np.float32)
    blend.add(top_scores(scores.transpose(2, 0, 1)), (0, 0), fades)

    planes = cv2.resize(scores, None, fx=CELL_PX, fy=CELL_PX).argmax(axis=2)
    assert (blend.labels() == (planes + 1) % 7).mean() > 0.99
