"""The first stage: read a batch of tiles with the model. This is the work that gets saved."""

import json
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from geocap.imagery.frame import Frame
from geocap.imagery.grid import Box, Tile
from geocap.imagery.mosaic import Mosaic, Pixels
from geocap.model.reading import MaskSource
from geocap.pipeline.wide_view import reweighed, wide_scores, wide_windows
from geocap.vector.pieces import TileCaption
from geocap.vector.scores import top_scores
from geocap.vector.votes import looks_of

if TYPE_CHECKING:
    from geocap.model.model import Model

RECORD_VERSION = 3  # part of the saved work's fingerprint
NO_SHEET = -1


@dataclass(frozen=True)
class Batch:
    """Neighbouring tiles that are read from the scene in one window."""

    mosaic: Mosaic
    tiles: tuple[Tile, ...]
    beam: int | None
    masks: MaskSource
    # By tile, the checksums of saved records. A tile whose pixels still have one is left out.
    checksums: Mapping[int, bytes | None] = field(default_factory=dict)

    def wide_windows(self, model: "Model") -> dict[Tile, Box]:
        return (
            wide_windows(self.mosaic.frame, self.tiles, model) if self.masks == "grounded" else {}
        )

    def read(self, model: "Model") -> tuple[Box, Pixels]:
        windows = [*(tile.window for tile in self.tiles), *self.wide_windows(model).values()]
        box = reduce(Box.span, windows)
        return box, self.mosaic.read(box.left, box.top, box.width, box.height)


@dataclass(frozen=True)
class PackedTile:
    index: int
    record: bytes  # empty for a tile with no data
    checksum: bytes  # of the pixels that it was made from


@dataclass(frozen=True)
class TileRecord:
    """All that later stages need of a tile that has data. It has an error, or else the rest."""

    tile: Tile
    sheets: NDArray[np.int32]  # over the core: each pixel's sheet, or NO_SHEET for nodata
    error: str | None = None
    caption: TileCaption | None = None
    scores: NDArray[np.uint8] | None = None  # over the window, from `top_scores`
    looks: NDArray[np.uint8] | None = None  # the same, from `looks_of`

    def pack(self) -> bytes:
        uniform = (self.sheets == self.sheets[0, 0]).all()
        sheets = np.ascontiguousarray(self.sheets[:1, :1] if uniform else self.sheets, "<i4")
        arrays = [array for array in (sheets, self.scores, self.looks) if array is not None]
        header = json.dumps([self.error, self.caption, *(array.shape for array in arrays)])
        return zlib.compress(b"".join([header.encode(), b"\n", *(a.tobytes() for a in arrays)]), 1)

    @classmethod
    def unpack(cls, tile: Tile, packed: bytes) -> "TileRecord":
        header, _, body = zlib.decompress(packed).partition(b"\n")
        error, caption, (rows, columns), *shapes = json.loads(header)
        stored = np.frombuffer(body, "<i4", rows * columns).reshape(rows, columns)
        sheets = np.broadcast_to(stored, (tile.core.height, tile.core.width))
        if error:
            return cls(tile, sheets, error)
        index, text, score, nouns = caption
        rest = np.frombuffer(body, np.uint8, offset=stored.nbytes).copy()
        scores, looks = map(np.reshape, np.split(rest, [math.prod(shapes[0])]), shapes)
        return cls(tile, sheets, None, TileCaption(index, text, score, tuple(nouns)), scores, looks)


def read_batch(model: "Model", batch: Batch) -> list[TileRecord]:
    """A record for each tile whose core has data."""
    return _records(model, batch, *batch.read(model))


def _records(model: "Model", batch: Batch, box: Box, pixels: Pixels) -> list[TileRecord]:
    frame, records, readable = batch.mosaic.frame, [], []
    for tile in batch.tiles:
        core = tile.core.within(box)
        if pixels.failed[core].any():
            sheet = int(pixels.sheet[core][pixels.failed[core]][0])
            records.append(TileRecord(tile, pixels.sheet[core], pixels.errors[sheet]))
        elif pixels.valid[core].any():
            readable.append(tile)

    def cut(window: Box) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        return cut_window(pixels, box, window, frame)

    wide = batch.wide_windows(model)
    from_afar = cache(lambda window: wide_scores(model, *cut(window)))
    for start in range(0, len(readable), model.batch_tiles):
        tiles = readable[start : start + model.batch_tiles]
        rgbs, valids = map(np.stack, zip(*(cut(tile.window) for tile in tiles), strict=True))
        readings = model.read(rgbs, valids, beam=batch.beam, masks=batch.masks)
        for tile, rgb, valid, reading in zip(tiles, rgbs, valids, readings, strict=True):
            best = reading.captions[0]
            caption = TileCaption(tile.index, best.text, float(best.score), best.nouns)
            sheets = pixels.sheet[tile.core.within(box)]
            scores = reading.scores
            if wide:
                rows, columns = tile.window.in_cells().within(wide[tile].in_cells())
                scores = reweighed(scores, from_afar(wide[tile])[:, rows, columns], model.lexicon)
            top = top_scores(scores, valid)
            records.append(TileRecord(tile, sheets, None, caption, top, looks_of(rgb, valid)))
    return records


def cut_window(
    pixels: Pixels, box: Box, window: Box, frame: Frame
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """A window's colours and validity from pixels of `box`, mirrored where it overhangs the frame.

    Even a strip of flat fill one pixel wide looks to the model like the edge of a field.
    """
    inside = window.overlap(Box(0, 0, frame.width, frame.height))
    rgb, valid = pixels.rgb[inside.within(box)], pixels.valid[inside.within(box)]
    if inside == window:
        return rgb, valid
    beyond = [(0, window.bottom - inside.bottom), (0, window.right - inside.right)]
    return np.pad(rgb, [*beyond, (0, 0)], "symmetric"), np.pad(valid, beyond, "symmetric")


def read_packed(model: "Model", batch: Batch) -> list[PackedTile]:
    """The tiles that are new or have changed, ready to be saved."""
    box, pixels = batch.read(model)
    wide, checksum = batch.wide_windows(model), cache(partial(_checksum, pixels, box))
    sums = {tile.index: checksum(wide.get(tile, tile.window)) for tile in batch.tiles}
    tiles = tuple(one for one in batch.tiles if sums[one.index] != batch.checksums.get(one.index))
    records = _records(model, replace(batch, tiles=tiles), box, pixels)
    packed = {record.tile.index: record.pack() for record in records}
    return [PackedTile(one.index, packed.get(one.index, b""), sums[one.index]) for one in tiles]


def _checksum(pixels: Pixels, box: Box, window: Box) -> bytes:
    arrays = (array[window.within(box)] for array in (pixels.rgb, pixels.valid, pixels.failed))
    return b"".join(zlib.crc32(array.tobytes()).to_bytes(4) for array in arrays)
