"""Where the model is torn between nouns, nearby ground that looks the same has a vote.

The model's answer for such ground depends on what else is in its tile. Colour and texture do not,
and the voters lie in several tiles, so the vote takes the tile grid out of the map.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from geocap.model.lexicon import Lexicon
from geocap.model.native import native
from geocap.model.reading import CELL_PX
from geocap.vector.labels import Labels
from geocap.vector.scores import FULL, Blend

_RADIUS = 64  # in cells
VOTE_MARGIN = _RADIUS + 1  # the cells around a box that have a say in it
_VOTERS = 192
# They lie on a sunflower's spiral, densest in the middle: even in all directions, with no period.
_TURNS = np.arange(_VOTERS) + 0.5
_SPIRAL = (1 + (_RADIUS - 1) * (_TURNS / _VOTERS) ** 0.7) * np.exp(2.39996j * _TURNS)
_OFFSETS = np.rint([_SPIRAL.imag, _SPIRAL.real]).astype(np.intp).T.copy()

# One step of a look: in CIELAB's lightness, a and b, as OpenCV scales them, and in log roughness.
_STEPS = np.array([3.5, 1.25, 1.25, 0.15], np.float32)
LOOK_PLANES = len(_STEPS)
_UNLIKE = 96  # the squared distance between two looks at which a voter has no say

_OWN_SAY = 1.0  # a cell's own scores count as so many sure voters
# A noun's votes are divided by (its voters of any look + _FEW) ** _FAIRNESS, or a wood would
# swallow its clearings by numbers alone. At 1, numbers would count for nothing.
_FEW = 4.0
_FAIRNESS = 0.35

# A noun's score is multiplied by (its share of the votes + _DOUBT) ** _POWER. One that `top_scores`
# has dropped stays at 0, so what the model is sure of is never outvoted.
_DOUBT = 0.05
_POWER = 5
_SOFTNESS = 1 / 3  # the product is raised to this, or edges would snap to the cells


def looks_of(tile: NDArray[np.uint8], valid: NDArray[np.bool_] | None = None) -> NDArray[np.uint8]:
    """Each cell's colour and roughness, as (rows, columns, LOOK_PLANES)."""
    seen = np.ones(tile.shape[:2], np.float32) if valid is None else valid.astype(np.float32)

    def mean(image: Any, blur: Callable[[Any], Any]) -> Any:
        """Of the valid pixels alone, or the edge of nodata would look dark and rough."""
        return blur(image * seen) / (blur(seen) + 1e-6)

    by_cell = partial(
        cv2.resize, dsize=None, fx=1 / CELL_PX, fy=1 / CELL_PX, interpolation=cv2.INTER_AREA
    )
    grey = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY)
    detail = abs(grey - mean(grey, partial(cv2.blur, ksize=(5, 5))))
    roughness = mean(detail, lambda image: cv2.GaussianBlur(by_cell(image), (0, 0), 1))
    colour = np.dstack([mean(band, by_cell) for band in cv2.split(tile)]).round().astype(np.uint8)
    looks = np.dstack([cv2.cvtColor(colour, cv2.COLOR_RGB2Lab), np.log1p(roughness)])
    return np.asarray(np.rint(looks / _STEPS), np.uint8)


def vote(blend: Blend, looks: NDArray[np.uint8], lexicon: Lexicon) -> Blend:
    """The blend after the vote, without its outer VOTE_MARGIN cells."""
    highest = np.take_along_axis(blend.sums, blend.best[..., None], 2)[..., 0]
    says = np.square(highest / FULL, dtype=np.float32)
    own = blend.trimmed(_RADIUS).sums
    shares = _tally(
        own, np.moveaxis(looks, 2, 0).astype(np.float32, "C"), blend.best, says, _OFFSETS
    )
    before = blend.trimmed(VOTE_MARGIN)
    # A car or a dock is always outnumbered, so small nouns keep their scores.
    exempt = np.array([False, *lexicon.is_small])
    sums, best = _reweigh(before.sums, shares, exempt)
    return Blend(sums, before.weights, best)


@native(fastmath=True)
def _tally(
    own: NDArray[np.uint16],
    looks: NDArray[np.float32],  # planes first
    choices: Labels,
    says: NDArray[np.float32],
    offsets: NDArray[np.intp],
) -> NDArray[np.float32]:
    """Each label's share of the votes at each cell of `own`, the middle of the other arrays."""
    rows, columns, labels = own.shape
    shares = np.zeros(own.shape, np.float32)
    room = np.zeros(columns, np.float32)
    for y in range(rows):
        votes = shares[y]
        votes[:] = own[y] * np.float32(_OWN_SAY / FULL)
        turnout = votes + np.float32(_FEW)
        torn = np.flatnonzero((own[y] > 0).sum(1) > 1).astype(np.uint32)
        for voter in range(len(offsets) if len(torn) else 0):
            # A row of cells at a time, which the compiler can vectorize.
            v, u = y + _RADIUS + offsets[voter, 0], _RADIUS + offsets[voter, 1]
            room[:] = _UNLIKE
            for plane in looks:
                mine, theirs = plane[y + _RADIUS, _RADIUS:], plane[v, u:]
                for x in range(columns):
                    room[x] -= (mine[x] - theirs[x]) ** 2
            choice, say = choices[v, u:], says[v, u:]
            for x in range(columns):
                room[x] = say[x] * max(room[x] * np.float32(1 / _UNLIKE), np.float32(0)) ** 3
            for cell in torn:
                votes[cell, choice[cell]] += room[cell]
                turnout[cell, choice[cell]] += say[cell]
        for x in range(columns):
            for label in range(labels):
                if votes[x, label]:
                    votes[x, label] /= turnout[x, label] ** np.float32(_FAIRNESS)
            votes[x] /= max(votes[x].sum(), np.float32(1e-9))
    return shares


@native(fastmath=True)
def _reweigh(
    before: NDArray[np.uint16], shares: NDArray[np.float32], exempt: NDArray[np.bool_]
) -> tuple[NDArray[np.uint16], Labels]:
    """`shares` has a cell more on each side, and is blurred, since a cell's look is noisy."""
    sums, best = np.zeros(before.shape, np.uint16), np.zeros(before.shape[:2], np.uint8)
    odds = np.zeros(before.shape[2])
    for y in range(before.shape[0]):
        for x in range(before.shape[1]):
            scores, staked, won = before[y, x], 0.0, 0.0
            for label in range(len(odds)):
                odds[label] = scores[label]
                if scores[label] and not exempt[label]:
                    share = 0.0
                    for v in range(3):
                        for u in range(3):
                            share += shares[y + v, x + u, label] * (1 + v % 2) * (1 + u % 2) / 16
                    odds[label] *= (share + _DOUBT) ** _POWER
                    staked, won = staked + scores[label], won + odds[label]
            for label in range(len(odds)):
                if scores[label]:
                    odds[label] = (
                        odds[label] * (1 if exempt[label] else staked / won)
                    ) ** _SOFTNESS
            total = odds.sum()
            if total > 0:
                for label in range(len(odds)):
                    sums[y, x, label] = int(odds[label] / total * FULL)
                best[y, x] = odds.argmax()
    return sums, best
