"""Self-training: a first noun head, corrected by the captions, labels the images that have none.

The labels are for whole tiles, where a pond has its banks around it. Close-ups cut from them then
teach what no caption can: the open water alone, in any colour, and under cloud.
"""

import hashlib
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from geocap.model.cache import cache_dir, caching
from geocap.model.config import SIZE_PX
from geocap.model.lexicon import Lexicon
from geocap.model.weights import Weights
from geocap.training.cache import Views, stack
from geocap.training.dataset import Dataset, Example, LabelClass
from geocap.training.grounder import Grounder
from geocap.training.noun_loss import region_means
from geocap.training.noun_targets import Supervision, Targets

_SURE = 0.6  # a place whose best class has less is left unlabelled
_UNLABELLED = 255


def self_label(views: Views, weights: Weights, grounder: Grounder) -> Dataset:
    """Those images of some plain views that suit it, now model-labelled."""
    nouns, families = weights.lexicon.nouns, weights.calibration.families
    alone = [[noun] for noun in nouns if not any(noun in family for family in families)]
    groups = [*families, *alone]
    classes = tuple(LabelClass(group[0], (n,), tuple(group)) for n, group in enumerate(groups))
    in_class = torch.tensor([[noun in group for group in groups] for noun in [*nouns, ""]]).float()
    # Whatever is grey and built passes for paving in a tile captioned as a road or a parking lot.
    paved = torch.tensor(["pavement" in group for group in groups])

    examples = views.dataset.examples
    head = b"".join(t.cpu().numpy().tobytes() for t in weights.head.state_dict().values())
    digest = hashlib.sha256(repr((examples, classes)).encode() + head)
    folder = cache_dir() / "labels" / digest.hexdigest()[:24]
    paths = {
        i: folder / f"{i}.png"
        for i, example in enumerate(examples)
        if _suits(example, weights.lexicon)
    }
    records = [views.records[index] for index, path in paths.items() if not path.exists()]
    supervision = Supervision(views.dataset, weights.lexicon, [])
    for start, logits in grounder.logits(records):
        batch = records[start : start + len(logits)]
        said = Targets.join([supervision.targets(record, "plain") for record in batch])
        chance = logits.cpu().softmax(2)
        chance = chance + region_means(chance, stack(batch, "fine").flatten(1).long())
        chance = chance * said.prior[:, None]
        cells = functional.normalize(chance, 1, 2) @ in_class
        planes = cells.unflatten(1, batch[0]["fine"].shape).permute(0, 3, 1, 2)
        score, best = functional.interpolate(planes, SIZE_PX // 2, mode="bilinear").max(1)
        best[(score < _SURE) | paved[best]] = _UNLABELLED
        for record, labels in zip(batch, best, strict=True):
            with caching(paths[record["example"]]) as unfinished:
                Image.fromarray(labels.numpy().astype(np.uint8)).save(unfinished)
    labelled = tuple(replace(examples[index], labels=path) for index, path in paths.items())
    return Dataset(views.dataset.name, labelled, classes)


def _suits(example: Example, lexicon: Lexicon) -> bool:
    """Built-up tiles are left out: a first head paints their whole blocks as building."""
    named = {noun for caption in set(example.captions) for noun in lexicon.nouns_in(caption)}
    return not example.labels and bool(named) and "building" not in named
