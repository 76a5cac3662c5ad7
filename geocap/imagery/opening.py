"""From the scenes that a user names to mosaics, with every problem found before any work."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely
from rasterio.errors import TransformError

from geocap.errors import SceneError, SettingsError
from geocap.imagery import ground
from geocap.imagery.access import GDAL_ERRORS, opened
from geocap.imagery.contrast import Contrast, fit_contrast, is_fractional
from geocap.imagery.frame import fit_frame
from geocap.imagery.mosaic import Mosaic
from geocap.imagery.options import ReadOptions
from geocap.imagery.resample import lay_sheet
from geocap.imagery.scale import COARSEST_M, ModelScale, counts_pixels, range_warning, too_coarse
from geocap.imagery.sheet import Sheet, inspect_sheet, sample_colours
from geocap.imagery.sources import Scene, as_list, is_folder, sheets_in, source_of

# A frame may be this many pixels on a side, which at 0.35 m is 1,400 km.
MAX_SIDE_PX = 4_000_000
_SAMPLE_PX, _LEAST_SAMPLE_PX = 1 << 18, 1 << 10
_NO_OPTIONS = ReadOptions()


def open_mosaics(
    scenes: Scene | Sequence[Scene],
    model: ModelScale,
    options: ReadOptions = _NO_OPTIONS,
    *,
    exclude: Collection[Path] = (),
) -> list[Mosaic]:
    """The scenes as mosaics, in the order given. Files in `exclude` are not taken from folders."""
    if options.crs:
        ground.parse_crs(options.crs)
    sheets, problems = _inspect_all(as_list(scenes), options, exclude)
    problems += _sheet_problems(sheets, options)
    if len(problems) > 1:
        raise SceneError("\n- ".join([f"The imagery has {len(problems)} problems:", *problems]))
    if problems:
        raise SceneError(problems[0])
    if not sheets:
        raise SettingsError("No scene was given. Name a file, a folder or a URL.")
    return [_assemble(group, options, model) for group in _touching(sheets)]


def _inspect_all(
    scenes: list[Scene], options: ReadOptions, exclude: Collection[Path]
) -> tuple[list[Sheet], list[str]]:
    sheets: dict[object, Sheet] = {}
    problems = []
    for scene in scenes:
        try:
            listed = sheets_in(Path(str(scene)), exclude) if is_folder(scene) else None
        except SceneError as error:
            problems.append(str(error))
            continue
        found: dict[Path | None, Sheet | str] = {}
        for path in listed or [None]:
            try:
                found[path and path.resolve()] = inspect_sheet(source_of(path or scene), options)
            except SceneError as error:
                found[path and path.resolve()] = str(error)
        # A VRT in a folder speaks for the files that it is made of.
        parts = {f.resolve() for s in found.values() if isinstance(s, Sheet) for f in s.files[1:]}
        for item in (item for path, item in found.items() if path not in parts):
            if isinstance(item, str):
                problems.append(item)
            else:
                sheets.setdefault(item.source.address or len(sheets), item)
    return list(sheets.values()), problems


def _sheet_problems(sheets: list[Sheet], options: ReadOptions) -> Iterator[str]:
    reference = next((sheet for sheet in sheets if sheet.placement.crs), None)
    for sheet in sheets:
        name, place = sheet.source.name, sheet.placement
        alone = counts_pixels(options.tile_size) and reference is None
        otherwise = "leave it out" if reference else "map it as a picture with --tile-size 224px"
        try:
            size = place.pixel_size()
        except (TransformError, *GDAL_ERRORS):
            size = np.nan
        if not place.located and not alone:
            yield (
                f"{name} has no georeferencing, so the size of its pixels is unknown. "
                f"Georeference it (a world file and --crs will do), or {otherwise}."
            )
        elif place.crs is None and not alone:
            yield (
                f"{name} has coordinates but no CRS that puts them on the ground. "
                f"Give it with --crs, as in --crs EPSG:32633, or {otherwise}."
            )
        elif not size > 0:
            crs = f" in {ground.crs_name(place.crs)}" if place.crs else ""
            yield (
                f"The georeferencing of {name} gives no real place{crs}. "
                "Check its coordinates and its CRS, and --crs if you gave it."
            )
        elif too_coarse(size) and not counts_pixels(options.tile_size):
            yield (
                f"{name} is too coarse: its pixels are {size:,.1f} m, and the model needs "
                f"{COARSEST_M:g} m or finer. To run all the same, give --tile-size in pixels, "
                "as in --tile-size 224px."
            )
        elif reference:
            try:
                place.outline(reference.placement.crs)
            except SceneError as error:
                yield f"{name} cannot share a map with {reference.source.name}. {error}"


def _touching(sheets: list[Sheet]) -> list[list[Sheet]]:
    """Group the sheets that touch or overlap, to within a pixel or two."""
    first = sheets[0].placement
    if len(sheets) == 1 or not all(sheet.placement.located for sheet in sheets):
        return [[sheet] for sheet in sheets]
    crs = first.crs
    if crs and not all(ground.same_crs(sheet.placement.crs, crs) for sheet in sheets):
        crs = ground.geographic_crs(crs)
    near_x = first.in_crs(first.centre, crs)[0, 0]
    outlines = []
    for place in (sheet.placement for sheet in sheets):
        hull = shapely.multipoints(place.outline(crs, near_x)).convex_hull
        outlines.append(hull.buffer(np.sqrt(hull.area / (place.width * place.height))))
    tree = shapely.STRtree(outlines)
    unplaced, groups = set(range(len(sheets))), []
    while unplaced:
        group = [min(unplaced)]
        unplaced -= set(group)
        for i in group:  # which grows as neighbours are found
            neighbours = unplaced.intersection(tree.query(outlines[i], "intersects").tolist())
            unplaced -= neighbours
            group += neighbours
        groups.append([sheets[i] for i in sorted(group)])
    return groups


def _assemble(sheets: list[Sheet], options: ReadOptions, model: ModelScale) -> Mosaic:
    places = [sheet.placement for sheet in sheets]
    sizes = [place.pixel_size() for place in places]
    frame = fit_frame(places, min(sizes), options.tile_size, model)
    if max(frame.width, frame.height) > MAX_SIDE_PX:
        raise SceneError(
            f"{sheets[0].source.name} would be {frame.width:,} by {frame.height:,} pixels at the "
            f"working resolution, over the limit of {MAX_SIDE_PX:,} a side. "
            "Give a larger --tile-size, or cut the scene."
        )
    areas = [
        size**2 * place.width * place.height for size, place in zip(sizes, places, strict=True)
    ]
    contrasts = _contrasts(sheets, areas)
    layers = tuple(lay_sheet(s, c, frame) for s, c in zip(sheets, contrasts, strict=True))
    identity = [(s.version, s.bands, s.placement.crs) for s in sheets], contrasts, repr(frame)
    fingerprint = hashlib.sha256(repr((identity, frame.transform[:6])).encode()).hexdigest()
    notes = dict.fromkeys(sheet.bands.note for sheet in sheets if sheet.bands.note)
    warnings = [range_warning(frame.pixel_m, model), _crs_warning(sheets, options)]
    native_m = min(sizes) if frame.crs else None
    return Mosaic(frame, layers, native_m, fingerprint, tuple(notes), tuple(filter(None, warnings)))


def _crs_warning(sheets: list[Sheet], options: ReadOptions) -> str | None:
    given = options.crs and ground.parse_crs(options.crs)
    for sheet in sheets:
        name, crs = sheet.source.name, sheet.placement.crs
        if crs is None:
            return f"{name} has no place on the ground, so areas in square metres are unknown."
        if given and not ground.same_crs(crs, given):
            return (
                f"{name} keeps its own CRS, {ground.crs_name(crs)}: --crs is for scenes with none."
            )
    return None


def _contrasts(sheets: list[Sheet], areas: list[float]) -> list[Contrast]:
    """One contrast for all sheets, from a sample that weighs each by its ground area.

    Only sheets on a plainly different scale of values are fitted apart: 8-bit ones, which need
    nothing, and those of fractions among those of counts.
    """
    total = sum(
        area for sheet, area in zip(sheets, areas, strict=True) if not sheet.storage.eight_bit
    )
    samples: dict[bool, list[np.ndarray]] = {False: [], True: []}
    kinds: list[bool | None] = []
    for sheet, area in zip(sheets, areas, strict=True):
        if sheet.storage.eight_bit:
            kinds.append(None)
            continue
        with opened(sheet.source) as dataset:
            size = max(_LEAST_SAMPLE_PX, round(_SAMPLE_PX * area / total))
            sample = sample_colours(dataset, sheet.bands, size)
        kinds.append(kind := is_fractional(sample))
        samples[kind].append(sample)
    fitted = {kind: fit_contrast(np.hstack(parts)) for kind, parts in samples.items() if parts}
    return [Contrast() if kind is None else fitted[kind] for kind in kinds]
