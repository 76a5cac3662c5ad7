"""The losses of noun attention. `chance` is always (views, cells, nouns + 1), summing to 1."""

import torch
from torch import Tensor
from torch.nn import functional

from geocap.model.reading import CELL_PX
from geocap.training.noun_targets import Targets

_TINY = 1e-7
_STANDS_OUT = 0.2  # deviations above the mean


def label_loss(chance: Tensor, targets: Targets) -> Tensor:
    """A class supervises the sum of its nouns; captions then tell them apart."""
    in_class = ((chance * targets.allowed).sum(2) + _TINY).log()
    in_preferred = ((chance * targets.preferred).sum(2) + _TINY).log()
    likelihood = torch.lerp(in_class, in_preferred, targets.trust)
    # A view labelled at a few points counts as much as one labelled all over.
    cells = (targets.weight > 0).sum(1)
    views = (likelihood * targets.weight).sum(1) / cells.clamp_min(1)
    return -views.sum() / (cells > 0).sum().clamp_min(1)


def named_loss(chance: Tensor, named: Tensor, enough: Tensor | float) -> Tensor:
    """The likelihood of a caption's nouns under the mean of the cells' distributions.

    A noun that has `enough` of the view is pushed no further, so it does not swallow what the
    caption left out.
    """
    surprise = -((chance.mean(1) / enough).clamp(_TINY, 1)).log()
    counts = named.sum(1)
    return ((surprise * named).sum(1) / counts.clamp_min(1)).sum() / (counts > 0).sum().clamp_min(1)


def absent_loss(chance: Tensor, absent: Tensor) -> Tensor:
    """Against nouns that the captions pass over. It is bounded, since captions do miss things."""
    wrong = (chance @ absent[..., None].to(chance.dtype))[..., 0]
    return -(1 - 0.9 * wrong).log().mean(1).sum() / absent.any(1).sum().clamp_min(1)


def region_means(chance: Tensor, fine: Tensor) -> Tensor:
    """At each cell, the mean over its fine region. `fine` is (views, cells)."""
    index = fine[..., None].expand_as(chance)
    sums = chance.new_zeros(len(chance), int(fine.max()) + 1, chance.shape[2])
    sums.scatter_add_(1, index, chance)
    return (sums / sums.sum(2, keepdim=True).clamp_min(_TINY)).gather(1, index)


def standing_out(tiles: Tensor) -> Tensor:
    """(views, cells): above 0 where a cell is clearly brighter or busier than its tile."""
    grey = tiles.float().mean(3)[:, None]
    mean = functional.avg_pool2d(grey, CELL_PX)
    spread = functional.avg_pool2d(grey**2, CELL_PX).sub(mean**2).clamp_min(0).sqrt()
    brighter = (mean - mean.flatten(1).median(1).values.view(-1, 1, 1, 1)).clamp_min(0)
    contrast = functional.avg_pool2d(spread + brighter / 2, 3, 1, 1, count_include_pad=False)
    deviations = functional.layer_norm(contrast.flatten(1), [contrast[0].numel()])
    return (deviations - _STANDS_OUT).clamp(-2, 2)


def region_loss(chance: Tensor, fine: Tensor, prior: Tensor, sharpness: float) -> Tensor:
    """Self-training: each cell learns what its fine region thinks, weighed by the captions.

    This is what draws edges along the image's own where there are no labels.
    """
    with torch.no_grad():
        belief = (region_means(chance, fine) * prior) ** sharpness
        target = belief / belief.sum(2, keepdim=True).clamp_min(1e-30)
    return -(target * (chance + _TINY).log()).sum(2).mean()


def memory_loss(chance: Tensor, earlier_logits: Tensor, new: slice, named: Tensor) -> Tensor:
    """Keep to what an earlier model thought, but let a new noun take ground cheaply where named."""
    earlier_logits[..., new] = -torch.inf
    known = earlier_logits.softmax(2)
    taken = (chance[..., new] * named[:, None, new]).sum(2, keepdim=True)
    return -(known * (chance + 0.9 * taken * known + _TINY).log()).sum(2).mean()
