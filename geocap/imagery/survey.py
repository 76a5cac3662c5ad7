"""One contrast for a whole mosaic, from a sample that is even over its ground."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.imagery.access import opened
from geocap.imagery.contrast import Contrast, fit_contrast, is_fractional
from geocap.imagery.frame import Frame
from geocap.imagery.ground import Points
from geocap.imagery.remote import retrying
from geocap.imagery.sample import Sample, sample_pixels
from geocap.imagery.sheet import Sheet

_SAMPLE_PX, _LEAST_SAMPLE_PX = 1 << 18, 1 << 10
# A sample with a smaller share of valid pixels than this is taken again, more evenly.
_SPARSE = 0.02


def survey_contrast(sheets: Sequence[Sheet], frame: Frame) -> list[Contrast]:
    """Each sheet's contrast: the same for all, unless their values are on different scales.

    8-bit sheets need none, and sheets of fractions are fitted apart from sheets of counts.
    """
    contrasts = [Contrast()] * len(sheets)
    deep = [i for i, sheet in enumerate(sheets) if not sheet.storage.eight_bit]
    outlines = np.array([frame.outline_of(sheets[i].placement) for i in deep], object)
    areas = shapely.area(outlines)
    by_scale: dict[bool, dict[int, NDArray[np.float32]]] = {}
    for i, outline, area in zip(deep, outlines, areas, strict=True):
        size = max(_LEAST_SAMPLE_PX, round(_SAMPLE_PX * area / areas.sum()))
        sample = retrying(partial(_colours, sheets[i], size))
        neighbours = outlines[shapely.intersects(outlines, outline)]
        if len(neighbours) > 1:
            places = frame.pixels_of(sheets[i].placement, sample.places)
            sample = sample.where(_counted_once(places, neighbours))
        by_scale.setdefault(is_fractional(sample.values), {})[i] = sample.values
    for samples in by_scale.values():
        contrast = fit_contrast(np.hstack(list(samples.values())))
        for i in samples:
            contrasts[i] = contrast
    return contrasts


def _colours(sheet: Sheet, size: int) -> Sample:
    """Red, green and blue of valid pixels that are not black."""
    bands, place = sheet.bands, sheet.placement
    with opened(sheet.source) as dataset:
        for spread in (False, True):
            sample = sample_pixels(dataset, bands.indexes, size, masked=bands.masked, spread=spread)
            colour, valid = bands.split(sample.values)
            valid &= colour.any(axis=0)
            if valid.sum() >= _SPARSE * min(size, place.width * place.height):
                break
    rgb = colour[:, valid].astype(np.float32).repeat(3 // len(colour), axis=0)
    return Sample(rgb, sample.places[valid])


def _counted_once(places: Points, outlines: NDArray[np.object_]) -> NDArray[np.bool_]:
    """Keep one in n of the places that n sheets cover, since each of them is sampled there."""
    shapely.prepare(outlines)
    layers = sum(shapely.contains_xy(outline, *places.T).astype(int) for outline in outlines)
    return np.asarray(np.random.default_rng(0).random(len(places)) * layers < 1)
