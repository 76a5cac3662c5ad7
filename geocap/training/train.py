"""`geocap train`: from data sets to a model file."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import torch

from geocap.errors import DatasetError, SettingsError
from geocap.model.backbone import chosen_weights, file_digest
from geocap.model.encoder import Encoder
from geocap.model.lexicon import Lexicon
from geocap.model.runtime import choose_device, encoder_key, prepare_encoder
from geocap.model.weights import Weights, read_weights
from geocap.output.publish import claim
from geocap.pipeline.progress import Reporter
from geocap.pipeline.resume import SavedWork, fingerprint
from geocap.training.cache import FeatureCache, Plan, Views
from geocap.training.calibrate import calibrate
from geocap.training.captioner import Captioner
from geocap.training.dataset import Dataset, load_datasets
from geocap.training.grounder import Grounder
from geocap.training.loop import Epoch, Stage, fit
from geocap.training.points import load_points
from geocap.training.self_labels import self_label
from geocap.training.settings import Recipe
from geocap.training.start import grown_weights, new_weights
from geocap.training.views import WHOLE_KINDS

_SMALL_DATASET = 4000  # images; a larger one is varied enough as it is


@dataclass(frozen=True, kw_only=True)
class Training:
    datasets: Sequence[Path]
    out: Path
    recipe: Recipe
    images: Path | None = None
    lexicon: Path | None = None
    points: Path | None = None
    init: Path | None = None
    backbone: str | None = None
    device: str = "auto"
    jobs: int | None = None
    overwrite: bool = False


class _Data(NamedTuple):
    datasets: Sequence[Dataset]
    points: Sequence[Dataset]


def train(job: Training, reporter: Reporter) -> None:
    if job.out.suffix != ".safetensors":
        raise SettingsError("A model's name ends in .safetensors.")
    torch.set_num_threads(job.jobs or torch.get_num_threads())
    cv2.setNumThreads(1)
    inputs = [*job.datasets, *filter(None, (job.init, job.lexicon, job.points))]
    with (
        claim(job.out, overwrite=job.overwrite, inputs=inputs) as output,
        claim(job.out.with_suffix(".curves.csv"), overwrite=job.overwrite, inputs=inputs) as curves,
    ):
        datasets = load_datasets(job.datasets, job.images)
        datasets = [d if job.recipe.labels else d.without_labels() for d in datasets]
        trained = read_weights(job.init) if job.init else None
        weights = _starting_weights(job, datasets, trained)
        points = [load_points(job.points, datasets, weights.lexicon)] if job.points else []
        start = job.init and file_digest(job.init)
        files = [(dataset, dataset.stamps()) for dataset in [*datasets, *points]]
        key = fingerprint(job.recipe, start, weights.lexicon.to_table(), files, job.device)
        history: list[Epoch] = []
        with SavedWork(output.work_dir, key) as saved:
            if saved.resumed:
                reporter.note("Going on from the last checkpoint.")

            def fit_stage(stage: Stage) -> None:
                history.extend(fit(stage, job.recipe.seed, saved, reporter))

            known = len(trained.lexicon.nouns) if trained else 0
            weights = _fit_all(job, _Data(datasets, points), weights, known, fit_stage, reporter)

        provenance = {
            "datasets": {d.name: len(d.split("train").examples) for d in [*datasets, *points]},
            "recipe": asdict(job.recipe),
            "init": start,
        }
        output.staged.write_bytes(replace(weights, provenance=provenance).to_bytes())
        with curves.staged.open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, [field.name for field in fields(Epoch)])
            table.writeheader()
            table.writerows(map(asdict, history))
        output.publish()
        curves.publish()
    reporter.note(f"Wrote {job.out}, and its curves to {curves.path.name}.")


def _starting_weights(
    job: Training, datasets: Sequence[Dataset], trained: Weights | None
) -> Weights:
    lexicon = Lexicon.read(job.lexicon) if job.lexicon else None
    if trained:
        lexicon = trained.lexicon.extended(lexicon) if lexicon else trained.lexicon
    if not lexicon:
        lexicon = Lexicon.read()
        lexicon = lexicon if job.recipe.decoder.polish else replace(lexicon, spelling={})
    for split in ("train", "val"):
        examples = [example for dataset in datasets for example in dataset.split(split).examples]
        if not any(example.captions or trained for example in examples):
            raise DatasetError(
                f"There are no captioned {split} images. Give at least three images with captions, "
                "or train on labels alone from a model with --init."
            )
    taught = [dataset.split("train") for dataset in datasets]
    if trained:
        return grown_weights(trained, taught, job.recipe, lexicon)
    encoder = Encoder(job.recipe.encoder, chosen_weights(job.backbone))
    return new_weights(taught, job.recipe, encoder.config, lexicon)


def _fit_all(
    job: Training,
    data: _Data,
    weights: Weights,
    known_nouns: int,
    fit: Callable[[Stage], object],
    reporter: Reporter,
) -> Weights:
    recipe, device, backbone = job.recipe, choose_device(job.device), chosen_weights(job.backbone)
    weights.decoder.to(device)
    weights.head.to(device)
    cache = _cache(job, weights)
    taught, held = _views(recipe, data, cache, reporter)

    captioner = None
    if any(example.captions for views in held for example in views.dataset.examples):
        encoder = None
        if recipe.encoder.tuned and not job.init:
            encoder = Encoder(weights.encoder_config, backbone).to(device)
        captioner = Captioner(weights, recipe, _whole(taught), _whole(held), encoder)
        fit(captioner.teacher_forcing())
        if recipe.critical_epochs:
            fit(captioner.self_critical())
        if encoder:
            tuned = {name: tensor.cpu() for name, tensor in encoder.tuned_state().items()}
            weights = replace(weights, tuned=tuned)
            cache = _cache(job, weights)
            taught, held = _views(recipe, data, cache, reporter)

    grounder = Grounder(weights, recipe, taught, held, known_nouns=known_nouns)
    fit(grounder.stage("nouns", recipe.noun_epochs))
    # This needs images to label, and real labels too: without, whole blocks pass for building.
    has_labels = {bool(example.labels) for views in taught for example in views.dataset.examples}
    if recipe.self_epochs and has_labels == {True, False}:
        labelled = [self_label(v, weights, grounder) for v in taught if v.kind == "plain"]
        taught += cache.all_views([(dataset, "close-up", 0) for dataset in labelled], reporter)
        grounder = Grounder(weights, recipe, taught, held, known_nouns=known_nouns)
        fit(replace(grounder.stage("self-training", recipe.self_epochs), from_trained=True))
    # Points are too few to measure areas by.
    pointed = [dataset.split("val") for dataset in data.points]
    held = [views for views in held if views.dataset not in pointed]
    return replace(weights, calibration=calibrate(weights, grounder, captioner, held))


def _whole(views: Sequence[Views]) -> list[Views]:
    """Those that their image's captions still describe."""
    return [item for item in views if item.kind in WHOLE_KINDS]


def _cache(job: Training, weights: Weights) -> FeatureCache:
    device, config = choose_device(job.device), weights.encoder_config
    encode = prepare_encoder(config, chosen_weights(job.backbone), weights.tuned, device)
    key = encoder_key(config, weights.tuned) + device.type
    return FeatureCache(encode, key, config, weights.decoder_config, torch.get_num_threads())


def _views(
    recipe: Recipe, data: _Data, cache: FeatureCache, reporter: Reporter
) -> tuple[list[Views], list[Views]]:
    """Those for training, and those for validation."""
    plan: Plan = []
    for dataset in data.datasets:
        taught, held = dataset.split("train"), dataset.split("val")
        varied = recipe.varied_views if len(taught.examples) <= _SMALL_DATASET else 0
        plan += [(taught, "plain", 0), (held, "plain", 0)]
        plan += [(taught, "varied", draw) for draw in range(varied)]
        plan += [(taught, "collage", draw) for draw in range(recipe.collages)]
        plan += [(held, "collage", 0)] if recipe.collages else []
    for dataset in data.points:
        taught, held = dataset.split("train"), dataset.split("val")
        plan += [(taught, "plain", 0), (held, "plain", 0)]
        plan += [(taught, "crop", draw) for draw in range(recipe.crops)]
    views = cache.all_views(plan, reporter)
    return (
        [view for view in views if view.dataset.examples[0].split == "train"],
        [view for view in views if view.dataset.examples[0].split == "val"],
    )
