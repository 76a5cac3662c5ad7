"""The attention LSTM. Equations are those of Zhao, Shi and Zou's structured attention paper."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocap.model.config import DecoderConfig

# The first entries of every vocabulary. END also pads.
END, START, UNKNOWN = 0, 1, 2
MARKERS = ("<end>", "<start>", "<unknown>")

State = tuple[Tensor, Tensor]  # h and c, each (tiles, beams, hidden)


@dataclass(frozen=True)
class Pooled:
    """What the decoder sees of some tiles."""

    regions: Tensor  # s, (tiles, regions, channels)
    present: Tensor  # (tiles, regions); a flat tile has fewer than N regions
    mean: Tensor  # of all features, (tiles, channels)

    def __getitem__(self, tiles: Tensor | slice) -> "Pooled":
        return Pooled(self.regions[tiles], self.present[tiles], self.mean[tiles])

    def to(self, device: torch.device) -> "Pooled":
        return Pooled(self.regions.to(device), self.present.to(device), self.mean.to(device))


@dataclass(frozen=True)
class Memory:
    """What does not change from word to word."""

    keys: Tensor  # f1(s)
    # The LSTM's gates and L_z are linear in z. So they are applied once to each s_i, and not to z
    # at every word.
    gates: Tensor
    contexts: Tensor
    present: Tensor
    word_gates: Tensor  # the rest of the LSTM's input weights

    def __getitem__(self, tiles: Tensor) -> "Memory":
        parts = self.keys, self.gates, self.contexts, self.present
        keys, gates, contexts, present = (part[tiles] for part in parts)
        return Memory(keys, gates, contexts, present, self.word_gates)


def pool(features: Tensor, weights: Tensor, config: DecoderConfig) -> Pooled:
    """Eq. 4: s_i = 1/(hw) sum(F * R'_i), from F (tiles, h, w, channels) and R' (tiles, N, hw).

    Mean pooling divides by the region's own area instead, so that a small region is as loud as a
    large one. Grid attention takes each cell as a region.
    """
    cells = features.flatten(1, 2)
    if config.attention == "grid":
        return Pooled(cells, torch.ones_like(cells[..., 0], dtype=torch.bool), cells.mean(1))
    area = weights.sum(2, keepdim=True)
    divisor = area.clamp_min(1e-6) if config.pooling == "mean" else cells.shape[1]
    return Pooled(weights @ cells / divisor, area[..., 0] > 0, cells.mean(1))


class Decoder(nn.Module):
    def __init__(self, config: DecoderConfig, channels: int, words: int) -> None:
        super().__init__()
        width, hidden, embedding = config.projection or channels, config.hidden, config.embedding
        self.project = nn.Sequential()
        if config.projection:
            self.project.extend([nn.Linear(channels, width), nn.LayerNorm(width), nn.GELU()])
        self.initial = nn.Linear(width, 2 * hidden)
        # P. The usual normal start would cost seconds of imports when a model file is loaded.
        table = torch.empty(words, embedding).uniform_(-0.5, 0.5)
        self.embed = nn.Embedding(words, embedding, _weight=table)
        self.f1 = nn.Linear(width, embedding)
        self.f2 = nn.Linear(hidden, embedding)
        self.f3 = nn.Linear(embedding, 1)
        self.lstm = nn.LSTMCell(embedding + width, hidden)
        self.from_hidden = nn.Linear(hidden, embedding)  # L_h
        self.from_context = nn.Linear(width, embedding)  # L_z
        self.to_words = nn.Linear(embedding, words)  # L_o
        self.dropout = nn.Dropout(0.0)  # set by training

    def begin(self, pooled: Pooled) -> tuple[Memory, State]:
        regions = self.dropout(self.project(pooled.regions))
        h, c = self.initial(self.dropout(self.project(pooled.mean)))[:, None].chunk(2, -1)
        sizes = [self.embed.embedding_dim, regions.shape[-1]]
        word_gates, context_gates = self.lstm.weight_ih.split(sizes, 1)
        gates = functional.linear(regions, context_gates, self.lstm.bias_ih + self.lstm.bias_hh)
        keys, contexts = self.f1(regions), self.from_context(regions)
        return Memory(keys, gates, contexts, pooled.present, word_gates), (h, c)

    def attend(self, memory: Memory, h: Tensor) -> Tensor:
        """Eqs. 5 to 7: alpha = softmax(f3(ReLU(f1(s) + f2(h)))), as (tiles, beams, regions)."""
        energy = self.f3((memory.keys[:, None] + self.f2(h)[:, :, None]).relu_())[..., 0]
        alpha: Tensor = energy.masked_fill(~memory.present[:, None], -torch.inf).softmax(-1)
        return alpha

    def step(self, memory: Memory, state: State, previous: Tensor) -> tuple[Tensor, Tensor, State]:
        """From each beam's last word: the next word's logits, the attention and the new state."""
        h, c = state
        alpha, word = self.attend(memory, h), self.embed(previous)
        gates, context = alpha @ memory.gates, alpha @ memory.contexts  # eq. 8: z = sum(alpha s)
        gates = gates + word @ memory.word_gates.T + h @ self.lstm.weight_hh.T
        write, keep, new, show = gates.chunk(4, -1)  # eq. 2
        c = keep.sigmoid() * c + write.sigmoid() * new.tanh()
        h = show.sigmoid() * c.tanh()
        # Eq. 1, with z(t) where the paper misprints z(t-1). L_y is the embedding P itself.
        mixed = self.from_hidden(self.dropout(h)) + word + context
        return self.to_words(self.dropout(mixed)), alpha, (h, c)

    def forward(self, pooled: Pooled, words: Tensor) -> tuple[Tensor, Tensor]:
        """Teacher forcing on (tiles, captions, steps): the logits and attention for each word."""
        memory, (h, c) = self.begin(pooled)
        state = h.expand(-1, words.shape[1], -1), c.expand(-1, words.shape[1], -1)
        previous = torch.full_like(words[..., 0], START)
        logits, alphas = [], []
        for word in words.unbind(-1):
            scores, alpha, state = self.step(memory, state, previous)
            logits.append(scores)
            alphas.append(alpha)
            previous = word
        return torch.stack(logits, 2), torch.stack(alphas, 2)
