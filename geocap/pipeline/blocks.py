"""The second stage: a block of tiles' records to pieces of polygons and to footprints."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from geocap.imagery.grid import Box, Tile
from geocap.model.lexicon import Lexicon
from geocap.pipeline.labelling import label_box
from geocap.pipeline.rules import Rules
from geocap.pipeline.tiles import NO_SHEET, TileRecord
from geocap.vector.labels import NODATA
from geocap.vector.outlines import outline
from geocap.vector.pieces import Piece, TileCaption, areas_in, clip

if TYPE_CHECKING:
    from geocap.model.model import Model

_ROUNDING_PX = 1e-6


@dataclass(frozen=True)
class Block:
    """All that one block's result depends on, besides the model's nouns."""

    plan: int  # which of the run's grids it is on
    box: Box
    extent: Box  # of the whole grid
    records: tuple[tuple[Tile, bytes], ...]  # packed: its own tiles, and those within reach
    rules: Rules
    area: Any  # the part to map, in pixels; None for all of it


@dataclass(frozen=True)
class Footprint:
    """The ground with data that a tile answers for."""

    tile: int
    polygons: Any  # a MultiPolygon, in pixels
    caption: TileCaption | None
    error: str | None
    nouns: tuple[str, ...]  # those mapped here, largest first
    valid_fraction: float
    sheet: int


@dataclass(frozen=True)
class MappedBlock:
    plan: int
    box: Box
    pieces: list[Piece]
    footprints: list[Footprint]


def map_block(model: "Model", block: Block) -> MappedBlock:
    records = [TileRecord.unpack(tile, packed) for tile, packed in block.records]
    own = [record for record in records if block.box.holds(record.tile.core)]
    pieces = _pieces(block, records, own, model.lexicon)
    mapped: dict[int, dict[str, float]] = {record.tile.index: defaultdict(float) for record in own}
    for piece in pieces:
        for caption, area_px in piece.tiles.items():
            mapped[caption.tile][piece.noun] += area_px
    footprints = [_footprint(record, mapped[record.tile.index], block.area) for record in own]
    return MappedBlock(block.plan, block.box, pieces, [one for one in footprints if one])


def _pieces(
    block: Block, records: Sequence[TileRecord], own: Sequence[TileRecord], lexicon: Lexicon
) -> list[Piece]:
    box, rules, nouns = block.box, block.rules, lexicon.nouns
    labels, scores = label_box(box.grown(1), records, block.extent, lexicon, rules)
    patches, polygons = outline(labels, rules.tolerance_px, rules.min_px)
    selected = [label for label, noun in enumerate(nouns, 1) if noun in rules.selection.nouns]
    chosen = np.flatnonzero(np.isin(patches.labels, selected))
    polygons = _placed(polygons[chosen], box)
    if block.area is not None:
        polygons, wholes = clip(polygons, block.area)
        chosen = chosen[wholes]
    # What is too small, and cannot grow in the next block, must not be listed in a tile's nouns.
    may_grow = (shapely.bounds(polygons) == box).any(axis=1)
    kept = may_grow | (shapely.area(polygons) >= rules.min_written_px)
    polygons, chosen = polygons[kept], chosen[kept]

    sheets = np.full((box.height, box.width), NO_SHEET, np.int32)
    for record in own:
        sheets[record.tile.core.within(box)] = record.sheets
    captioned = {record.caption: record.tile.core for record in own if record.caption}
    areas = areas_in(polygons, list(captioned.values()))
    tiles: list[dict[TileCaption, float]] = [{} for _ in polygons]
    captions = list(captioned)
    for piece, tile in np.argwhere(areas > _ROUNDING_PX).tolist():
        tiles[piece][captions[tile]] = float(areas[piece, tile])
    return [
        Piece(polygon, nouns[label - 1], score, covered, sheet)
        for polygon, label, score, covered, sheet in zip(
            polygons,
            patches.labels[chosen].tolist(),
            patches.means(scores[1:-1, 1:-1])[chosen].tolist(),
            tiles,
            patches.commonest(sheets)[chosen].tolist(),
            strict=True,
        )
        if covered
    ]


def _footprint(record: TileRecord, mapped: Mapping[str, float], area: Any) -> Footprint | None:
    core, has_data = record.tile.core, record.sheets != NO_SHEET
    if has_data.all():
        parts = np.array([shapely.box(*core)])
    else:
        labels = np.where(has_data, np.uint8(1), np.uint8(NODATA))
        patches, polygons = outline(np.pad(labels, 1, constant_values=NODATA))
        parts = _placed(polygons[patches.labels == 1], core)
    if area is not None:
        parts, _ = clip(parts, area)
    if not len(parts):
        return None
    first, last = record.sheets.min(), record.sheets.max()
    return Footprint(
        tile=record.tile.index,
        polygons=shapely.multipolygons(parts),
        caption=record.caption,
        error=record.error,
        nouns=tuple(sorted(mapped, key=lambda noun: -mapped[noun])),
        valid_fraction=0.0 if record.error else np.count_nonzero(has_data) / has_data.size,
        sheet=int(first if first == last else np.bincount(record.sheets[has_data]).argmax()),
    )


def _placed(polygons: Any, box: Box) -> Any:
    """Moved from an array's own pixels to the grid's."""
    return shapely.transform(polygons, lambda points: points + box[:2])
