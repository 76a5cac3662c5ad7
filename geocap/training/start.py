"""The weights that training starts from: new ones, or a trained model's with room for more."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from geocap.model.config import Calibration, EncoderConfig
from geocap.model.decoder import MARKERS, Decoder
from geocap.model.lexicon import Lexicon
from geocap.model.nouns import NounHead
from geocap.model.weights import Weights
from geocap.training.captioner import build_vocabulary
from geocap.training.dataset import Dataset
from geocap.training.noun_targets import class_nouns
from geocap.training.settings import Recipe


def new_weights(
    datasets: Sequence[Dataset], recipe: Recipe, encoder: EncoderConfig, lexicon: Lexicon
) -> Weights:
    torch.manual_seed(recipe.seed)
    vocabulary = build_vocabulary(datasets, lexicon, recipe.min_word_count, MARKERS)
    decoder = Decoder(recipe.decoder, encoder.channels, len(vocabulary))
    head = NounHead(encoder.channels, len(lexicon.nouns))
    calibration = _with_families(Calibration(), datasets, lexicon)
    return Weights(encoder, recipe.decoder, calibration, lexicon, vocabulary, decoder, head)


def grown_weights(
    trained: Weights, datasets: Sequence[Dataset], recipe: Recipe, lexicon: Lexicon
) -> Weights:
    """`trained`, with the data sets' words and the lexicon's nouns after its own."""
    torch.manual_seed(recipe.seed)
    vocabulary = build_vocabulary(datasets, lexicon, recipe.min_word_count, trained.vocabulary)
    channels = trained.encoder_config.channels
    decoder = Decoder(trained.decoder_config, channels, len(vocabulary))
    _copy_rows(trained.decoder, decoder)
    head = NounHead(channels, len(lexicon.nouns))
    _copy_rows(trained.head, head)
    old = len(trained.lexicon.nouns)
    for tensor in head.classify.parameters():
        tensor.data[-1] = tensor.data[old]  # "none" stays last
        tensor.data[old:-1] = tensor.data[:old].mean(0)  # a new noun starts as an also-ran
    calibration = _with_families(trained.calibration, datasets, lexicon)
    if bias := calibration.bias:
        added = (0.0,) * (len(lexicon.nouns) - old)
        calibration = replace(calibration, bias=bias[:-1] + added + bias[-1:])
    return replace(
        trained,
        calibration=calibration,
        lexicon=lexicon,
        vocabulary=vocabulary,
        decoder=decoder,
        head=head,
    )


def _with_families(
    calibration: Calibration, datasets: Sequence[Dataset], lexicon: Lexicon
) -> Calibration:
    families = list(calibration.families)
    for members in (members for dataset in datasets for members in class_nouns(dataset, lexicon)):
        family = tuple(lexicon.nouns[noun] for noun in members)
        if len(family) > 1 and not any(set(family) & set(other) for other in families):
            families.append(family)
    return replace(calibration, families=tuple(families))


def _copy_rows(source: nn.Module, target: nn.Module) -> None:
    larger = target.state_dict()
    for name, tensor in source.state_dict().items():
        larger[name][tuple(map(slice, tensor.shape))] = tensor
