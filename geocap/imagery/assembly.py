"""Sheets that belong together, given one frame and one contrast."""

import hashlib
from collections.abc import Sequence

from geocap.errors import SceneError
from geocap.imagery import ground
from geocap.imagery.frame import fit_frame
from geocap.imagery.mosaic import Mosaic
from geocap.imagery.options import ReadOptions
from geocap.imagery.resample import lay_sheet
from geocap.imagery.scale import ModelScale, range_warning
from geocap.imagery.sheet import Sheet
from geocap.imagery.survey import survey_contrast

# A frame may be this many pixels on a side, which at 0.4 m is 400 km.
MAX_SIDE_PX = 1_000_000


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
    contrasts = survey_contrast(sheets, frame)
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
