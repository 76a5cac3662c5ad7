"""What labels and captions say about the nouns of a view."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from geocap.errors import DatasetError
from geocap.model.lexicon import Lexicon
from geocap.training.dataset import Dataset, Example, LabelClass
from geocap.training.views import HIDDEN, WHOLE_KINDS, Kind

NO_LABEL = 255

# A class with several nouns says which one only through its tile's captions. Where they name none
# of them, the class's first noun is a weak guess.
_NAMED_TRUST = 0.6
_GUESS_TRUST = 0.1
# A class is weighed by its share of the pixels to this power.
_BALANCE = -0.2
_RARE = 0.07  # a noun named in fewer images than this gains no more by it
_ABSENT_PRIOR = 0.05


@dataclass(frozen=True)
class Targets:
    """Planes are the nouns and then "none". Cells come before planes, as in channels-last."""

    allowed: Tensor  # (views, cells, planes): the nouns of the cell's class
    preferred: Tensor  # the same, narrowed by captions
    weight: Tensor  # (views, cells); 0 where there is no label
    trust: Tensor  # (views, cells), in `preferred`
    named: Tensor  # (views, planes): surely somewhere in the view
    absent: Tensor  # (views, planes): a caption would have named them, were they there
    prior: Tensor  # (views, planes): how much likelier the captions make each noun

    def to(self, device: torch.device) -> "Targets":
        return Targets(*(tensor.to(device) for tensor in vars(self).values()))

    @staticmethod
    def join(parts: Sequence["Targets"]) -> "Targets":
        return Targets(*map(torch.stack, zip(*(vars(p).values() for p in parts), strict=True)))


def labelled_by_plane(name: str, examples: Iterable[Example], lexicon: Lexicon) -> Dataset:
    """For labels that give each pixel its plane of the scores, or NO_LABEL."""
    classes = tuple(LabelClass(noun, (n,), (noun,)) for n, noun in enumerate(lexicon.nouns))
    return Dataset(name, tuple(examples), classes, hidden_value=len(classes))


def class_nouns(dataset: Dataset, lexicon: Lexicon) -> list[list[int]]:
    """For each label class, the numbers of its nouns."""
    strangers = [n for c in dataset.classes for n in c.nouns if not lexicon.noun_of(n)]
    if strangers:
        raise DatasetError(
            f"The classes.json of {dataset.name} names nouns that the lexicon lacks "
            f"({', '.join(strangers)}). Use the model's nouns, or add these with --lexicon."
        )
    return [
        [lexicon.nouns.index(str(lexicon.noun_of(noun))) for noun in label.nouns]
        for label in dataset.classes
    ]


class Supervision:
    """Makes the targets for the views of one data set."""

    def __init__(self, dataset: Dataset, lexicon: Lexicon, sample: Sequence[np.void]) -> None:
        """`sample` is some of its views, for counting how common each class is."""
        planes, classes = len(lexicon.nouns) + 1, len(dataset.classes)
        # After the classes come one for hidden ground, and one for ground with no label.
        self._class_of = dataset.class_of_value()
        self._class_of[self._class_of < 0] = classes + 1
        self._class_of[HIDDEN] = classes
        self._members = np.zeros((classes + 2, planes), bool)
        plain = self._members.copy()
        for label, nouns in enumerate([*class_nouns(dataset, lexicon), [planes - 1]]):
            self._members[label, nouns] = plain[label, nouns[0]] = True

        self._named = np.zeros((len(dataset.examples), planes), bool)
        for named, example in zip(self._named, dataset.examples, strict=True):
            said = {noun for text in set(example.captions) for noun in lexicon.nouns_in(text)}
            named[:-1] = [noun in said for noun in lexicon.nouns]
        self._examples = dataset.examples
        striking = np.array([*(n not in lexicon.often_unnamed for n in lexicon.nouns), True])

        # Paved ground is no runway in a tile whose captions name none.
        captioned = np.array([bool(example.captions) for example in dataset.examples])
        self._absent = striking & ~self._named & captioned[:, None]
        self._allowed = self._members & ~self._absent[:, None] | plain
        # To be named says much for a noun that is seldom named, and little for trees or buildings.
        often = self._named[captioned].sum(0) / max(captioned.sum(), 1)
        boost = np.maximum(often, _RARE) ** -0.7
        # A small thing must neither spread, nor be swallowed by the ground that it stands on.
        small = np.array([*lexicon.is_small, False])
        ground = (boost * (self._named & ~small)).max(1, keepdims=True, initial=1)
        boost = np.where(small, ground, boost)
        prior = np.select([self._named, self._absent], [boost, _ABSENT_PRIOR], 1 - often)
        self._prior = prior.astype(np.float32)

        narrowed = self._members & self._named[:, None]
        told = narrowed.sum(2) > 0
        exact = narrowed & ~plain  # "a baseball field with turf" is the field
        narrowed = np.where(exact.any(2, keepdims=True), exact, narrowed)
        self._preferred = np.where(told[..., None], narrowed, plain)
        self._trust = np.where(told, _NAMED_TRUST, _GUESS_TRUST).astype(np.float32)

        counts = np.ones(classes + 2)
        for record in sample:
            counts += np.bincount(self._class_of[record["values"]].ravel(), minlength=classes + 2)
        share = np.maximum(counts / counts[:-1].sum(), 0.003)
        weight = np.append(share[:-2] ** _BALANCE, [0, 0])
        weight /= max(weight @ share, 1e-9)
        weight[classes] = 1
        self._weight = weight.astype(np.float32)

    def targets(self, record: np.void, kind: Kind) -> Targets:
        labels, sources = self._class_of[record["values"]].ravel(), record["sources"].ravel()
        example = self._examples[record["example"]]
        named = self._named[record["example"]]
        absent = self._absent[record["example"]] & (not example.labels)
        named = named & (kind in WHOLE_KINDS)
        if example.labels:
            # Labels outrank captions, which are left only to tell a class's nouns apart.
            seen = self._members[np.unique(labels)]
            named = named & (seen[seen.sum(1) > 1].any(0) | ~self._members.any(0))
        arrays = (
            self._allowed[sources, labels],
            self._preferred[sources, labels],
            self._weight[labels],
            self._trust[sources, labels],
            named,
            absent,
            self._prior[record["example"]],
        )
        return Targets(*map(torch.from_numpy, arrays))
