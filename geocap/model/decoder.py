"""The attention LSTM. Equations are those of Zhao, Shi and Zou's structured attention paper."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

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
    """The parts of attention that do not change from word to word."""

    regions: Tensor  # s
    keys: Tensor  # f1(s)
    present: Tensor

    def __getitem__(self, tiles: Tensor) -> "Memory":
        return Memory(self.regions[tiles], self.keys[tiles], self.present[tiles])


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
        return Memory(regions, self.f1(regions), pooled.present), (h, c)

    def attend(self, memory: Memory, h: Tensor) -> Tensor:
        """Eqs. 5 to 7: alpha = softmax(f3(ReLU(f1(s) + f2(h)))), as (tiles, beams, regions)."""
        energy = self.f3((memory.keys[:, None] + self.f2(h)[:, :, None]).relu())[..., 0]
        alpha: Tensor = energy.masked_fill(~memory.present[:, None], -torch.inf).softmax(-1)
        return alpha

    def step(self, memory: Memory, state: State, previous: Tensor) -> tuple[Tensor, Tensor, State]:
        """From each beam's last word: the next word's logits, the attention and the new state."""
        alpha = self.attend(memory, state[0])
        context = alpha @ memory.regions  # eq. 8: z = sum(alpha_i s_i)
        word = self.embed(previous)
        inputs = torch.cat([word, context], -1).flatten(0, 1)
        h, c = self.lstm(inputs, (state[0].flatten(0, 1), state[1].flatten(0, 1)))  # eq. 2
        h, c = h.unflatten(0, previous.shape), c.unflatten(0, previous.shape)
        # Eq. 1, with z(t) where the paper misprints z(t-1). L_y is the embedding P itself.
        mixed = self.from_hidden(self.dropout(h)) + word + self.from_context(context)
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
