from itertools import pairwise, product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from geocap.model.beam import beam_search
from geocap.model.config import DecoderConfig
from geocap.model.decoder import END, Decoder, Pooled

WORDS = (3, 4, 5)
seeds = st.integers(0, 10_000)


def tiny(seed, tiles=3):
    torch.manual_seed(seed)
    decoder = Decoder(DecoderConfig(projection=0, embedding=6, hidden=5), 4, 6).eval()
    decoder.to_words.weight.data *= 6
    regions = torch.randn(tiles, 3, 4)
    return decoder, Pooled(regions, torch.ones(tiles, 3, dtype=torch.bool), regions.mean(1))


def forced(decoder, tile, words):
    target = torch.tensor([[[*words, END]]])
    with torch.no_grad():
        logits, alpha = decoder(tile, target)
    return logits.log_softmax(-1).gather(-1, target[..., None]).sum().item(), alpha[0, 0]


def said(row):
    return tuple(word for word in row.tolist() if word != END)


@settings(max_examples=8)
@given(seeds)
def test_a_wide_beam_equals_exhaustive_search(seed):
    decoder, pooled = tiny(seed, tiles=2)
    every = [words for length in (1, 2, 3) for words in product(WORDS, repeat=length)]
    beams = beam_search(decoder, pooled, len(every) + 5, max_words=3)
    for tile in range(2):
        truth = {words: forced(decoder, pooled[tile : tile + 1], words)[0] for words in every}
        totals = beams.log_probability[tile].tolist()
        found = {said(beams.words[tile, beam]): totals[beam] for beam in range(len(every))}
        assert found == pytest.approx(truth, abs=1e-4)
        assert totals == sorted(totals, reverse=True)
        assert totals[len(every) :] == [-torch.inf] * 5


@given(seeds, st.integers(1, 4))
def test_each_beam_carries_its_own_attention_whatever_the_batch(seed, width):
    decoder, pooled = tiny(seed)
    together = beam_search(decoder, pooled, width, max_words=6)
    for tile in range(3):
        one = pooled[tile : tile + 1]
        assert torch.equal(beam_search(decoder, one, width, 6).words[0], together.words[tile])
        words = said(together.words[tile, 0])
        looks = together.attention[tile, 0, : len(words) + 1]
        assert torch.allclose(looks, forced(decoder, one, words)[1], atol=1e-5)


def test_without_repeats_no_pair_of_words_comes_twice():
    decoder, pooled = tiny(0)
    decoder.to_words.bias.data[END] = -30

    def repeats(allowed):
        beams = beam_search(decoder, pooled, 3, max_words=6, repeats=allowed)
        pairs = [list(pairwise(said(row))) for row in beams.words.flatten(0, 1)]
        return any(len(set(each)) < len(each) for each in pairs)

    assert repeats(True)
    assert not repeats(False)


def test_a_cost_steers_the_search_but_is_not_in_the_probability():
    decoder, pooled = tiny(1, tiles=1)
    favourite = said(beam_search(decoder, pooled, 50, 3).words[0, 0])[0]
    costs = torch.zeros(1, 6)
    costs[0, favourite] = 50
    beams = beam_search(decoder, pooled, 50, 3, costs=costs)
    assert favourite not in said(beams.words[0, 0])
    for beam in range(39):
        truth, _ = forced(decoder, pooled, said(beams.words[0, beam]))
        assert beams.log_probability[0, beam].item() == pytest.approx(truth, abs=1e-3)
