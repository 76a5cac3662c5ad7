"""The model file: one safetensors file whose metadata says all that is needed to use it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from geocap.errors import ModelError
from geocap.model.config import Calibration, DecoderConfig, EncoderConfig
from geocap.model.decoder import Decoder
from geocap.model.lexicon import Lexicon
from geocap.model.nouns import NounHead

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Weights:
    """All of a model but its backbone."""

    encoder_config: EncoderConfig
    decoder_config: DecoderConfig
    calibration: Calibration
    lexicon: Lexicon
    vocabulary: tuple[str, ...]
    decoder: Decoder
    head: NounHead
    tuned: dict[str, Tensor] = field(default_factory=dict)  # the fine-tuned part of the backbone
    provenance: Mapping[str, Any] = field(default_factory=dict)  # data and settings of training

    def to_bytes(self) -> bytes:
        parts = {
            "decoder": self.decoder.state_dict(),
            "head": self.head.state_dict(),
            "backbone": self.tuned,
        }
        tensors = {
            # Matrices are nearly all of the file, and lose nothing that matters in half precision.
            f"{part}.{name}": (tensor.half() if tensor.dim() > 1 else tensor).cpu().contiguous()
            for part, state in parts.items()
            for name, tensor in state.items()
        }
        description = {
            "format_version": FORMAT_VERSION,
            "encoder": asdict(self.encoder_config),
            "decoder": asdict(self.decoder_config),
            "calibration": asdict(self.calibration),
            "lexicon": self.lexicon.to_table(),
            "vocabulary": self.vocabulary,
            "provenance": self.provenance,
        }
        return save(tensors, {"geocap": json.dumps(description)})


def read_weights(path: Path) -> Weights:
    if not path.is_file():
        raise ModelError(f"There is no model file {path}.")
    try:
        with safe_open(path, "pt") as file:
            description = json.loads(file.metadata()["geocap"])
            if description["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{path} was made by a later geocap. Upgrade geocap to use it.")
            names = file.keys()
            return _assemble(description, {name: file.get_tensor(name) for name in names})
    except (SafetensorError, OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(
            f"{path} is damaged, or is not a geocap model. "
            "Give --model a .safetensors file written by `geocap train`."
        ) from error


def _assemble(description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Weights:
    def part(prefix: str) -> dict[str, Tensor]:
        return {
            name.removeprefix(prefix): tensor.float() if tensor.is_floating_point() else tensor
            for name, tensor in tensors.items()
            if name.startswith(prefix)
        }

    encoder = EncoderConfig(**_with_tuples(description["encoder"]))
    config = DecoderConfig(**description["decoder"])
    calibration = Calibration(**_with_tuples(description["calibration"]))
    lexicon = Lexicon.from_table(description["lexicon"])
    vocabulary = tuple(description["vocabulary"])
    with torch.device("meta"):  # no memory is spent on sizes that the tensors do not bear out
        decoder = Decoder(config, encoder.channels, len(vocabulary))
        head = NounHead(encoder.channels, len(lexicon.nouns))
    decoder.load_state_dict(part("decoder."), assign=True)
    head.load_state_dict(part("head."), assign=True)
    return Weights(
        encoder, config, calibration, lexicon, vocabulary, decoder.eval(), head.eval(),
        part("backbone."), description["provenance"],
    )  # fmt: skip


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
