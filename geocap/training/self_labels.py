"""Self-training: a first noun head labels the images that have no labels.

The labels are for whole tiles, where a pond has its banks around it. Close-ups cut from them then
teach what no caption can: the open water alone, in any colour, and under cloud.
"""

import hashlib
from dataclasses import replace

import torch
from PIL import Image
from torch.nn import functional

from geocap.model.cache import cache_dir, caching
from geocap.model.config import SIZE_PX
from geocap.model.nouns import kinship
from geocap.model.weights import Weights
from geocap.training.cache import Views, stack
from geocap.training.dataset import Dataset
from geocap.training.grounder import Grounder
from geocap.training.noun_loss import region_means
from geocap.training.noun_targets import NO_LABEL, labelled_by_plane
from geocap.training.views import CELLS, VIEWS_VERSION

_SURE = 0.55  # a place whose best family of nouns has less is left unlabelled


def self_label(views: Views, weights: Weights, grounder: Grounder) -> Dataset:
    """The unlabelled images of some plain views, now model-labelled."""
    nouns, examples = weights.lexicon.nouns, views.dataset.examples
    kin = kinship(nouns, weights.calibration.families)
    head = b"".join(t.cpu().numpy().tobytes() for t in weights.head.state_dict().values())
    recipe = VIEWS_VERSION, examples, weights.calibration.families
    digest = hashlib.sha256(repr(recipe).encode() + head)
    folder = cache_dir() / "labels" / digest.hexdigest()[:24]
    paths = {i: folder / f"{i}.png" for i, example in enumerate(examples) if not example.labels}
    records = [views.records[index] for index, path in paths.items() if not path.exists()]
    for start, logits in grounder.logits(records):
        batch = records[start : start + len(logits)]
        chance = logits.cpu().softmax(2)
        chance = (chance + region_means(chance, stack(batch, "fine").flatten(1).long())) / 2
        planes = chance.unflatten(1, (CELLS, CELLS)).permute(0, 3, 1, 2)
        chance = functional.interpolate(planes, SIZE_PX // 2, mode="bilinear").permute(0, 2, 3, 1)
        family = chance @ kin
        best = (family + chance * 1e-3).argmax(3)  # the best noun of the best family
        best[family.amax(3) < _SURE] = NO_LABEL
        for record, labels in zip(batch, best.to(torch.uint8).numpy(), strict=True):
            with caching(paths[record["example"]]) as unfinished:
                Image.fromarray(labels).save(unfinished)
    labelled = (replace(examples[index], labels=path) for index, path in paths.items())
    return labelled_by_plane(views.dataset.name, labelled, weights.lexicon)
