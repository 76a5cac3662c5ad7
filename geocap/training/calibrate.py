"""Fitting the few figures that turn a trained model's outputs into masks, on validation labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from geocap.model.binarize import noun_weights, region_nouns
from geocap.model.config import Calibration
from geocap.model.regions import grid_cells
from geocap.model.weights import Weights
from geocap.training.cache import Views, stack
from geocap.training.captioner import Captioner
from geocap.training.grounder import Grounder
from geocap.training.noun_targets import class_nouns
from geocap.training.overlap import Overlap

_TEMPERATURES = torch.arange(0.5, 3, 0.05)
_CELL_STEP = 13  # one cell in so many is enough to fit these few numbers
_MAX_BIAS = 0.7  # so that an odd validation set cannot overrule training
_HANDICAP = 1.0
_THRESHOLDS = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4)  # in units of uniform attention


def calibrate(
    weights: Weights, grounder: Grounder, captioner: Captioner | None, validation: Sequence[Views]
) -> Calibration:
    config = weights.decoder_config
    regions = weights.encoder_config.grid**2 if config.attention == "grid" else config.regions
    labelled = [views for views in validation if views.dataset.labelled]
    if not labelled:
        return replace(weights.calibration, decoder_threshold=1 / regions)

    samples = [_sample(weights, grounder, views) for views in labelled]
    bias = _bias(samples, _handicaps(weights))
    calibration = replace(
        weights.calibration,
        bias=tuple(round(value, 3) for value in bias.tolist()),
        temperature=_temperature(samples, bias),
    )
    if captioner is None:
        return calibration
    threshold, precision = _threshold(weights, captioner, labelled[0], regions)
    return replace(calibration, decoder_threshold=threshold, decoder_precision=precision)


@dataclass(frozen=True)
class _Sample:
    logits: Tensor  # (cells, planes)
    truth: Tensor  # (cells,), classes
    in_class: Tensor  # (planes, classes)

    def best(self, bias: Tensor, temperature: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
        """Each cell's top class's score, and that class."""
        score, best = (((self.logits + bias) / temperature).softmax(-1) @ self.in_class).max(-1)
        return score, best


def _sample(weights: Weights, grounder: Grounder, views: Views) -> _Sample:
    members = class_nouns(views.dataset, weights.lexicon)
    in_class = torch.zeros(len(weights.lexicon.nouns) + 1, len(members))
    for label, nouns in enumerate(members):
        in_class[nouns, label] = 1
    classes = torch.from_numpy(views.dataset.class_of_value())
    records = views.records
    truth = classes[stack(records, "values").long().flatten(1)[:, ::_CELL_STEP]]
    logits = torch.cat([part[:, ::_CELL_STEP].cpu() for _, part in grounder.logits(records)])
    return _Sample(logits[truth >= 0], truth[truth >= 0], in_class)


def _handicaps(weights: Weights) -> Tensor:
    """Against a runway or a sports field, which data sets favour far more than the world does."""
    lexicon = weights.lexicon
    exact = {noun for family in weights.calibration.families for noun in family[1:]}
    rare = exact - {*lexicon.often_unnamed, *lexicon.small}
    return torch.tensor([-_HANDICAP * (noun in rare) for noun in [*lexicon.nouns, ""]])


def _bias(samples: Sequence[_Sample], handicaps: Tensor) -> Tensor:
    """What to add to each noun's logit for its mapped area to match the labels'.

    Users report areas, and the losses do not keep them true: they favour rare classes, and the
    nouns that captions often name.
    """
    bias = handicaps

    def area(sample: _Sample, classes: Tensor) -> Tensor:
        return sample.in_class @ classes.bincount(minlength=sample.in_class.shape[1]).float()

    true = torch.stack([area(sample, sample.truth) for sample in samples]).sum(0)
    for _ in range(20):
        mapped = torch.stack([area(sample, sample.best(bias)[1]) for sample in samples]).sum(0)
        step = ((true + 1) / (mapped + 1)).log() * (true > 0)
        bias = (bias + step).clamp(handicaps - _MAX_BIAS, handicaps + _MAX_BIAS)
    return bias


def _temperature(samples: Sequence[_Sample], bias: Tensor) -> float:
    """The one at which the top class's mean score equals its accuracy."""
    gap = torch.zeros(len(_TEMPERATURES))
    for sample in samples:
        for index, temperature in enumerate(_TEMPERATURES):
            score, best = sample.best(bias, temperature)
            gap[index] += score.sum() - (best == sample.truth).sum()
    return round(float(_TEMPERATURES[gap.abs().argmin()]), 2)


def _threshold(
    weights: Weights, captioner: Captioner, views: Views, regions: int
) -> tuple[float, float]:
    """The threshold on the decoder's attention with the best mIoU, and its precision."""
    nouns, grid = weights.lexicon.nouns, weights.encoder_config.grid
    members = class_nouns(views.dataset, weights.lexicon)
    classes = views.dataset.class_of_value()
    overlaps = {factor / regions: Overlap(members, len(nouns)) for factor in _THRESHOLDS}
    records = views.records
    for record, caption in zip(records, captioner.write(records), strict=True):
        cells = record["coarse"]
        if weights.decoder_config.attention == "grid":
            cells = grid_cells(len(cells), grid)
        attention = noun_weights(caption, nouns)
        for threshold, overlap in overlaps.items():
            overlap.add(classes[record["values"]], region_nouns(attention, threshold)[cells])
    best = max(overlaps, key=lambda threshold: overlaps[threshold].mean_iou())
    counts = overlaps[best].counts
    return best, round(float(counts.trace() / max(counts[:, :-1].sum(), 1)), 3)
