"""One contrast for a whole mosaic, from a sample that is even over its ground."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.imagery.access import opened
from geocap.imagery.bands import Bands
from geocap.imagery.contrast import Contrast, fit_contrast, is_fractional
from geocap.imagery.frame import Frame
from geocap.imagery.remote import retrying
from geocap.imagery.sample import Sample, sample_lattice, sample_pixels
from geocap.imagery.sheet import Sheet

_SAMPLE_PX, _LEAST_SAMPLE_PX = 1 << 18, 1 << 10
# A sample with a smaller share of valid pixels than this is taken again, more evenly.
_SPARSE = 0.02
_WHITE_16_BIT = 65535  # as a collar, it would leave a sensor's counts all but black
_MOST_STEP = 10  # a mosaic of 26 megapixels


def survey_contrast(sheets: Sequence[Sheet], frame: Frame) -> list[Contrast]:
    """Each sheet's contrast: the same for all, unless their values are on different scales.

    8-bit sheets need none, and sheets of fractions are fitted apart from sheets of counts.
    """
    contrasts = [Contrast()] * len(sheets)
    deep = [i for i, sheet in enumerate(sheets) if not sheet.storage.eight_bit]
    outlines = np.array([frame.outline_of(sheets[i].placement) for i in deep], object)
    areas = shapely.area(outlines)
    by_scale: dict[bool, dict[int, NDArray[np.float32]]] = {}
    sampled = np.zeros(len(deep), bool)
    for n, (i, outline, area) in enumerate(zip(deep, outlines, areas, strict=True)):
        size = max(_LEAST_SAMPLE_PX, round(_SAMPLE_PX * area / areas.sum()))
        sample = retrying(partial(_colours, sheets[i], frame, area, size))
        fractional = is_fractional(sample.values)
        above = outlines[sampled & shapely.intersects(outlines, outline)]
        sampled[n] = sample.values.size > 0
        if len(above) and sampled[n]:  # an overlap counts once
            places = frame.pixels_of(sheets[i].placement, sample.places)
            sample = sample.where(~shapely.contains_xy(shapely.union_all(above), *places.T))
        by_scale.setdefault(fractional, {})[i] = sample.values
    for samples in by_scale.values():
        contrast = fit_contrast(np.hstack(list(samples.values())))
        for i in samples:
            contrasts[i] = contrast
    return contrasts


def _colours(sheet: Sheet, frame: Frame, area: float, size: int) -> Sample:
    """Red, green and blue of valid pixels that are no collar. `area` is in the frame's pixels."""
    bands, place = sheet.bands, sheet.placement
    count = place.width * place.height
    step = math.ceil(math.sqrt(frame.width * frame.height * count / area / _SAMPLE_PX) - 1e-3)
    with opened(sheet.source) as dataset:
        # A small mosaic is sampled at the same places however it is cut into sheets.
        if step <= _MOST_STEP and not (sheet.remote and sheet.storage.overviews):
            corner = frame.corner_in(place)
            sample = sample_lattice(
                dataset, bands.indexes, max(step, 1), corner, masked=bands.masked
            )
            if (sample := _valid(sample, bands)).values.size:
                return sample
        take = partial(sample_pixels, dataset, bands.indexes, size, masked=bands.masked)
        sample = _valid(take(), bands)
        sparse = len(sample.places) < _SPARSE * min(size, count)
        return _valid(take(spread=True), bands) if sparse else sample


def _valid(sample: Sample, bands: Bands) -> Sample:
    colour, valid = bands.split(sample.values)
    valid &= colour.any(axis=0) & (colour != _WHITE_16_BIT).any(axis=0)
    rgb = colour[:, valid].astype(np.float32).repeat(3 // len(colour), axis=0)
    return Sample(rgb, sample.places[valid])
