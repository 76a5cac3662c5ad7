"""Fitting the few figures that turn a trained model's outputs into masks, on validation labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from geocap.model.binarize import noun_weights, region_nouns
from geocap.model.config import Calibration
from geocap.model.lexicon import Lexicon
from geocap.model.nouns import kinship, noun_scores
from geocap.model.regions import grid_cells
from geocap.model.weights import Weights
from geocap.pipeline.labelling import label_tile
from geocap.training.cache import Views, stack
from geocap.training.captioner import Captioner
from geocap.training.grounder import Grounder
from geocap.training.noun_targets import class_nouns
from geocap.training.overlap import Overlap
from geocap.training.views import CELLS, resampled

_TEMPERATURES = torch.arange(0.5, 3, 0.05)
_CELL_STEP = 13  # one cell in so many is enough to fit one number
_MAX_PLANES = 10_000  # of logits kept, over one kind of view of one data set
_GAINS = (2, 2, 2, 2, 1.5, 1.5, 1, 1)  # of each step towards the true areas
_MAX_BIAS = 0.7  # so that an odd validation set cannot overrule training
# A bias of 1 must be worth this much of a class's area. Without it, the last few percent of water
# are bought with a bias that floods the shadows of unfamiliar scenes.
_SHRINKAGE = 0.12
_HANDICAP = 1.0
_HEAD_STARTS = (2.0, 1.5, 1.0, 0.5)
_MAX_UNMAPPED = 0.005  # the share of labelled ground that the head start may cost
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
    plain = [s for s, views in zip(samples, labelled, strict=True) if views.kind == "plain"]
    bias = _bias(samples, weights, _handicaps(weights, _head_start(plain)))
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
    pixels: Tensor  # (views, rows, columns, 3)
    logits: Tensor  # (views, cells, cells, planes)
    truth: Tensor  # (views, cells, cells): classes, or -1
    in_class: Tensor  # (planes, classes)

    def areas(self, lexicon: Lexicon, kin: Tensor, bias: Tensor, temperature: float) -> Tensor:
        """(2, planes): the true and the mapped cells of each plane's class.

        Ground left unmapped is not counted, or a bias would grow until it took snow for sand.
        """
        classes = self.in_class.shape[1]
        true, mapped = torch.zeros(classes), torch.zeros(len(bias))
        for pixels, logits, truth in zip(self.pixels, self.logits, self.truth, strict=True):
            scores = noun_scores((logits + bias) / temperature, kin).permute(2, 0, 1)
            labels = label_tile(lexicon, scores.numpy(), pixels.numpy())
            winners = torch.from_numpy(resampled(labels, CELLS))
            counted = (truth >= 0) & (winners < len(lexicon.nouns))
            true += truth[counted].bincount(minlength=classes)
            mapped += winners[counted].bincount(minlength=len(bias))
        return torch.stack([true, mapped @ self.in_class]) @ self.in_class.T


def _sample(weights: Weights, grounder: Grounder, views: Views) -> _Sample:
    members = class_nouns(views.dataset, weights.lexicon)
    in_class = torch.zeros(len(weights.lexicon.nouns) + 1, len(members))
    for label, nouns in enumerate(members):
        in_class[nouns, label] = 1
    classes = torch.from_numpy(views.dataset.class_of_value())
    records = views.records[:: len(views.records) * len(in_class) // _MAX_PLANES + 1]
    truth = classes[stack(records, "values").long()]
    logits = torch.cat([part.cpu() for _, part in grounder.logits(records)])
    return _Sample(stack(records, "pixels"), logits.unflatten(1, (CELLS, CELLS)), truth, in_class)


def _head_start(samples: Sequence[_Sample]) -> float:
    """For "none", which has seen mostly synthetic snow and cloud, and is shy of the real thing.

    A briefly trained head is sure of little, so it can afford less.
    """
    leads = [(s.logits[..., :-1].amax(-1) - s.logits[..., -1])[s.truth >= 0] for s in samples]
    lead = torch.cat(leads)
    return next((h for h in _HEAD_STARTS if (lead < h).sum() <= _MAX_UNMAPPED * len(lead)), 0.0)


def _handicaps(weights: Weights, head_start: float) -> Tensor:
    """Against a runway or a sports field, which data sets favour far more than the world does."""
    lexicon = weights.lexicon
    exact = {noun for family in weights.calibration.families for noun in family[1:]}
    rare = exact - {*lexicon.often_unnamed, *lexicon.small}
    return torch.tensor([*(-_HANDICAP * (noun in rare) for noun in lexicon.nouns), head_start])


def _bias(samples: Sequence[_Sample], weights: Weights, handicaps: Tensor) -> Tensor:
    """What to add to each noun's logit for its mapped area to match the labels'.

    Users report areas. The losses do not keep them true, since they favour rare classes and the
    nouns that captions often name; nor does the vote, which favours common ones.
    """
    bias = handicaps
    kin = kinship(weights.lexicon.nouns, weights.calibration.families)
    temperature = _temperature(samples, bias)
    for gain in _GAINS:
        areas = [sample.areas(weights.lexicon, kin, bias, temperature) for sample in samples]
        true, mapped = torch.stack(areas).sum(0)
        shortfall = ((true + 1) / (mapped + 1)).log() * (true > 0)
        step = gain * (shortfall - _SHRINKAGE * (bias - handicaps))
        bias = (bias + step).clamp(handicaps - _MAX_BIAS, handicaps + _MAX_BIAS)
    return bias


def _temperature(samples: Sequence[_Sample], bias: Tensor) -> float:
    """The one at which the top class's mean score equals its accuracy."""
    gap = torch.zeros(len(_TEMPERATURES))
    for sample in samples:
        known = (sample.truth >= 0).nonzero()[::_CELL_STEP].unbind(1)
        logits, truth = sample.logits[known], sample.truth[known]
        for index, temperature in enumerate(_TEMPERATURES):
            score, best = (((logits + bias) / temperature).softmax(-1) @ sample.in_class).max(-1)
            gap[index] += score.sum() - (best == truth).sum()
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
