"""What `explain` shows of one tile, and the layers that both of its pictures are made from."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from geocap.model.reading import Caption
from geocap.output.colours import noun_colour

Pixels = NDArray[np.uint8]

_UNLIT = 0.18  # brightness of what a word does not look at
_FILL = 0.5


@dataclass(frozen=True)
class Explanation:
    source: str
    rgb: Pixels  # the tile as the model saw it
    captions: tuple[Caption, ...]  # best first, each with its words' attention on the regions
    regions: NDArray[np.uint16]  # each pixel's region
    masks: dict[str, NDArray[np.bool_]]  # for each noun in the tile, largest first


def brightness(attention: NDArray[np.float32]) -> NDArray[np.float32]:
    """How brightly each region is shown for a word: fully where it looked most."""
    lit: NDArray[np.float32] = _UNLIT + (1 - _UNLIT) * attention / attention.max(-1, keepdims=True)
    return lit


def region_borders(regions: NDArray[np.uint16]) -> Pixels:
    """An RGBA layer."""
    return _layer(255 * _edge(regions), (255, 235, 60))


def mask_layer(noun: str, mask: NDArray[np.bool_]) -> Pixels:
    """An RGBA layer."""
    outline = _edge(mask.astype(np.uint16), 3) & mask
    return _layer(255 * np.maximum(_FILL * mask, outline), noun_colour(noun))


def _edge(values: NDArray[np.uint16], width: int = 2) -> NDArray[np.bool_]:
    return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((width, width), np.uint8)) > 0


def _layer(opacity: NDArray[np.number], colour: tuple[int, int, int]) -> Pixels:
    return np.dstack([np.broadcast_to(colour, (*opacity.shape, 3)), opacity]).astype(np.uint8)
