"""Training noun attention, from captions and from pixel labels where there are any."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from geocap.model.weights import Weights
from geocap.training import noun_loss
from geocap.training.cache import Views, stack
from geocap.training.loop import Stage
from geocap.training.noun_targets import Supervision, Targets, class_nouns
from geocap.training.overlap import Overlap
from geocap.training.settings import Recipe
from geocap.training.views import HIDDEN, Kind

_BATCH_VIEWS = 16
_LABELLED_VIEWS = 12  # of a batch, when there are both kinds
_MAX_EPOCH_BATCHES = 200
_SAMPLE_VIEWS = 400
_NEW_NOUN_HASTE = 30  # the last layer must make room for a new noun, while the rest barely moves


@dataclass(frozen=True)
class Balance:
    """How much captions count, beside a weight of 1 for labels."""

    named: float
    enough: float  # the share of a view at which a named noun is pushed no further
    enough_small: float
    absent: float
    regions: float
    sharpness: float
    prior: float  # the power of the captions' prior
    contrast: float  # how strongly a small noun is drawn to what stands out


WITH_LABELS = Balance(0.15, 0.08, 0.02, 0.3, 0.2, 1.0, 0.5, 0.0)
CAPTIONS_ALONE = Balance(1.0, 0.5, 0.12, 0.5, 1.0, 1.1, 0.7, 2.0)


@dataclass(frozen=True)
class _Item:
    record: np.void
    kind: Kind
    supervision: Supervision


class Grounder:
    def __init__(
        self,
        weights: Weights,
        recipe: Recipe,
        train: Sequence[Views],
        validation: Sequence[Views],
        *,
        known_nouns: int = 0,
    ) -> None:
        """`known_nouns` is how many of the nouns the head has already been trained on."""
        self._weights, self._recipe, self._validation = weights, recipe, validation
        self._head = weights.head.to(memory_format=torch.channels_last)
        self._device = next(self._head.parameters()).device
        # What a trained head already knows stands in for the labels that a new data set lacks.
        self._teacher = copy.deepcopy(self._head).eval() if known_nouns else None
        self._new_nouns = slice(known_nouns, -1)
        self._labelled: list[_Item] = []
        self._captioned: list[_Item] = []
        for views in train:
            for item in self._items(views):
                labelled = views.dataset.examples[item.record["example"]].labels
                (self._labelled if labelled else self._captioned).append(item)
        self._balance = WITH_LABELS if self._labelled or known_nouns else CAPTIONS_ALONE
        self._small = torch.tensor([*weights.lexicon.is_small, False], device=self._device)
        self._enough = torch.where(self._small, self._balance.enough_small, self._balance.enough)

    def stage(self, name: str, epochs: int) -> Stage:
        rate = self._recipe.noun_rate
        last = list(self._head.classify.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in self._head.parameters() if all(p is not q for q in last)]},
            {"params": last, "lr": rate * (_NEW_NOUN_HASTE if self._teacher else 1)},
        ]
        optimiser = torch.optim.AdamW(groups, rate, weight_decay=0.05, fused=True)
        measure = "mIoU" if self._labelled_validation() else "noun likelihood"
        return Stage(
            name, self._head, optimiser, epochs, True,
            self._batches, self._loss, self.validate, measure,
        )  # fmt: skip

    def validate(self) -> float:
        """mIoU where there are labels; otherwise how likely the captions' nouns are. Times 100."""
        if labelled := self._labelled_validation():
            return 100 * float(np.mean([self.overlap(views).mean_iou() for views in labelled]))
        losses = []
        for items in self._held_items:
            for start, logits in self.logits([item.record for item in items]):
                named = self._targets(items[start : start + len(logits)]).named
                losses.append(noun_loss.named_loss(logits.softmax(2), named, 1).item())
        return 100 * float(np.exp(-np.mean(losses)))

    def overlap(self, views: Views) -> Overlap:
        lexicon = self._weights.lexicon
        members, classes = class_nouns(views.dataset, lexicon), views.dataset.class_of_value()
        if views.dataset.hidden_value is not None:
            classes[HIDDEN] = len(members)
            members.append([len(lexicon.nouns)])
        overlap = Overlap(members, len(lexicon.nouns))
        records = views.records
        for start, logits in self.logits(records):
            values = stack(records[start : start + len(logits)], "values").flatten(1).numpy()
            overlap.add(classes[values], logits.argmax(2).cpu().numpy())
        return overlap

    def logits(self, records: Sequence[np.void]) -> Iterator[tuple[int, Tensor]]:
        """Each batch's first index, and its logits as (views, cells, planes)."""
        for start in range(0, len(records), _BATCH_VIEWS):
            with torch.no_grad():
                logits = _by_cell(self._head(*self._inputs(records[start : start + _BATCH_VIEWS])))
            yield start, logits

    @cached_property
    def _held_items(self) -> list[list[_Item]]:
        return [self._items(v)[:: len(v.records) // _SAMPLE_VIEWS + 1] for v in self._validation]

    def _labelled_validation(self) -> list[Views]:
        return [v for v in self._validation if v.dataset.labelled]

    def _items(self, views: Views) -> list[_Item]:
        records = views.records
        sample = records[:: len(records) // _SAMPLE_VIEWS + 1]
        supervision = Supervision(views.dataset, self._weights.lexicon, sample)
        return [_Item(record, views.kind, supervision) for record in records]

    def _batches(self, random: Generator) -> list[tuple[list[_Item], list[_Item]]]:
        count = -(-(len(self._labelled) + len(self._captioned)) // _BATCH_VIEWS)
        count = min(count, _MAX_EPOCH_BATCHES)
        labelled = _LABELLED_VIEWS if self._captioned else _BATCH_VIEWS
        labelled = labelled if self._labelled else 0

        def drawn(items: list[_Item], size: int) -> list[list[_Item]]:
            order = np.resize(random.permutation(len(items)), (count, size))
            return [[items[index] for index in row] for row in order]

        captioned = drawn(self._captioned, _BATCH_VIEWS - labelled)
        return list(zip(drawn(self._labelled, labelled), captioned, strict=True))

    def _inputs(self, records: Sequence[np.void]) -> tuple[Tensor, Tensor]:
        return stack(records, "features", self._device), stack(records, "pixels", self._device)

    def _targets(self, items: Sequence[_Item]) -> Targets:
        parts = [item.supervision.targets(item.record, item.kind) for item in items]
        return Targets.join(parts).to(self._device)

    def _loss(self, batch: tuple[list[_Item], list[_Item]]) -> Tensor:
        labelled, captioned = batch
        items, balance = labelled + captioned, self._balance
        inputs = self._inputs([item.record for item in items])
        targets = self._targets(items)
        if self._teacher:
            self._head.eval()  # a small set's statistics must not replace the batch norms'
        chance = _by_cell(self._head(*inputs)).softmax(2)
        loss = balance.named * noun_loss.named_loss(chance, targets.named, self._enough)
        if labelled:
            loss = loss + noun_loss.label_loss(chance, targets)
        if captioned:
            rest = slice(len(labelled), None)
            chance, named, absent = chance[rest], targets.named[rest], targets.absent[rest]
            loss = loss + balance.absent * noun_loss.absent_loss(chance, absent)
            prior = targets.prior[rest, None] ** balance.prior
            if balance.contrast:
                # Captions cannot tell cars from the parking lot that they always come with.
                stand_out = noun_loss.standing_out(inputs[1][rest])[..., None]
                prior = (
                    prior * (balance.contrast * stand_out * (named & self._small)[:, None]).exp()
                )
            fine = stack([item.record for item in captioned], "fine").flatten(1).long()
            regions = noun_loss.region_loss(chance, fine.to(self._device), prior, balance.sharpness)
            loss = loss + balance.regions * regions
            if self._teacher:
                with torch.no_grad():
                    known = _by_cell(self._teacher(*(x[rest] for x in inputs)))
                loss = loss + noun_loss.memory_loss(chance, known, self._new_nouns, named)
        return loss


def _by_cell(logits: Tensor) -> Tensor:
    return logits.permute(0, 2, 3, 1).flatten(1, 2).float()
