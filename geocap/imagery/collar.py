"""Collars that nothing tags as missing.

A shadow can be pure black too, but it is small and lies among other ground. So black is missing
only where it fills a large square, which may hang over the sheet's edge or over tagged nodata,
and for a short way on from there. The rule looks no further than `_REACH_PX`, so a pixel's fate
does not depend on the window that it is read in.

Roofs, snow and cloud burn out over far larger areas than shadows do. So white is treated like black
only in a sheet whose corners show that it has a white collar.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from geocap.imagery.decode import BLACK, GROUND, MISSING, Decoded, Level, Patch, states

_SQUARE_PX = 63
# How far a collar is followed into the narrow corners that the square cannot enter.
_CORNER_PX = 16
# Lossy compression smears a collar's edge over one of its blocks, up to about this brightness.
_RINGING_PX, _RINGING_LEVEL = 8, 20
# Dark ground that is wider than this is water or shadow, and not such a smear.
_DARK_GROUND_PX = 17
# The brightest of the smear is left as specks within the collar.
_SPECK_PX, _SPECK_LEVEL = 7, 64
_WHITE_LEVEL = 253
# A sheet has a white collar if this much of a row is white from one corner, or this from two.
_ONE_CORNER_PX, _TWO_CORNERS_PX = 128, 4
_GROWTH_PX = _CORNER_PX + _RINGING_PX + _SPECK_PX
_REACH_PX = _SQUARE_PX + _SQUARE_PX // 2 + _GROWTH_PX + _DARK_GROUND_PX


def read_without_collar(
    level: Level, decoded: Decoded, rows: range, columns: range, margin: int = _GROWTH_PX
) -> Patch | None:
    """Read a window, and as much around as it takes to tell collar from shadow. None if empty."""
    top, left = max(0, rows.start - margin), max(0, columns.start - margin)
    bottom, right = min(level.height, rows.stop + margin), min(level.width, columns.stop + margin)
    patch = decoded(range(top, bottom), range(left, right))
    if patch is None:
        return None
    state = states(patch.pixels)
    least, most = state.min(), state.max()
    if most == MISSING or least == most == BLACK:
        return None
    found = []  # the picture, or its negative, with the seeds of a black collar in it
    if least < GROUND and (seeds := _find_seeds(state)) is not None:
        found.append((patch.pixels, seeds))
    if (white := _white(patch.pixels)).any():
        inverted = state + (state == BLACK) - white  # BLACK is one below GROUND
        if (seeds := _find_seeds(inverted)) is not None and _has_white_collar(level, decoded):
            found.append((np.dstack([~patch.pixels[..., :3], inverted]), seeds))
    for picture, seeds in found:
        if margin < _REACH_PX and state.shape != (level.height, level.width):
            return read_without_collar(level, decoded, rows, columns, _REACH_PX)
        np.copyto(patch.pixels.view(np.uint32)[..., 0], MISSING, where=_collar(picture, seeds))
    inner = patch.pixels[rows.start - top :, columns.start - left :]
    return Patch(inner[: len(rows), : len(columns)], patch.error)


def _white(pixels: NDArray[np.uint8]) -> NDArray[Any]:
    least, most = np.array([_WHITE_LEVEL] * 3 + [GROUND]), np.array([255, 255, 255, GROUND])
    return cv2.inRange(pixels, least, most) > 0


def _has_white_collar(level: Level, decoded: Decoded) -> bool:
    corners = 0
    across = range(level.width)
    for row in (0, level.height - 1):
        for columns, inwards in ((across[:_ONE_CORNER_PX], 1), (across[-_ONE_CORNER_PX:], -1)):
            if patch := decoded(range(row, row + 1), columns):
                white = _white(patch.pixels)[0, ::inwards]
                corners += int(white[:_TWO_CORNERS_PX].all()) + int(white.all())
    return corners >= 2


def _find_seeds(state: NDArray[np.uint8]) -> NDArray[Any] | None:
    """The black that is surely collar, if the window is the whole sheet. None if there is none.

    In a smaller window it may find too much, but never misses a seed that has its black in view.
    """
    black = (state == BLACK).view(np.uint8)
    if not black.any():
        return None
    void = _opened(black | (state == MISSING), _SQUARE_PX, beyond=1)
    seeds = void & black
    return seeds if seeds.any() else None


def _collar(pixels: NDArray[np.uint8], seeds: NDArray[Any]) -> NDArray[np.bool_]:
    """The black collar of (rows, columns, colour and state)."""
    # A square can touch the sheet at a corner alone, and a speck of shadow there is no collar.
    nearby = _counts(seeds, _SQUARE_PX)
    black = (states(pixels) == BLACK).view(np.uint8)
    collar = _grow(seeds & (nearby >= _SQUARE_PX // 2), black, _CORNER_PX)
    dark = _darker_than(pixels, _RINGING_LEVEL)
    dark_ground = _opened(dark > collar, _DARK_GROUND_PX, beyond=0)
    collar = _grow(collar, collar | (dark ^ dark_ground), _RINGING_PX)
    specks = 1 - _opened(1 - collar, _SPECK_PX, beyond=1)
    collar |= specks & _darker_than(pixels, _SPECK_LEVEL)
    return collar.view(bool)


def _darker_than(pixels: NDArray[np.uint8], level: int) -> NDArray[Any]:
    least, most = np.array([0, 0, 0, BLACK]), np.array([level, level, level, GROUND])
    return np.minimum(cv2.inRange(pixels, least, most), 1)


def _opened(mask: NDArray[Any], side: int, beyond: int) -> NDArray[Any]:
    """The part of a mask that whole squares cover, taking it to be `beyond` past its edges."""
    pad = side // 2
    padded = np.pad(mask.view(np.uint8), pad, constant_values=beyond)
    # Unlike OpenCV's morphology, a box filter takes no longer for a large square.
    centres = _counts(padded, side, cv2.BORDER_REPLICATE) == side**2
    covered = _counts(centres.view(np.uint8), side) > 0 if centres.any() else centres
    return covered[pad:-pad, pad:-pad].view(np.uint8)


def _counts(mask: NDArray[Any], side: int, border: int = cv2.BORDER_CONSTANT) -> NDArray[Any]:
    """How much of the mask lies in the square around each pixel."""
    return cv2.boxFilter(mask, cv2.CV_16U, (side, side), normalize=False, borderType=border)


def _grow(seed: NDArray[Any], through: NDArray[Any], steps: int) -> NDArray[Any]:
    for _ in range(steps):
        grown = cv2.dilate(seed, np.ones((3, 3), np.uint8)) & through
        if np.array_equal(grown, seed):
            break
        seed = grown
    return seed
