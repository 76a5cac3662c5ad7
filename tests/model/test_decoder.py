"""The first paper's equations, against values worked by hand."""

import math

import pytest
import torch

from geocap.model.config import DecoderConfig
from geocap.model.decoder import Decoder, Pooled, pool

# A 2 x 2 grid of one channel. Region 0 is the top row and half of the third cell.
FEATURES = torch.tensor([1.0, 3, 4, 8]).view(1, 2, 2, 1)
WEIGHTS = torch.tensor([[[1, 1, 0.5, 0], [0, 0, 0.5, 1], [0, 0, 0, 0]]])


def test_structured_pooling_divides_by_the_whole_grid():
    pooled = pool(FEATURES, WEIGHTS, DecoderConfig(pooling="sum"))
    assert pooled.regions.flatten().tolist() == [(1 + 3 + 2) / 4, (2 + 8) / 4, 0]
    assert pooled.present.tolist() == [[True, True, False]]
    assert pooled.mean.item() == 4


def test_mean_pooling_divides_by_the_region():
    pooled = pool(FEATURES, WEIGHTS, DecoderConfig(pooling="mean"))
    assert pooled.regions.flatten().tolist() == pytest.approx([6 / 2.5, 10 / 1.5, 0])


def test_grid_attention_sees_each_cell():
    pooled = pool(FEATURES, WEIGHTS, DecoderConfig(attention="grid"))
    assert pooled.regions.flatten().tolist() == [1, 3, 4, 8]
    assert pooled.present.all()


def test_a_step_is_torchs_lstm_on_the_word_and_the_context():
    torch.manual_seed(0)
    decoder = Decoder(DecoderConfig(projection=0, embedding=3, hidden=4), channels=5, words=6)
    regions, previous = torch.randn(2, 7, 5), torch.tensor([[3], [4]])
    pooled = Pooled(regions, torch.ones(2, 7, dtype=torch.bool), regions.mean(1))
    memory, state = decoder.begin(pooled)
    _, alpha, after = decoder.step(memory, state, previous)

    inputs = torch.cat([decoder.embed(previous), alpha @ regions], -1)[:, 0]
    expected = decoder.lstm(inputs, (state[0][:, 0], state[1][:, 0]))
    torch.testing.assert_close(torch.stack(after)[:, :, 0], torch.stack(expected))


def test_one_step_follows_equations_1_to_8():
    decoder = Decoder(DecoderConfig(projection=0, embedding=1, hidden=1), channels=1, words=4)
    for name, parameter in decoder.named_parameters():
        parameter.data.fill_(0 if "bias" in name else 1)
    decoder.embed.weight.data[3] = 0.25
    decoder.to_words.weight.data[:, 0] = torch.tensor([0, 1, 2, -1])
    regions = torch.tensor([[[-2.0], [0.5], [9.0]]])
    pooled = Pooled(regions, torch.tensor([[True, True, False]]), torch.tensor([[0.5]]))

    memory, state = decoder.begin(pooled)
    logits, alpha, (h, c) = decoder.step(memory, state, torch.tensor([[3]]))

    # h0 = c0 = 0.5, so the energies are ReLU(-2 + 0.5) = 0 and ReLU(0.5 + 0.5) = 1.
    second = math.e / (1 + math.e)
    z = -2 * (1 - second) + 0.5 * second
    gate = 1 / (1 + math.exp(-(0.25 + z + 0.5)))
    cell = gate * 0.5 + gate * math.tanh(0.25 + z + 0.5)
    hidden = gate * math.tanh(cell)
    mixed = hidden + 0.25 + z
    assert alpha.flatten().tolist() == pytest.approx([1 - second, second, 0])
    assert (h.item(), c.item()) == pytest.approx((hidden, cell))
    assert logits.flatten().tolist() == pytest.approx([0, mixed, 2 * mixed, -mixed])
