"""Low-rank changes to a transformer (Hu and others, 2021), which fit in a small model file."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from geocap.errors import SettingsError
from geocap.model.encoder import Encoder


class _Change(nn.Module):
    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        bound = layer.in_features**-0.5
        self.down = nn.Parameter(torch.empty(rank, layer.in_features).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.up @ self.down


class Adapters(nn.ParameterList):
    """Makes an encoder trainable, and holds all of it that is."""

    def __init__(self, encoder: Encoder, rank: int, rounding: float = 0.0) -> None:
        """While training, each layer's input is jittered by `rounding` times a step of int8."""
        backbone = encoder.backbone
        if not hasattr(backbone, "patch_embed"):
            raise SettingsError(f"--preset distilled needs a ViT, not {encoder.config.name}.")
        blocks = backbone.blocks[: max(n % len(backbone.blocks) for n in encoder.config.layers) + 1]
        tuned = dict(backbone.patch_embed.named_parameters("patch_embed"))
        tuned |= {name: p for name, p in blocks.named_parameters("blocks") if p.dim() == 1}
        for name, layer in list(blocks.named_modules(prefix="blocks")):
            if isinstance(layer, nn.Linear):
                parametrize.register_parametrization(
                    layer, "weight", change := _Change(layer, rank)
                )
                tuned |= dict(change.named_parameters(name))
                if rounding:
                    layer.register_forward_pre_hook(self._jittered)
        super().__init__(parameter.requires_grad_() for parameter in tuned.values())
        self._names = list(tuned)
        self._step = rounding / 255

    def _jittered(self, _layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        (tokens,) = inputs
        if not self.training:
            return tokens
        least, most = tokens.detach().flatten(1).aminmax(dim=1)
        noise = torch.empty_like(tokens).uniform_(-self._step / 2, self._step / 2)
        return tokens + noise.mul_((most - least).view(-1, 1, 1))

    def tuned_state(self) -> dict[str, Tensor]:
        """As `Encoder` takes it."""
        return {name: p.detach().cpu() for name, p in zip(self._names, self, strict=True)}
