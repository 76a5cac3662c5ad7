"""The last stage: join blocks' pieces, put them on the ground, and write them."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.output.geopackage import GeoPackage
from geocap.output.layers import MASKS, TILES
from geocap.output.styles import masks_style, tiles_style
from geocap.pipeline.blocks import Footprint, MappedBlock
from geocap.pipeline.plan import Plan
from geocap.pipeline.summary import Summary
from geocap.vector.joining import Joiner
from geocap.vector.pieces import Piece


def write_features(
    package: GeoPackage, plans: Sequence[Plan], blocks: Iterable[MappedBlock], crs: str | None
) -> Summary:
    """Fill and style both layers, in the CRS given."""
    summary = Summary(in_metres=crs is not None)
    summary.scene_area = sum(_areas(plan, [plan.ground]).sum() for plan in plans)
    for number, same_plan in groupby(blocks, lambda block: block.plan):
        plan, joiner = plans[number], Joiner()
        for block in same_plan:
            _write_tiles(package, plan, block.footprints, crs, summary)
            _write_masks(package, plan, joiner.add(block.box, block.pieces), crs, summary)
        _write_masks(package, plan, list(joiner.finish()), crs, summary)
    package.set_style(MASKS, masks_style([noun for noun, _ in summary.largest_first()]))
    package.set_style(TILES, tiles_style())
    return summary


def _write_masks(
    package: GeoPackage, plan: Plan, pieces: Sequence[Piece], crs: str | None, summary: Summary
) -> None:
    large = shapely.area([piece.polygon for piece in pieces]) >= plan.rules.min_written_px
    pieces = [piece for piece, is_large in zip(pieces, large, strict=True) if is_large]
    if not pieces:
        return
    polygons = [piece.polygon for piece in pieces]
    captions = [piece.caption() for piece in pieces]
    areas = _areas(plan, polygons).tolist()
    columns: dict[str, Sequence[Any]] = {
        "noun": [piece.noun for piece in pieces],
        "caption": [caption.text for caption in captions],
        "in_caption": [one.noun in its.nouns for one, its in zip(pieces, captions, strict=True)],
        "score": [round(piece.score, 4) for piece in pieces],
        "area_m2": areas if crs else [None] * len(pieces),
        "tile_id": [plan.first_tile_id + caption.tile for caption in captions],
        "source": [plan.mosaic.names[piece.sheet] for piece in pieces],
    }
    package.append(MASKS, plan.mosaic.frame.to_crs(polygons, crs), columns)
    for piece, area in zip(pieces, areas, strict=True):
        summary.add(piece.noun, area)


def _write_tiles(
    package: GeoPackage, plan: Plan, tiles: Sequence[Footprint], crs: str | None, summary: Summary
) -> None:
    if not tiles:
        return
    polygons = [tile.polygons for tile in tiles]
    columns: dict[str, Sequence[Any]] = {
        "tile_id": [plan.first_tile_id + tile.tile for tile in tiles],
        "caption": [tile.caption and tile.caption.text for tile in tiles],
        "score": [tile.caption and tile.caption.score for tile in tiles],
        "nouns": [None if tile.error else ",".join(tile.nouns) for tile in tiles],
        "valid_fraction": [tile.valid_fraction for tile in tiles],
        "error": [tile.error for tile in tiles],
        "source": [plan.mosaic.names[tile.sheet] for tile in tiles],
    }
    package.append(TILES, plan.mosaic.frame.to_crs(polygons, crs), columns)
    summary.tiles += len(tiles)
    for tile, area in zip(tiles, _areas(plan, polygons).tolist(), strict=True):
        if tile.error:
            summary.failed_area += area
            summary.failed_tiles += 1
            summary.first_error = summary.first_error or tile.error
        else:
            summary.read_area += area


def _areas(plan: Plan, polygons: Sequence[Any]) -> NDArray[np.float64]:
    frame = plan.mosaic.frame
    return np.nan_to_num(frame.area_m2(polygons) if frame.crs else shapely.area(polygons))
