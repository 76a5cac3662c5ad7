"""From tiles' records to a raster of nouns: blend, vote, choose, sieve and select."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from geocap.imagery.grid import OVERLAP_PX, Box, TileGrid
from geocap.imagery.opening import open_mosaics
from geocap.imagery.sources import Scene
from geocap.model.lexicon import Lexicon
from geocap.model.reading import CELL_PX
from geocap.pipeline.progress import Reporter
from geocap.pipeline.rules import Rules, Selection
from geocap.pipeline.settings import RunSettings
from geocap.pipeline.tiles import NO_SHEET, Batch, TileRecord, read_batch
from geocap.vector.labels import FAILED, NODATA, UNMAPPED, Labels
from geocap.vector.patches import drop_small, sieve
from geocap.vector.pieces import TileCaption
from geocap.vector.scores import Blend, top_scores
from geocap.vector.votes import LOOK_PLANES, VOTE_MARGIN, looks_of, vote

if TYPE_CHECKING:
    from geocap.model.model import Model


@dataclass(frozen=True)
class LabelledImage:
    """What `run` would turn into polygons, on the working grid."""

    labels: Labels  # see geocap.vector.labels
    scores: NDArray[np.float32]  # the chance that each pixel's label is right
    captions: tuple[TileCaption, ...]  # one for each tile with data


def label_image(image: Scene, model: "Model", settings: RunSettings | None = None) -> LabelledImage:
    """Label one small image whole, on this thread, by the same steps as `run`."""
    settings = settings or RunSettings()
    (mosaic,) = open_mosaics([image], model, settings.read_options())
    grid = TileGrid(mosaic.frame.width, mosaic.frame.height, model.size_px)
    rules = Rules.of(Selection.of(model, settings, Reporter()), mosaic.frame, settings)
    batch = Batch(mosaic, tuple(grid.tiles_in(grid.box)), settings.beam, settings.masks)
    records = read_batch(model, batch)
    mosaic.close()
    labels, scores = label_box(grid.box, records, grid.box, model.lexicon, rules)
    labels = _keeping(rules.selection.nouns, model.nouns)[labels]
    captions = tuple(record.caption for record in records if record.caption)
    return LabelledImage(labels, scores, captions)


def label_tile(
    lexicon: Lexicon,
    scores: NDArray[np.float32],
    rgb: NDArray[np.uint8],
    valid: NDArray[np.bool_] | None = None,
    *,
    voting: bool = True,
) -> NDArray[np.uint8]:
    """The plane of a reading's scores that wins each pixel, in a tile that has no neighbours."""
    planes, cells, _ = scores.shape
    margin, whole = voting * VOTE_MARGIN, np.ones(cells, np.float32)
    blend = Blend.empty(cells + 2 * margin, cells + 2 * margin, planes - 1)
    blend.add(top_scores(scores, valid), (margin, margin), (whole, whole))
    if voting:
        looks = np.pad(looks_of(rgb, valid), [(margin, margin), (margin, margin), (0, 0)])
        blend = vote(blend, looks, lexicon)
    return np.roll(np.arange(planes, dtype=np.uint8), 1).take(blend.labels())


def label_box(
    box: Box, records: Sequence[TileRecord], extent: Box, lexicon: Lexicon, rules: Rules
) -> tuple[Labels, NDArray[np.float32]]:
    """The labels in a box and their scores, from the tiles within `rules.reach_px` of it.

    `extent` is the whole grid. Nouns that were not selected are still there.
    """
    region, nouns = box.grown(rules.halo_px).aligned(), lexicon.nouns
    margin = rules.voting * VOTE_MARGIN
    wide = region.grown(margin * CELL_PX)
    blend = _blend(wide, records, extent, len(nouns))
    chosen = (vote(blend, _looks(wide, records), lexicon) if rules.voting else blend).labels()
    labels = np.full_like(chosen, NODATA)
    cores = [(record, record.tile.core.overlap(region)) for record in records]
    for record, core in cores:
        has_data = record.sheets[core.within(record.tile.core)] != NO_SHEET
        values = np.uint8(FAILED) if record.error else chosen[core.within(region)]
        np.copyto(labels[core.within(region)], values, where=has_data)
    sieve(labels, rules.min_px)
    if rules.selection.only_captioned:
        for record, core in cores:
            if record.caption:
                place = core.within(region)
                labels[place] = _keeping(frozenset(record.caption.nouns), nouns)[labels[place]]
        drop_small(labels, rules.min_px)
    # The scores from before the vote: the model's own are the calibrated ones.
    scores = blend.trimmed(margin).scores(labels)
    return labels[box.within(region)], scores[box.within(region)]


def _blend(region: Box, records: Sequence[TileRecord], extent: Box, nouns: int) -> Blend:
    cells = region.in_cells()
    blend = Blend.empty(cells.height, cells.width, nouns)
    for record in records:
        if record.scores is None:
            continue
        window, core = record.tile.window, record.tile.core
        corner = (window.top - region.top) // CELL_PX, (window.left - region.left) // CELL_PX
        by_row = _fade(window.top, window.bottom, core.top, core.bottom, extent.bottom)
        by_column = _fade(window.left, window.right, core.left, core.right, extent.right)
        blend.add(record.scores, corner, (by_row, by_column))
    return blend


def _looks(region: Box, records: Sequence[TileRecord]) -> NDArray[np.uint8]:
    cells = region.in_cells()
    looks = np.zeros((cells.height, cells.width, LOOK_PLANES), np.uint8)
    for record in records:
        if record.looks is not None:
            core = record.tile.core.in_cells().overlap(cells)
            looks[core.within(cells)] = record.looks[core.within(record.tile.window.in_cells())]
    return looks


def _fade(start: int, stop: int, first_cut: int, last_cut: int, end: int) -> NDArray[np.float32]:
    """Each cell's weight along one axis: a half on a cut between two tiles' cores."""
    centres = np.arange(start + CELL_PX / 2, stop, CELL_PX, dtype=np.float32)
    depth = np.minimum(
        centres - (first_cut if first_cut > 0 else -np.inf),
        (last_cut if last_cut < end else np.inf) - centres,
    )
    weights: NDArray[np.float32] = (0.5 + depth / OVERLAP_PX).clip(0, 1)
    return weights


def _keeping(kept: frozenset[str], nouns: Sequence[str]) -> Labels:
    """A table from each label to itself, or to UNMAPPED for a noun that is not kept."""
    table = np.arange(256, dtype=np.uint8)
    table[[label for label, noun in enumerate(nouns, 1) if noun not in kept]] = UNMAPPED
    return table
