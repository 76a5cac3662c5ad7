"""Sheets that touch or overlap, read as one picture."""

import uuid
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.imagery.decode import BLACK, FAILED, MISSING, states
from geocap.imagery.frame import Frame
from geocap.imagery.resample import Layer, Piece
from geocap.imagery.spool import drop_spool, spool_for

# An outline is straight between its points, and a sheet's edge in another CRS is not quite.
_SLACK_PX = 3


@dataclass(frozen=True)
class Pixels:
    """A window of a mosaic's frame."""

    rgb: NDArray[np.uint8]  # (rows, columns, 3); 0 where not valid
    valid: NDArray[np.bool_]
    failed: NDArray[np.bool_]  # corrupt in the file, and so not valid
    sheet: NDArray[np.int32]  # the index of each pixel's sheet; -1 if neither valid nor failed
    errors: dict[int, str]  # what went wrong, for each sheet that has failed pixels


@dataclass(frozen=True)
class Mosaic:
    """A description that holds no open file: any thread or process can read from it."""

    frame: Frame
    layers: tuple[Layer, ...]  # where they overlap, the first that has data wins
    native_m: float | None  # the finest sheet's resolution
    fingerprint: str  # changes whenever the pixels read would, unless they are on a server
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    # Not the fingerprint, or a Dask worker would serve a later run with what it fetched for this.
    spool_key: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(layer.level.sheet.source.name for layer in self.layers)

    @cached_property
    def outline(self) -> shapely.Geometry:
        """Where the sheets lie, with their nodata, in the frame's pixels."""
        sheets = shapely.union_all([layer.outline for layer in self.layers])
        return sheets & shapely.box(0, 0, self.frame.width, self.frame.height)

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree([layer.outline for layer in self.layers])

    @cached_property
    def remote(self) -> bool:
        return any(layer.level.sheet.remote for layer in self.layers)

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(path for layer in self.layers for path in layer.level.sheet.files)

    @property
    def bands(self) -> str:
        return "; ".join(dict.fromkeys(str(layer.level.sheet.bands) for layer in self.layers))

    @property
    def contrast(self) -> str:
        return "; ".join(dict.fromkeys(str(layer.level.contrast) for layer in self.layers))

    def is_empty(self, col: int, row: int, width: int, height: int) -> bool:
        """Whether no sheet lies in the window. It reads nothing."""
        return not self._sheets_in(col, row, width, height)

    def _sheets_in(self, col: int, row: int, width: int, height: int) -> list[int]:
        right, bottom = min(col + width, self.frame.width), min(row + height, self.frame.height)
        if right <= max(col, 0) or bottom <= max(row, 0):
            return []
        box = shapely.box(col - _SLACK_PX, row - _SLACK_PX, right + _SLACK_PX, bottom + _SLACK_PX)
        return sorted(self._index.query(box, "intersects").tolist())

    def read(self, col: int, row: int, width: int, height: int) -> Pixels:
        """A window, which may hang over the frame's edges. Corrupt data is marked, not raised."""
        canvas = _Canvas(height, width)
        spool = spool_for(self.spool_key, self.frame.width)
        errors = {}
        for i in self._sheets_in(col, row, width, height):
            layer = self.layers[i]
            left, top, right, bottom = (int(edge) for edge in layer.outline.bounds)
            rows = _common(range(row, row + height), top, bottom, self.frame.height)
            columns = _common(range(col, col + width), left, right, self.frame.width)
            part = np.s_[
                rows.start - row : rows.stop - row, columns.start - col : columns.stop - col
            ]
            if rows and columns and canvas.has_room(part):
                piece = layer.read(self.frame, partial(spool.read, i, layer.level), rows, columns)
                if piece is not None and canvas.paint(part, piece, i):
                    errors[i] = f"Part of {self.names[i]} is corrupt: {piece.error}."
        return canvas.finish(errors)

    def close(self) -> None:
        """Free the temporary files that reading may have made. The mosaic stays readable."""
        drop_spool(self.spool_key)


def _common(span: range, first: int, last: int, size: int) -> range:
    """The part of a span that is on the frame, and near a sheet that lies from first to last."""
    return range(max(span.start, first - _SLACK_PX, 0), min(span.stop, last + _SLACK_PX, size))


class _Canvas:
    """A window being filled, sheet by sheet.

    The first sheet with data owns a pixel. Where that is on its very rim and another sheet reaches
    further, the colour is the other's, so that overlapping sheets join without a trace.
    """

    def __init__(self, height: int, width: int) -> None:
        self._pixels = np.zeros((height, width, 4), np.uint8)
        self._words = self._pixels.view(np.uint32)[..., 0]
        self._sheet = np.full((height, width), -1, np.int32)
        self._rims = np.zeros((height, width), np.uint8)
        self._blank = True

    def has_room(self, part: tuple[slice, slice]) -> bool:
        return self._blank or bool(self._sheet[part].min() < 0 or self._rims[part].any())

    def paint(self, part: tuple[slice, slice], piece: Piece, sheet: int) -> bool:
        """Returns whether any of the pixels that the sheet now owns is corrupt."""
        state = states(piece.pixels)
        owned = (self._sheet[part] < 0) & (state != MISSING)
        painted = owned | ((piece.rims < self._rims[part]) & (state >= BLACK))
        np.copyto(self._sheet[part], sheet, where=owned)
        np.copyto(self._words[part], piece.pixels.view(np.uint32)[..., 0], where=painted)
        np.copyto(self._rims[part], piece.rims * (state >= BLACK), where=painted)
        self._blank = False
        return bool(piece.error and (owned & (state == FAILED)).any())

    def finish(self, errors: dict[int, str]) -> Pixels:
        if self._blank:
            nowhere = np.zeros(self._sheet.shape, bool)
            return Pixels(
                np.zeros((*nowhere.shape, 3), np.uint8), nowhere, nowhere, self._sheet, {}
            )
        state = states(self._pixels)
        failed = state == FAILED
        if errors:
            self._words[failed] = 0
        rgb = np.asarray(cv2.cvtColor(self._pixels, cv2.COLOR_RGBA2RGB), np.uint8)
        return Pixels(rgb, state >= BLACK, failed, self._sheet, errors)
