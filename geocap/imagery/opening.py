"""From the scenes that a user names to mosaics, with every problem found before any work."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely

from geocap.errors import SceneError
from geocap.imagery import ground
from geocap.imagery.assembly import assemble
from geocap.imagery.mosaic import Mosaic
from geocap.imagery.options import ReadOptions
from geocap.imagery.scale import COARSEST_M, ModelScale, counts_pixels, too_coarse
from geocap.imagery.sheet import Sheet, inspect_sheet
from geocap.imagery.sources import Scene, as_list, is_folder, sheets_in, source_of

# Finer pixels than this come of taking degrees for metres.
_FINEST_M = 0.0005
_NO_OPTIONS = ReadOptions()


def open_mosaics(
    scenes: Scene | Sequence[Scene], model: ModelScale, options: ReadOptions = _NO_OPTIONS
) -> list[Mosaic]:
    """The scenes as mosaics, in the order given."""
    if options.crs:
        ground.parse_crs(options.crs)
    sheets, problems = _inspect_all(as_list(scenes), options)
    problems += _sheet_problems(sheets, options)
    refuse(problems)
    if not sheets:
        raise SceneError("No imagery was found. Name a raster, a folder of them or a URL.")
    return [assemble(group, options, model) for group in _touching(sheets)]


def refuse(problems: Sequence[str]) -> None:
    """Raise all of the problems as one error, if there are any."""
    if len(problems) > 1:
        raise SceneError("\n- ".join([f"The imagery has {len(problems)} problems:", *problems]))
    if problems:
        raise SceneError(problems[0])


def _inspect_all(scenes: list[Scene], options: ReadOptions) -> tuple[list[Sheet], list[str]]:
    sheets: dict[object, Sheet] = {}
    problems = []
    for scene in scenes:
        if is_folder(scene):
            found = _inspect_folder(Path(str(scene)).expanduser(), options)
        else:
            found = [_inspect(scene, options)]
        for item in found:
            if isinstance(item, str):
                problems.append(item)
            else:  # a file that is named twice counts once
                sheets.setdefault(item.source.address or len(sheets), item)
    return list(sheets.values()), problems


def _inspect(scene: Scene, options: ReadOptions) -> Sheet | str:
    try:
        return inspect_sheet(source_of(scene), options)
    except SceneError as error:
        return str(error)


def _inspect_folder(folder: Path, options: ReadOptions) -> list[Sheet | str]:
    try:
        found = {path.resolve(): _inspect(path, options) for path in sheets_in(folder)}
    except SceneError as error:
        return [str(error)]
    sheets = {path: item for path, item in found.items() if isinstance(item, Sheet)}
    # A VRT speaks for the files that it is made of.
    parts = {part.resolve() for sheet in sheets.values() for part in sheet.files[1:]}
    results = {path for path, sheet in sheets.items() if sheet.is_result}
    return [item for path, item in found.items() if path not in parts and path not in results]


def _sheet_problems(sheets: list[Sheet], options: ReadOptions) -> Iterator[str]:
    reference = next((sheet for sheet in sheets if sheet.placement.crs), None)
    for sheet in sheets:
        name, place = sheet.source.name, sheet.placement
        alone = counts_pixels(options.tile_size) and reference is None
        otherwise = "leave it out" if reference else "map it as a picture with --tile-size 224px"
        size = place.pixel_size()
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
        elif not size > (_FINEST_M if place.crs else 0):
            crs = f" in {ground.crs_name(place.crs)}" if place.crs else ""
            yield (
                f"The georeferencing of {name} gives no real place or size{crs}. "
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
                if not len(place.outline(reference.placement.crs)):
                    raise SceneError(
                        "It lies outside that scene's CRS. Map it in a run of its own."
                    )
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
