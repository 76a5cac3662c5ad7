"""Fitting the few figures that turn a trained model's outputs into masks, on validation labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from geocap.model.binarize import noun_weights, region_nouns
from geocap.model.config import Calibration
from geocap.model.weights import Weights
from geocap.training.cache import Views, stack
from geocap.training.captioner import Captioner
from geocap.training.grounder import Grounder
from geocap.training.noun_targets import class_nouns
from geocap.training.overlap import Overlap

_TEMPERATURES = torch.arange(0.5, 3, 0.05)
_CELL_STEP = 13  # one cell in so many is enough to fit one number
_THRESHOLDS = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4)  # in units of uniform attention


def calibrate(
    weights: Weights, grounder: Grounder, captioner: Captioner | None, validation: Sequence[Views]
) -> Calibration:
    config = weights.decoder_config
    regions = weights.encoder_config.grid**2 if config.attention == "grid" else config.regions
    labelled = [views for views in validation if any(e.labels for e in views.dataset.examples)]
    if not labelled:
        return replace(weights.calibration, decoder_threshold=1 / regions)

    temperature = _temperature(weights, grounder, labelled)
    calibration = replace(weights.calibration, temperature=temperature)
    if captioner is None:
        return calibration
    threshold, precision = _threshold(weights, captioner, labelled[0], regions)
    return replace(calibration, decoder_threshold=threshold, decoder_precision=precision)


def _temperature(weights: Weights, grounder: Grounder, labelled: Sequence[Views]) -> float:
    """The one at which the top class's mean score equals its accuracy."""
    gap = torch.zeros(len(_TEMPERATURES))
    for views in labelled:
        members = class_nouns(views.dataset, weights.lexicon)
        in_class = torch.zeros(len(weights.lexicon.nouns) + 1, len(members))
        for label, nouns in enumerate(members):
            in_class[nouns, label] = 1
        classes = torch.from_numpy(np.append(views.dataset.class_of_value(), [-1, -1]))
        records = [views[index] for index in range(len(views))]
        for start, logits in grounder.logits(records):
            values = stack(records[start : start + len(logits)], "values").long()
            truth = classes[values.flatten()[::_CELL_STEP]]
            sample = logits.cpu().flatten(0, 1)[::_CELL_STEP][truth >= 0]
            score, best = ((sample / _TEMPERATURES[:, None, None]).softmax(2) @ in_class).max(2)
            gap += score.sum(1) - (best == truth[truth >= 0]).sum(1)
    return round(float(_TEMPERATURES[gap.abs().argmin()]), 2)


def _threshold(
    weights: Weights, captioner: Captioner, views: Views, regions: int
) -> tuple[float, float]:
    """The threshold on the decoder's attention with the best mIoU, and its precision."""
    nouns, grid = weights.lexicon.nouns, weights.encoder_config.grid
    members = class_nouns(views.dataset, weights.lexicon)
    classes = np.append(views.dataset.class_of_value(), [-1, -1])
    overlaps = {factor / regions: Overlap(members, len(nouns)) for factor in _THRESHOLDS}
    records = [views[index] for index in range(len(views))]
    for record, caption in zip(records, captioner.write(records), strict=True):
        cells = record["coarse"]
        if weights.decoder_config.attention == "grid":
            place = np.arange(len(cells)) * grid // len(cells)
            cells = place[:, None] * grid + place
        attention = noun_weights(caption, nouns)
        for threshold, overlap in overlaps.items():
            overlap.add(classes[record["values"]], region_nouns(attention, threshold)[cells])
    best = max(overlaps, key=lambda threshold: overlaps[threshold].mean_iou())
    counts = overlaps[best].counts
    return best, round(float(counts.trace() / max(counts[:, :-1].sum(), 1)), 3)
