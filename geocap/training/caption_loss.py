"""The captioner's losses."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from geocap.model.decoder import END, START, UNKNOWN, Decoder, Pooled


def counted(words: Tensor) -> Tensor:
    """Which steps belong to a caption: its words, and the END after them."""
    return (words == END).cumsum(-1) <= 1


def caption_loss(
    logits: Tensor, alpha: Tensor, words: Tensor, present: Tensor, beta: float, gamma: float
) -> Tensor:
    """Eq. 9 for each caption: cross-entropy + beta r_d + gamma r_v.

    `alpha` is (captions, steps, regions) and `present` (captions, regions). Both regularisers
    already sum over the steps, so each is added once.
    """
    steps = counted(words)
    entropy = functional.cross_entropy(
        logits.flatten(0, 1).float(), words.flatten(), reduction="none"
    )
    within = steps[..., None] & present[:, None]
    doubly_stochastic = ((1 - (alpha * within).sum(1)) ** 2 * present).sum(1)  # eq. 10
    uniform = 1 / present.sum(1)[:, None, None]
    variance = -((alpha - uniform) ** 2 * within).sum((1, 2))  # eq. 11
    return (entropy.view_as(words) * steps).sum(1) + beta * doubly_stochastic + gamma * variance


def self_critical_loss(
    decoder: Decoder,
    pooled: Pooled,
    samples: int,
    max_words: int,
    reward: Callable[[int, list[int]], float],
) -> Tensor:
    """Rennie and others' policy gradient, with the tile's other samples as the baseline."""
    memory, (h, c) = decoder.begin(pooled)
    state = h.expand(-1, samples, -1), c.expand(-1, samples, -1)
    previous = torch.full((len(h), samples), START, device=h.device)
    markers = torch.tensor([START, UNKNOWN], device=h.device)
    log_probability = torch.zeros(previous.shape, device=h.device)
    written = []
    for _ in range(max_words):
        logits, _, state = decoder.step(memory, state, previous)
        scores = logits.float().index_fill(-1, markers, -1e4).log_softmax(-1)
        below = scores.detach().exp().cumsum(-1) < torch.rand_like(log_probability)[..., None]
        word = below.sum(-1).clamp_max(scores.shape[-1] - 1).masked_fill(previous == END, END)
        chosen = scores.gather(-1, word[..., None])[..., 0]
        log_probability = log_probability + chosen * (previous != END)
        written.append(previous := word)
        if (word == END).all():
            break
    sentences = torch.stack(written, -1).tolist()
    rewards = log_probability.new_tensor(
        [
            [reward(tile, [word for word in words if word != END]) for words in rows]
            for tile, rows in enumerate(sentences)
        ]
    )
    return -((rewards - rewards.mean(1, keepdim=True)) * log_probability).mean()
