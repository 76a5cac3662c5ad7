"""Quick changes to a batch of views on their device. Tensors are (views, rows, columns, ...)."""

from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor

from geocap.training.views import CELLS

TURNS = 8
_STRANGERS = 4  # one view in so many is shifted towards another view, not towards its own mirror


def turned(tensor: Tensor, turn: int) -> Tensor:
    """One of the eight ways to lay a square down."""
    tensor = tensor.flip(1) if turn >= 4 else tensor
    return tensor.rot90(turn, (1, 2))


def turned_back(tensor: Tensor, turn: int) -> Tensor:
    return turned(tensor, turn if turn >= 4 else -turn)


@dataclass(frozen=True)
class Shift:
    """The same ground in a tile that lies further down and to the right."""

    cells: tuple[int, int]

    @classmethod
    def drawn(cls, random: Generator) -> "Shift":
        return cls((int(random.integers(CELLS)), int(random.integers(CELLS))))

    def __call__(self, tensor: Tensor) -> Tensor:
        strangers = len(tensor) // _STRANGERS
        for axis, cells in enumerate(self.cells, 1):
            beyond = torch.cat([tensor[:strangers].roll(axis, 0), tensor[strangers:]]).flip(axis)
            side = tensor.shape[axis]
            tensor = torch.cat([tensor, beyond], axis).narrow(axis, cells * side // CELLS, side)
        return tensor


def exposed(tiles: Tensor) -> Tensor:
    """uint8 tiles, each with a slightly different exposure, colour and noise."""

    def factor(spread: float, bands: int = 1) -> Tensor:
        return torch.randn(len(tiles), 1, 1, bands, device=tiles.device).mul(spread).exp()

    picture = tiles / 255
    picture = torch.lerp(picture.mean(3, keepdim=True), picture, factor(0.15))
    picture = (picture * (factor(0.1) * factor(0.02, 3))).clamp(0, 1) ** factor(0.1)
    picture += torch.randn_like(picture) * (0.002 * factor(1.0)).clamp_max(0.02)
    return picture.mul(255).round().clamp(0, 255).to(torch.uint8)
