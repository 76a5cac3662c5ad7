"""What a run will do on each mosaic: its tiles, in batches to read and blocks to map."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import shapely

from geocap.errors import SceneError, VectorError
from geocap.imagery.frame import Frame
from geocap.imagery.grid import BLOCK_TILES, Box, Tile, TileGrid
from geocap.imagery.mosaic import Mosaic
from geocap.pipeline.progress import Reporter
from geocap.pipeline.rules import Rules, Selection
from geocap.pipeline.settings import RunSettings
from geocap.vector.files import read_areas
from geocap.vector.polygons import polygonal

if TYPE_CHECKING:
    from geocap.model.model import Model

_FEW_TILES = 32


@dataclass(frozen=True)
class Plan:
    """The work on one mosaic."""

    mosaic: Mosaic
    grid: TileGrid
    first_tile_id: int
    rules: Rules
    area: Any  # what --bounds and --aoi leave, in pixels; None for everything
    batch_tiles: int  # the most that the model takes at once

    @cached_property
    def ground(self) -> Any:
        """The part of the sheets that is to be mapped, in pixels."""
        outline = self.mosaic.outline
        return outline if self.area is None else _common(outline, self.area)

    @cached_property
    def box(self) -> Box:
        """Around `ground`."""
        bounds = self.grid.box if self.area is None else self.ground.bounds
        box = Box(*map(math.floor, bounds[:2]), *map(math.ceil, bounds[2:]))
        return box.overlap(self.grid.box)

    @cached_property
    def tile_count(self) -> int:
        return sum(len(tiles) for _, tiles in self.batches())

    def batches(self) -> Iterator[tuple[Box, list[Tile]]]:
        """In reading order, each batch's place and those of its tiles that bear on the result."""
        reach = self.rules.reach_px
        # Whole blocks, or their wide views would be read twice. That pays only in a small job, to
        # give every core some work.
        side = BLOCK_TILES * max(math.isqrt(self.batch_tiles) // BLOCK_TILES, 1)
        side = 2 if len(self.grid) <= _FEW_TILES else side
        for box in self.grid.blocks(side, self.box.grown(reach)):
            if self._is_wanted(box, reach):
                tiles = self.grid.tiles_in(box)
                yield box, [tile for tile in tiles if self._is_wanted(tile.core, reach)]

    def blocks(self) -> Iterator[Box]:
        """In reading order, the blocks that may have something to map."""
        boxes = self.grid.blocks(BLOCK_TILES, self.box)
        return (box for box in boxes if self._is_wanted(box, 0))

    def area_near(self, box: Box) -> Any:
        """As much of `area` as matters to the box, or None if it holds all of the box."""
        near = shapely.box(*box.grown(1))
        return None if self.area is None or self.area.covers(near) else _common(self.area, near)

    def _is_wanted(self, box: Box, reach: int) -> bool:
        if self.area is not None and not self.area.intersects(shapely.box(*box.grown(reach))):
            return False
        return not self.mosaic.is_empty(box.left, box.top, box.width, box.height)


def make_plans(
    mosaics: Sequence[Mosaic], model: "Model", settings: RunSettings, reporter: Reporter
) -> list[Plan]:
    """A plan for each mosaic that --bounds and --aoi leave something of."""
    selection = Selection.of(model, settings, reporter)
    limits = _limits(settings, mosaics[0].frame.crs, reporter)
    plans, first_tile_id = [], 1
    for mosaic in mosaics:
        frame = mosaic.frame
        grid = TileGrid(frame.width, frame.height, model.size_px)
        rules = Rules.of(selection, frame, settings)
        plan = Plan(mosaic, grid, first_tile_id, rules, _area(frame, limits), model.batch_tiles)
        first_tile_id += len(grid)
        if not plan.ground.is_empty:
            plans.append(plan)
    if not plans:
        frame = mosaics[0].frame
        (extent,) = frame.to_crs([mosaics[0].outline], frame.crs)
        option = "--bounds" if settings.aoi is None else "--aoi"
        raise SceneError(
            f"{option} leaves nothing of the imagery. In its own CRS, {mosaics[0].names[0]} spans "
            f"{','.join(f'{value:.9g}' for value in extent.bounds)}: check the area and its CRS."
        )
    return plans


def _limits(
    settings: RunSettings, crs: str | None, reporter: Reporter
) -> list[tuple[Any, str | None]]:
    """The geometries of --bounds and of --aoi, each with its CRS."""
    limits: list[tuple[Any, str | None]] = []
    if bounds := settings.box():
        limits.append(([shapely.box(*bounds)], crs))
    if settings.aoi is not None:
        areas = read_areas(settings.aoi)
        polygons = polygonal(areas.geometry)
        if shapely.is_empty(polygons).all():
            raise VectorError("--aoi holds no polygons. Give areas, not points or lines.")
        if hollow := int(shapely.is_empty(polygons).sum()):
            reporter.warn(
                f"{hollow:,} of the {len(areas):,} features of --aoi are points, lines or damaged, "
                "so they add nothing to the area."
            )
        if areas.crs is None and crs is not None:
            raise VectorError(
                "--aoi has no CRS. Assign one in a GIS; a shapefile needs its .prj beside it."
            )
        if areas.crs is not None and crs is None:
            raise SceneError("The scene has no CRS, so --aoi cannot be placed on it. Give --crs.")
        limits.append((polygons[~shapely.is_empty(polygons)], crs and areas.crs.to_wkt()))
    return limits


def _area(frame: Frame, limits: Sequence[tuple[Any, str | None]]) -> Any:
    area = None
    for geometries, crs in limits:
        limit = shapely.union_all(polygonal(frame.from_crs(geometries, crs)))
        area = limit if area is None else _common(area, limit)
    if area is not None:
        # Snapped, so that bounds that lie on pixel edges leave no slivers from rounding.
        area = shapely.set_precision(shapely.set_precision(area, 2**-12), 0)
        shapely.prepare(area)
    return area


def _common(one: Any, other: Any) -> Any:
    return polygonal([shapely.intersection(one, other)])[0]
