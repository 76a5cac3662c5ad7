"""One whole image as one tile, read by the same rules as a scene."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.errors import SceneError
from geocap.imagery import ground
from geocap.imagery.access import Source
from geocap.imagery.assembly import assemble
from geocap.imagery.options import ReadOptions
from geocap.imagery.placement import PICTURE, Placement, border
from geocap.imagery.scale import ModelScale, TileSize
from geocap.imagery.sheet import TOO_LARGE_REMEDY, inspect_sheet

# An image of up to TILE_PX a side is a tile. A larger one is if it covers little enough ground.
TILE_PX, MAX_PX = 1024, 4096


@dataclass(frozen=True)
class Picture:
    rgb: NDArray[np.uint8]  # (rows, columns, 3), the longer side being the model's
    valid: NDArray[np.bool_]
    footprint: shapely.Polygon | None  # in WGS 84
    width_m: float | None  # of the longer side
    files: tuple[Path, ...]  # all that it was read from

    def squared(self) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """`rgb` and `valid`, mirrored out to a square: flat fill would look like a field."""
        beyond = [(0, max(self.valid.shape) - side) for side in self.valid.shape]
        rgb = np.pad(self.rgb, [*beyond, (0, 0)], "symmetric")
        return rgb, np.pad(self.valid, beyond, "symmetric")


def read_picture(source: Source, options: ReadOptions, model: ModelScale) -> Picture:
    """Raises SceneError for an image that is damaged, too large, or of unknown bands."""
    sheet = inspect_sheet(source, options, max_side_px=MAX_PX)
    place = sheet.placement
    side_px = max(place.width, place.height)
    footprint, width_m = _locate(place)
    if not _is_one_tile(side_px, width_m, options.tile_size, model):
        ground_size = f" ({width_m:,.0f} m)" if width_m else ""
        raise SceneError(
            f"{source.name} is too large to be one tile, at {place.width} by {place.height} "
            f"pixels{ground_size}. {TOO_LARGE_REMEDY} To take it as one tile, give "
            f"--tile-size {side_px}px."
        )
    unplaced = replace(sheet, placement=Placement(place.width, place.height, None, PICTURE))
    mosaic = assemble([unplaced], ReadOptions(tile_size=TileSize(side_px, "px")), model)
    pixels = mosaic.read(0, 0, mosaic.frame.width, mosaic.frame.height)
    mosaic.close()
    for error in pixels.errors.values():
        raise SceneError(error)
    return Picture(pixels.rgb, pixels.valid, footprint, width_m, mosaic.files)


def _is_one_tile(
    side_px: int, width_m: float | None, tile_size: TileSize | None, model: ModelScale
) -> bool:
    widest_m = model.resolution_m[1] * model.size_px
    if tile_size and tile_size.unit == "m":
        widest_m = max(widest_m, tile_size.value * 1.01)
    if side_px <= TILE_PX or (tile_size and tile_size.unit == "px" and side_px <= tile_size.value):
        return True
    return width_m is not None and width_m <= widest_m


def _locate(place: Placement) -> tuple[shapely.Polygon | None, float | None]:
    if place.crs is None or not (size := place.pixel_size()) > 0:
        return None, None
    footprint = None
    with suppress(SceneError):  # on another planet
        corners = place.in_crs(border(place.width, place.height, 1), ground.parse_crs("EPSG:4326"))
        around_pole = np.ptp(corners[:, 0]) > 180 and not ground.full_turn(place.crs)
        if np.isfinite(corners).all() and not around_pole:
            footprint = shapely.orient_polygons(shapely.Polygon(corners))
    return footprint, size * max(place.width, place.height)
