"""The shape of a model, and the figures that are fitted once it is trained."""

from dataclasses import dataclass
from typing import Literal

SIZE_PX = 224


@dataclass(frozen=True)
class EncoderConfig:
    name: str = "vit_small_patch14_dinov2.lvd142m"  # in timm
    layers: tuple[int, ...] = (4, 8)  # blocks or stages that are read, from 0; the rest are cut
    normalise: bool = True  # each layer's features, at each place
    tuned: tuple[str, ...] = ()  # submodules that are fine-tuned, and so stored in the model file
    # These three are read off the backbone when training starts.
    channels: int = 0
    grid: int = 0
    sha256: str = ""


@dataclass(frozen=True)
class DecoderConfig:
    attention: Literal["structured", "grid"] = "structured"
    regions: int = 8
    region_px: int = 112  # the tile is shrunk to this size for selective search
    # Of selective search's size term. At the papers' 1, one region tends to take most of the tile.
    size_weight: float = 4.0
    pooling: Literal["mean", "sum"] = "mean"  # "sum" is the first paper's eq. 4
    projection: int = 384  # width of a layer after pooling; 0 for none, as in the papers
    embedding: int = 256
    hidden: int = 384
    beam: int = 5
    max_words: int = 24
    # Train with the default lexicon's spelling, forbid a repeated phrase, and prefer the beam whose
    # nouns are in the tile.
    polish: bool = True

    def __post_init__(self) -> None:
        if not (1 <= self.regions <= 64 and 16 <= self.region_px <= SIZE_PX):
            raise ValueError(f"regions is from 1 to 64, and region_px from 16 to {SIZE_PX}")
        if not 1 <= self.max_words <= 200:
            raise ValueError("max_words is from 1 to 200")


@dataclass(frozen=True)
class Calibration:
    bias: tuple[float, ...] = ()  # added to the nouns' logits, if there is any
    temperature: float = 1.0  # then divides them
    # Nouns that the pixel labels merge. Each family competes as one, so that paved ground is not
    # lost to a building because its score was split between road and parking lot.
    families: tuple[tuple[str, ...], ...] = ()
    decoder_threshold: float = 0.125  # the least attention that gives a region to a noun
    decoder_precision: float = 0.5  # the share of such regions that is right
    resolution_m: tuple[float, float] = (0.25, 1.5)  # ground size of a pixel, over the training set
    preferred_m: float = 0.4
