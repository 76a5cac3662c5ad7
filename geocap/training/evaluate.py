"""`geocap evaluate`: a model's scores on a data set, through the same code as `run`."""

from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from geocap.errors import DatasetError
from geocap.imagery.grid import TileGrid
from geocap.imagery.scale import ONE_TILE
from geocap.model.model import Model, fit_to_tile
from geocap.pipeline.labelling import LabelledImage, label_image
from geocap.pipeline.progress import Reporter
from geocap.pipeline.settings import RunSettings
from geocap.pipeline.workers import start_workers
from geocap.training.caption_scores import caption_scores
from geocap.training.dataset import Dataset, Example
from geocap.training.mask_scores import Mapped, MaskScores


def evaluate(
    dataset: Dataset, split: str | None, settings: RunSettings, reporter: Reporter
) -> dict[str, Any]:
    """By default a captioned set is scored on its test split, and any other set whole."""
    split = split or ("test" if any(example.captions for example in dataset.examples) else "all")
    examples = dataset.split(split).examples
    if not examples:
        raise DatasetError(f"{dataset.name} has no {split} images. Choose another --split.")
    model = settings.load_model()
    masks = MaskScores(dataset, model.lexicon) if any(e.labels for e in examples) else None
    if dataset.classes and not masks:
        reporter.note(f"Masks are not scored: no {split} image has labels. Try --split val.")

    captions, references = [], []
    with start_workers(model, settings) as workers:
        results = workers.map(partial(_label, settings), examples)
        for done, (example, result) in enumerate(zip(examples, results, strict=True), 1):
            if example.captions:
                best = max(result.captions, key=lambda caption: caption.score, default=None)
                captions.append(best.text if best else "")
                references.append(example.captions)
            if masks and example.labels:
                masks.add(_at_label_size(dataset, example, result, model))
            reporter.progress("images", done, len(examples))

    report = {"dataset": dataset.name, "split": split, "images": len(examples)}
    if captions:
        report["captions"] = caption_scores(captions, references, reporter)
        names = [example.image.name for example in examples if example.captions]
        report["sentences"] = list(zip(names, captions, strict=True))
    if masks:
        report["masks"] = masks.report()
    return report | {"model_sha256": model.digest}


def _label(settings: RunSettings, model: Model, example: Example) -> LabelledImage:
    """An image is one tile, as in training, unless it is a larger one with no caption."""
    image = example.read_image()
    if not settings.tile_size:
        if example.captions or max(image.shape) <= ONE_TILE[1] * model.size_px:
            image = fit_to_tile(image)
        settings = replace(settings, tile_size=f"{model.size_px}px")
    return label_image(image, model, settings)


def _at_label_size(
    dataset: Dataset, example: Example, result: LabelledImage, model: Model
) -> Mapped:
    truth = dataset.class_of_value()[example.read_labels()]
    labels, scores = (
        cv2.resize(array, truth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        for array in (result.labels, result.scores)
    )
    nouns = labels.astype(np.intp) - 1
    nouns[(nouns < 0) | (nouns >= len(model.nouns))] = len(model.nouns)

    height, width = result.labels.shape
    grid = TileGrid(width, height, model.size_px)
    cores = [tile.core for tile in grid.tiles_in(grid.box)]
    down, across = truth.shape[0] / height, truth.shape[1] / width
    tiles = []
    for caption in result.captions:
        left, top, right, bottom = np.rint(np.multiply(cores[caption.tile], [across, down] * 2))
        tiles.append((np.s_[int(top) : int(bottom), int(left) : int(right)], caption.nouns))
    return Mapped(truth, nouns, np.asarray(scores, np.float32), tiles, example.captions)
