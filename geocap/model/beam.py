"""Beam search, over many tiles at once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from geocap.model.decoder import END, START, UNKNOWN, Decoder, Pooled


@dataclass(frozen=True)
class Beams:
    """Each tile's sentences, best first."""

    words: Tensor  # (tiles, beams, steps), padded with END
    log_probability: Tensor  # (tiles, beams), with the END's; -inf for a beam that is not in use
    attention: Tensor  # (tiles, beams, steps, regions)


@torch.no_grad()
def beam_search(
    decoder: Decoder,
    pooled: Pooled,
    width: int,
    max_words: int,
    *,
    repeats: bool = True,
    costs: Tensor | None = None,
) -> Beams:
    """Keep the `width` likeliest sentences at each step. A finished one stays until it is beaten.

    Without `repeats`, no pair of words comes twice in a sentence. `costs`, of (tiles, words),
    steer the search away from some words, and are left out of the probabilities that it gives.
    """
    tiles, regions = pooled.present.shape
    device = pooled.present.device
    steps = max_words + 1
    words = torch.full((tiles, width, steps), END, device=device)
    attention = torch.zeros((tiles, width, steps, regions), device=device)
    total = torch.full((tiles, width), -torch.inf, device=device)
    total[:, 0].zero_()
    memory, (h, c) = decoder.begin(pooled)
    state = h.expand(-1, width, -1), c.expand(-1, width, -1)
    previous = torch.full((tiles, width), START, device=device)
    live = torch.arange(tiles, device=device)

    for step in range(steps):
        logits, alpha, state = decoder.step(memory, state, previous)
        scores = logits.float().log_softmax(-1)
        if costs is not None:
            scores -= costs[live, None]
        scores[..., START] = scores[..., UNKNOWN] = -torch.inf
        if step == 0:
            scores[..., END] = -torch.inf
        elif not repeats:
            said = words[live, :, :step]
            followers = said[..., 1:].masked_fill(said[..., :-1] != previous[..., None], START)
            scores.scatter_(-1, torch.cat([followers, previous[..., None]], -1), -torch.inf)
        finished = previous == END
        ending = scores[..., END].masked_fill(finished, 0)
        scores.masked_fill_((finished | (step == max_words))[..., None], -torch.inf)
        scores[..., END] = ending

        best, choice = (total[live, :, None] + scores).flatten(1).topk(width)
        parent, previous = choice // scores.shape[-1], choice % scores.shape[-1]
        previous = previous.masked_fill(best == -torch.inf, END)
        row = torch.arange(len(live), device=device)[:, None]
        state = state[0][row, parent], state[1][row, parent]
        total[live] = best
        words[live] = words[live[:, None], parent]
        words[live, :, step] = previous
        attention[live] = attention[live[:, None], parent]
        attention[live, :, step] = alpha[row, parent].float()

        if device.type == "cpu":  # to ask a GPU which tiles have finished makes the host wait
            going = (previous != END).any(1).nonzero()[:, 0]
            if len(going) == 0:
                break
            if len(going) < len(live):
                live, memory, previous = live[going], memory[going], previous[going]
                state = state[0][going], state[1][going]
    if costs is not None:
        total += costs.gather(1, words.flatten(1)).view_as(words).sum(2)
    return Beams(words, total, attention)
