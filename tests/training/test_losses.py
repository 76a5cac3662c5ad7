import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider as ReferenceCider

from geocap.training import noun_loss
from geocap.training.caption_loss import caption_loss
from geocap.training.cider import Cider
from geocap.training.noun_targets import Targets
from geocap.training.overlap import Overlap


def test_equations_9_to_11_by_hand():
    # One word, its END, and a step of padding; two regions, and a third that the tile lacks.
    words = torch.tensor([[3, 0, 0]])
    alpha = torch.tensor([[[0.9, 0.1, 0], [0.6, 0.4, 0], [1, 0, 0]]])
    present = torch.tensor([[True, True, False]])

    def loss(beta, gamma):
        return caption_loss(torch.zeros(1, 3, 4), alpha, words, present, beta, gamma).item()

    entropy = 2 * math.log(4)
    doubly_stochastic = (1 - 1.5) ** 2 + (1 - 0.5) ** 2
    variance = -(2 * 0.4**2 + 2 * 0.1**2)
    assert loss(0, 0) == pytest.approx(entropy)
    assert loss(1, 0) == pytest.approx(entropy + doubly_stochastic)
    assert loss(2, 3) == pytest.approx(entropy + 2 * doubly_stochastic + 3 * variance)


CHANCE = torch.tensor([[[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]]])  # one view of two cells


def test_a_class_supervises_the_sum_of_its_nouns():
    allowed = torch.tensor([[[1, 1, 0], [0, 0, 0]]]).bool()
    preferred = torch.tensor([[[0, 1, 0], [0, 0, 0]]]).bool()
    targets = Targets(
        allowed, preferred, torch.tensor([[1.0, 0]]), torch.full((1, 2), 0.25), 0, 0, 0
    )
    expected = -0.75 * math.log(0.8) - 0.25 * math.log(0.3)
    assert noun_loss.label_loss(CHANCE, targets).item() == pytest.approx(expected)


def test_named_nouns_explain_the_tile_up_to_a_share():
    named = torch.tensor([[True, True, False]])
    whole = -(math.log(0.3) + math.log(0.2)) / 2
    assert noun_loss.named_loss(CHANCE, named, 1).item() == pytest.approx(whole)
    assert noun_loss.named_loss(CHANCE, named, 0.25).item() == pytest.approx(-math.log(0.8) / 2)


def test_cells_of_one_region_learn_its_mean():
    loss = noun_loss.region_loss(CHANCE, torch.tensor([[0, 0]]), torch.ones(1, 3), 1)
    expected = -(torch.tensor([0.3, 0.2, 0.5]) * CHANCE.log()).sum() / 2
    assert loss.item() == pytest.approx(expected.item())


def test_iou_counts_unmapped_as_missed_and_ignores_the_unlabelled():
    overlap = Overlap([[0, 1], [2]], nouns=4)
    overlap.add(np.array([0, 0, 0, 0, 1, 1, -1]), np.array([0, 1, 4, 2, 2, 3, 0]))
    assert overlap.iou() == pytest.approx([2 / 4, 1 / 3])
    assert overlap.area_error() == pytest.approx([-0.5, 0])


sentences = st.lists(st.sampled_from("abcdef"), min_size=1, max_size=9)
images = st.tuples(sentences, st.lists(sentences, min_size=1, max_size=4))


@given(st.lists(images, min_size=2, max_size=5))
def test_cider_equals_pycocoevalcaps(images):
    _, expected = ReferenceCider().compute_score(
        {i: [" ".join(words) for words in references] for i, (_, references) in enumerate(images)},
        {i: [" ".join(words)] for i, (words, _) in enumerate(images)},
    )
    cider = Cider([references for _, references in images])
    assert [cider.score(i, words) for i, (words, _) in enumerate(images)] == pytest.approx(expected)
