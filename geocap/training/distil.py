"""Distillation: a large teacher labels every image, and a short encoder learns from the labels.

Labels for whole images, where a pond has its banks around it, let close-ups teach what no caption
can: the open water alone, in any colour, and under cloud.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from geocap.errors import DatasetError
from geocap.model.encoder import Encoder
from geocap.model.nouns import NounHead, kinship
from geocap.model.runtime import prepare_encoder
from geocap.model.weights import Weights
from geocap.training.dataset import Dataset
from geocap.training.gists import gists
from geocap.training.loop import Stage
from geocap.training.self_labels import self_label
from geocap.training.settings import Distillation
from geocap.training.stream import Source, Stream
from geocap.training.tuner import Tuner
from geocap.training.views import Kind

# The shares of each kind of view. The teacher's, of images with labels, with points, and of all:
_LABELLED: dict[Kind, float] = {"collage": 0.25, "varied": 0.08, "zoomed": 0.07}
_POINTED: dict[Kind, float] = {"varied": 0.15, "zoomed": 0.2}
_CAPTIONED: dict[Kind, float] = {"varied": 0.25}
# The student's, of a data set that has labels, and of one that has only the teacher's:
_RELABELLED: dict[Kind, float] = {"collage": 0.24, "close-up": 0.06, "varied": 0.06, "zoomed": 0.04}
_MODEL_LABELLED: dict[Kind, float] = {
    "collage": 0.05, "close-up": 0.3, "varied": 0.17, "zoomed": 0.08,
}  # fmt: skip


def distil(
    weights: Weights,
    plan: Distillation,
    datasets: Sequence[Dataset],
    points: Sequence[Dataset],
    backbone: Path | None,
    seed: int,
    fit: Callable[[Stage], object],
) -> Weights:
    """`weights`, with its head trained and its encoder adapted."""
    lexicon, device = weights.lexicon, next(weights.head.parameters()).device
    taught = [dataset.split("train") for dataset in datasets]
    labelled, pointed = _labelled(datasets, "train"), _labelled(points, "train")
    validation = _labelled([*datasets, *points], "val")
    if not (labelled and validation):
        raise DatasetError("--preset distilled needs pixel labels for some train and val images.")

    # The teacher's weights come from the hub, unless it is the model's own backbone.
    source = backbone if plan.teacher.name == weights.encoder_config.name else None
    encoder = Encoder(plan.teacher, source)
    whole = gists(taught, prepare_encoder(encoder.config, source, {}, device), lexicon)
    sources = [
        *_sources(labelled, _LABELLED),
        *_sources(pointed, _POINTED),
        *_sources([d.without_labels() for d in taught if not d.labelled], _CAPTIONED),
    ]
    torch.manual_seed(seed)
    head = NounHead(encoder.config.channels, len(lexicon.nouns)).to(device)
    teacher = Tuner(
        encoder, head, plan.teaching, Stream(sources, lexicon, seed), validation, lexicon
    )
    fit(teacher.stage("teacher"))

    kin = kinship(lexicon.nouns, weights.calibration.families).to(device)
    with tempfile.TemporaryDirectory() as folder:
        sources = []
        for number, (dataset, gist) in enumerate(zip(taught, whole, strict=True)):
            shares = _RELABELLED if dataset.labelled else _MODEL_LABELLED
            done = self_label(dataset, teacher.chance, kin, lexicon, Path(folder, str(number)))
            sources += [
                Source(done, kind, share, gist if kind in ("varied", "zoomed") else None)
                for kind, share in shares.items()
            ]
        del teacher, encoder
        torch.manual_seed(seed)
        student = Tuner(
            Encoder(weights.encoder_config, backbone), weights.head, plan.learning,
            Stream(sources, lexicon, seed + 1), validation, lexicon,
        )  # fmt: skip
        fit(student.stage("student"))
    return replace(weights, tuned=student.adapters.tuned_state())


def _labelled(datasets: Sequence[Dataset], split: str) -> list[Dataset]:
    parts = [dataset.split(split) for dataset in datasets]
    return [
        replace(part, examples=tuple(example for example in part.examples if example.labels))
        for part in parts
        if part.labelled
    ]


def _sources(datasets: Sequence[Dataset], shares: dict[Kind, float]) -> list[Source]:
    return [Source(dataset, kind, share) for dataset in datasets for kind, share in shares.items()]
