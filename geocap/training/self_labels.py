"""Model-labelled images: a teacher's nouns for each pixel, within any labels that an image has."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from geocap.model.config import SIZE_PX
from geocap.model.lexicon import Lexicon
from geocap.training.dataset import Dataset, LabelClass
from geocap.training.jolts import turned, turned_back
from geocap.training.noun_targets import class_nouns
from geocap.training.views import plain_views

UNLABELLED_VALUE = 255
_SURE = 0.5  # a place whose best family of nouns has less is left unlabelled
_PART_PX = 136  # the side of the corners that are looked at more closely


def noun_classes(lexicon: Lexicon) -> tuple[LabelClass, ...]:
    return tuple(LabelClass(noun, (n,), (noun,)) for n, noun in enumerate(lexicon.nouns))


def self_label(
    dataset: Dataset,
    teacher: Callable[[Tensor], Tensor],
    kin: Tensor,
    lexicon: Lexicon,
    folder: Path,
) -> Dataset:
    """`teacher` gives the chances on each cell, and `kin` says which nouns are of one family."""
    members = torch.ones(len(dataset.classes) + 1, len(kin))  # the last is for no label
    for label, nouns in enumerate(class_nouns(dataset, lexicon)):
        members[label] = torch.zeros(len(kin)).index_fill(0, torch.tensor(nouns), 1)
    paths = [folder / f"{index}.png" for index in range(len(dataset.examples))]
    folder.mkdir()
    unwritten = iter(paths)
    for pixels, values in plain_views(dataset):
        chance = _considered(teacher, torch.from_numpy(pixels), kin.device)
        classes = torch.from_numpy(dataset.class_of_value()[values]).to(kin.device)
        chance = functional.normalize((chance + 1e-9) * members.to(kin.device)[classes], 1, 3)
        family = chance @ kin
        best = (family + chance * 1e-3).argmax(3)
        best[(family.amax(3) < _SURE) | (best == len(lexicon.nouns))] = UNLABELLED_VALUE
        for labels in best.to(torch.uint8).cpu().numpy():
            Image.fromarray(labels).save(next(unwritten), compress_level=1)
    examples = [replace(e, labels=path) for e, path in zip(dataset.examples, paths, strict=True)]
    return Dataset(dataset.name, tuple(examples), noun_classes(lexicon))


def _considered(teacher: Callable[[Tensor], Tensor], tiles: Tensor, device: torch.device) -> Tensor:
    """At each pixel, the sum of the teacher's looks: whole and closer, and turned every way."""
    tiles, total = tiles.to(device), torch.zeros(())
    corners = [(top, left) for top in (0, SIZE_PX - _PART_PX) for left in (0, SIZE_PX - _PART_PX)]
    looks = [(0, 0, SIZE_PX)] * 4 + [(top, left, _PART_PX) for top, left in corners]
    for turn, (top, left, side) in enumerate(looks):
        part = _resized(tiles[:, top : top + side, left : left + side].float(), SIZE_PX)
        chance = turned_back(teacher(turned(part.round().to(torch.uint8), turn)), turn)
        margins = (0, 0, left, SIZE_PX - side - left, top, SIZE_PX - side - top)
        total = total + functional.pad(_resized(chance, side), margins) * (SIZE_PX / side) ** 2
    return total


def _resized(images: Tensor, side: int) -> Tensor:
    return functional.interpolate(images.permute(0, 3, 1, 2), side, mode="bilinear").permute(
        0, 2, 3, 1
    )
