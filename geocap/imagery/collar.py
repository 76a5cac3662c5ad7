"""Black collars that nothing tags as missing.

A shadow can be pure black too, but it is small and lies among other ground. So black is missing
only where it fills a large square, which may hang over the sheet's edge or over tagged nodata,
and for a short way on from there. The rule looks no further than `REACH_PX`, so a pixel's fate
does not depend on the window that it is read in.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from geocap.imagery.decode import BLACK, FAILED, GROUND, MISSING

_SQUARE_PX = 63
# How far a collar is followed into the narrow corners that the square cannot enter.
_CORNER_PX = 24
# Lossy compression smears a collar's edge over one of its blocks, up to about this brightness.
RINGING_PX, _RINGING_LEVEL = 12, 20
REACH_PX = _SQUARE_PX + _CORNER_PX + RINGING_PX


def may_hold_collar(pixels: NDArray[np.uint8]) -> bool:
    return bool((pixels[..., 3] == BLACK).any())


def remove_collar(pixels: NDArray[np.uint8], lossy: bool) -> None:
    """Mark the collar as missing in (rows, columns, colour and state). Beyond the edge is void."""
    state = np.ascontiguousarray(pixels[..., 3])
    black = (state == BLACK).view(np.uint8)
    void = ((state != GROUND) & (state != FAILED)).view(np.uint8)
    pad = _SQUARE_PX // 2
    void = cv2.copyMakeBorder(void, pad, pad, pad, pad, cv2.BORDER_CONSTANT, value=[1])
    square = np.ones((_SQUARE_PX, _SQUARE_PX), np.uint8)
    collar = cv2.morphologyEx(void, cv2.MORPH_OPEN, square)[pad:-pad, pad:-pad] & black
    if not collar.any():
        return
    collar = _grow(collar, black, _CORNER_PX)
    if lossy:
        dark = cv2.inRange(pixels, (0, 0, 0, BLACK), (*[_RINGING_LEVEL] * 3, GROUND)) & 1
        collar = _grow(collar, dark, RINGING_PX)
    pixels[collar.view(bool)] = MISSING


def _grow(seed: NDArray[np.uint8], through: NDArray[np.uint8], steps: int) -> NDArray[np.uint8]:
    for _ in range(steps):
        grown = cv2.dilate(seed, np.ones((3, 3), np.uint8)) & through
        if np.array_equal(grown, seed):
            break
        seed = grown
    return seed
