"""Sheets that belong together, given one frame and one contrast."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from geocap.errors import SceneError
from geocap.imagery import ground
from geocap.imagery.access import opened
from geocap.imagery.contrast import Contrast, fit_contrast, is_fractional
from geocap.imagery.frame import fit_frame
from geocap.imagery.mosaic import Mosaic
from geocap.imagery.options import ReadOptions
from geocap.imagery.resample import lay_sheet
from geocap.imagery.scale import ModelScale, range_warning
from geocap.imagery.sheet import Sheet, sample_colours

# A frame may be this many pixels on a side, which at 0.35 m is 350 km.
MAX_SIDE_PX = 1_000_000
_SAMPLE_PX, _LEAST_SAMPLE_PX = 1 << 18, 1 << 10


def assemble(sheets: Sequence[Sheet], options: ReadOptions, model: ModelScale) -> Mosaic:
    places = [sheet.placement for sheet in sheets]
    sizes = [place.pixel_size() for place in places]
    frame = fit_frame(places, min(sizes), options.tile_size, model)
    if max(frame.width, frame.height) > MAX_SIDE_PX:
        raise SceneError(
            f"{sheets[0].source.name} would be {frame.width:,} by {frame.height:,} pixels at the "
            f"working resolution, over the limit of {MAX_SIDE_PX:,} a side. "
            "Give a larger --tile-size, or cut the scene."
        )
    areas = [size**2 * p.width * p.height for size, p in zip(sizes, places, strict=True)]
    contrasts = _contrasts(sheets, areas)
    layers = tuple(lay_sheet(s, c, frame) for s, c in zip(sheets, contrasts, strict=True))
    identity = (
        [(sheet.version, sheet.bands, sheet.placement.crs) for sheet in sheets],
        contrasts,
        (frame.width, frame.height, frame.transform[:6]),
    )
    notes = dict.fromkeys(sheet.bands.note for sheet in sheets if sheet.bands.note)
    warnings = [range_warning(frame.pixel_m, model), _crs_warning(sheets, options)]
    return Mosaic(
        frame,
        layers,
        native_m=min(sizes) if frame.crs else None,
        fingerprint=hashlib.sha256(repr(identity).encode()).hexdigest(),
        notes=tuple(notes),
        warnings=tuple(filter(None, warnings)),
    )


def _crs_warning(sheets: Sequence[Sheet], options: ReadOptions) -> str | None:
    given = options.crs and ground.parse_crs(options.crs)
    for sheet in sheets:
        name, crs = sheet.source.name, sheet.placement.crs
        if crs is None:
            return f"{name} has no place on the ground, so areas in square metres are unknown."
        if given and not ground.same_crs(crs, given):
            own = ground.crs_name(crs)
            return f"{name} keeps its own CRS, {own}: --crs is for scenes with none."
    return None


def _contrasts(sheets: Sequence[Sheet], areas: list[float]) -> list[Contrast]:
    """One contrast for all sheets, from a sample that weighs each by its ground area.

    Only sheets on a plainly different scale of values are fitted apart: 8-bit ones, which need
    nothing, and those of fractions among those of counts.
    """
    deep = [i for i, sheet in enumerate(sheets) if not sheet.storage.eight_bit]
    total = sum(areas[i] for i in deep)
    by_scale: dict[bool, dict[int, NDArray[np.float32]]] = {}
    for i in deep:
        size = max(_LEAST_SAMPLE_PX, round(_SAMPLE_PX * areas[i] / total))
        with opened(sheets[i].source) as dataset:
            sample = sample_colours(dataset, sheets[i].bands, size)
        by_scale.setdefault(is_fractional(sample), {})[i] = sample
    contrasts = [Contrast()] * len(sheets)
    for samples in by_scale.values():
        contrast = fit_contrast(np.hstack(list(samples.values())))
        for i in samples:
            contrasts[i] = contrast
    return contrasts
