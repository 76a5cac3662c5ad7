"""Noun attention: at each place in a tile, the nouns compete."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocap.model.config import SIZE_PX, Calibration
from geocap.model.reading import CELL_PX

_WIDE = 192  # channels on the encoder's grid, which knows what is there
_NARROW = 48  # channels on the cells, which know where the edges are
_SHARPNESS_IN_FAMILY = 6.0


def _layer(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    padding = (size - stride) // 2
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class NounHead(nn.Module):
    """Logits of each noun and of "none", on cells much finer than the encoder's grid."""

    def __init__(self, channels: int, nouns: int) -> None:
        super().__init__()
        self.reduce = _layer(channels, _WIDE, 1)
        self.context = nn.Sequential(
            _layer(_WIDE, _WIDE, 3, groups=_WIDE), _layer(_WIDE, _WIDE, 1), nn.Dropout2d(0.1)
        )
        self.spread = nn.Sequential(_layer(_WIDE, 4 * _NARROW, 1), nn.PixelShuffle(2))
        self.detail = _layer(3, _NARROW, CELL_PX + 2, CELL_PX)
        self.refine = nn.Sequential(
            _layer(_NARROW, _NARROW // 2, 3), _layer(_NARROW // 2, _NARROW, 3)
        )
        self.classify = nn.Conv2d(_NARROW, nouns + 1, 1)

    def forward(self, features: Tensor, tiles: Tensor) -> Tensor:
        """F and the uint8 tiles, both channels last, to (tiles, nouns + 1, cells, cells)."""
        grid = self.reduce(features.permute(0, 3, 1, 2))
        grid = self.spread(grid + self.context(grid))
        coarse = functional.interpolate(grid, SIZE_PX // CELL_PX, mode="bilinear")
        detail = self.detail(tiles.permute(0, 3, 1, 2).float() / 64 - 1.75)
        logits: Tensor = self.classify(coarse + self.refine(coarse + detail))
        return logits


def kinship(nouns: Sequence[str], families: Sequence[Sequence[str]]) -> Tensor:
    """(planes, planes): 1 where two are the same noun, or of one family."""
    kin = torch.eye(len(nouns) + 1)
    for family in families:
        members = torch.tensor([nouns.index(noun) for noun in family])
        kin[members[:, None], members] = 1
    return kin


def noun_scores(logits: Tensor, kin: Tensor) -> Tensor:
    """Scores with each family's share given to its best noun. Planes come last."""
    chance = logits.softmax(-1) + 1e-12
    family = chance @ kin
    claim = (chance / family).log().mul(_SHARPNESS_IN_FAMILY).exp()
    return family * claim / (claim @ kin)


class NounScores(nn.Module):
    """The head's logits as calibrated scores."""

    kin: Tensor
    bias: Tensor

    def __init__(self, head: NounHead, nouns: Sequence[str], calibration: Calibration) -> None:
        super().__init__()
        self.head = head
        self.temperature = calibration.temperature
        self.register_buffer("kin", kinship(nouns, calibration.families))
        self.register_buffer("bias", torch.tensor(calibration.bias or 0.0))

    def forward(self, features: Tensor, tiles: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            logits = self.head(features, tiles).permute(0, 2, 3, 1)
            scores = noun_scores((logits + self.bias) / self.temperature, self.kin)
        return scores.permute(0, 3, 1, 2)
