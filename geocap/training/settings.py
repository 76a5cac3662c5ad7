"""How a model is trained, and the presets: geocap's own, and those of the two papers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from geocap.errors import SettingsError
from geocap.model.config import DecoderConfig, EncoderConfig


@dataclass(frozen=True)
class Recipe:
    encoder: EncoderConfig = field(default_factory=EncoderConfig)
    decoder: DecoderConfig = field(default_factory=DecoderConfig)
    seed: int = 0

    # Captions
    epochs: int = 8
    batch_captions: int = 64
    # So many of an image's captions share one view of it, and so one pass through the encoder.
    captions_together: int = 1
    decoder_rate: float = 1.5e-3
    encoder_rate: float = 1e-4  # of the fine-tuned layers, if there are any
    anneal: bool = True  # the papers keep their rates constant
    dropout: float = 0.25
    beta: float = 0.0  # weight of the doubly stochastic term, eq. 10
    gamma: float = 0.0  # weight of the attention variance term, eq. 11
    min_word_count: int = 5  # a rarer word is never written, unless it means a noun
    critical_epochs: int = 0  # of self-critical training on CIDEr-D, after the others

    # Nouns
    noun_epochs: int = 7
    self_epochs: int = 18  # after those, with close-ups of model-labelled images as well
    noun_rate: float = 4e-3
    labels: bool = True  # use pixel labels where a data set has them

    # Cached views, beside each image's plain one
    varied_views: int = 2  # of each image of a small data set
    collages: int = 3  # of each labelled image
    crops: int = 2  # of each image with points


_RESNET_STAGES = ("layer2", "layer3", "layer4")  # the first paper's "blocks 2-4"

_STRUCTURED = Recipe(
    encoder=EncoderConfig("resnet50.a1_in1k", layers=(4,), normalise=False, tuned=_RESNET_STAGES),
    decoder=DecoderConfig(
        region_px=224,
        size_weight=1.0,
        pooling="sum",
        projection=0,
        embedding=512,
        hidden=512,
        polish=False,
    ),
    epochs=100,
    captions_together=5,
    decoder_rate=4e-4,
    anneal=False,
    dropout=0.5,
    beta=1.0,
    gamma=1.0,
    min_word_count=1,
    varied_views=0,
    collages=0,
    crops=0,
    self_epochs=0,
)

PRESETS = {
    "default": Recipe(),
    "structured": _STRUCTURED,
    "soft": replace(
        _STRUCTURED,
        encoder=replace(_STRUCTURED.encoder, name="resnet101.a1_in1k"),
        decoder=replace(_STRUCTURED.decoder, attention="grid", beam=4),
        gamma=0.0,
    ),
}

# Going on from a trained model takes few, small steps.
_FROM_TRAINED = Recipe(decoder_rate=3e-4, noun_epochs=8, self_epochs=0, noun_rate=5e-4)


def adjusted(preset: str, given: Mapping[str, Any], *, from_trained: bool = False) -> Recipe:
    """A preset with the command line's options laid over it. None leaves a value as it is."""
    given = {name: value for name, value in given.items() if value is not None}
    shape = {name: given.pop(name) for name in ("attention", "regions", "beam") if name in given}
    name, frozen = given.pop("encoder", None), given.pop("frozen", False)
    if from_trained and (shape or name or preset != "default"):
        raise SettingsError(
            "--init keeps its model's shape. Leave out --preset, --encoder, --attention, "
            "--regions and --beam."
        )
    recipe = _FROM_TRAINED if from_trained else PRESETS[preset]
    encoder = recipe.encoder
    if name and name != encoder.name:
        encoder = replace(encoder, name=name, layers=(-1,))
    if frozen:
        encoder = replace(encoder, tuned=())
    return replace(recipe, encoder=encoder, decoder=replace(recipe.decoder, **shape), **given)
