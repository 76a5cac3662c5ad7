"""The encoder: a timm backbone that turns tiles into a grid of features."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional

from geocap.errors import ModelError
from geocap.model.backbone import file_digest, hub_weights
from geocap.model.config import SIZE_PX, EncoderConfig


class Encoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(
        self, config: EncoderConfig, weights: Path | None, tuned: Mapping[str, Tensor] | None = None
    ) -> None:
        """Load the backbone from `weights`, or else the hub, and lay `tuned` over it."""
        super().__init__()
        self.backbone, sha256 = _load_backbone(config, weights)
        self.backbone.load_state_dict(tuned or {}, strict=False)
        for name in ("mean", "std"):
            values = 255 * torch.tensor(self.backbone.pretrained_cfg[name]).view(3, 1, 1)
            self.register_buffer(name, values, persistent=False)
        self.config = config
        self.eval().requires_grad_(False)
        _, grid, _, channels = self(torch.zeros(1, SIZE_PX, SIZE_PX, 3, dtype=torch.uint8)).shape
        self.config = replace(config, channels=channels, grid=grid, sha256=sha256)

    def forward(self, tiles: Tensor) -> Tensor:
        """uint8 (tiles, rows, columns, 3) to F, (tiles, grid, grid, channels)."""
        images = (tiles.permute(0, 3, 1, 2).float() - self.mean) / self.std
        layers = self.backbone.forward_intermediates(
            images, indices=list(self.config.layers), stop_early=True, intermediates_only=True
        )
        grids = [layer.permute(0, 2, 3, 1) for layer in layers]
        if self.config.normalise:
            grids = [functional.layer_norm(grid, [int(grid.shape[-1])]) for grid in grids]
        return torch.cat(grids, -1)

    def tuned_state(self) -> dict[str, Tensor]:
        state = self.backbone.state_dict()
        return {key: state[key] for key in state if key.split(".")[0] in self.config.tuned}


def _load_backbone(config: EncoderConfig, weights: Path | None) -> tuple[Any, str]:
    import timm  # seconds that a run from the compiled encoder never pays

    # A prefix such as "hf-hub:" would let a model file choose where to load from, and how.
    if ":" in config.name or not timm.is_model(config.name):
        raise ModelError(f"timm has no backbone named {config.name!r}. Try resnet50.a1_in1k.")
    try:
        described: Any = timm.get_pretrained_cfg(config.name, allow_unregistered=False)
    except RuntimeError as error:
        raise ModelError(f"timm has no weights named {config.name!r}.") from error
    weights = weights or hub_weights(f"{described.architecture}.{described.tag}")
    sha256 = file_digest(weights)
    if config.sha256 not in ("", sha256):
        raise ModelError(
            f"{weights} is not the backbone that this model was trained on. "
            f"Use the model.safetensors of timm/{config.name}."
        )
    size: dict[str, Any] = {"img_size": SIZE_PX} if described.fixed_input_size else {}
    overlay = {"file": str(weights), "custom_load": False}
    try:
        with torch.random.fork_rng([]):
            backbone = timm.create_model(
                config.name, pretrained=True, pretrained_cfg_overlay=overlay, **size
            )
    except (RuntimeError, SafetensorError) as error:
        raise ModelError(f"{weights} does not hold the weights of {config.name}.") from error
    return backbone, sha256
