"""Sheets that touch or overlap, read as one picture."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.imagery.decode import BLACK, FAILED, MISSING, states
from geocap.imagery.frame import Frame
from geocap.imagery.resample import Layer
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
    fingerprint: str  # changes whenever the pixels read would
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(layer.level.sheet.source.name for layer in self.layers)

    @cached_property
    def outline(self) -> shapely.Geometry:
        """Where the sheets lie, with their nodata, in the frame's pixels."""
        return shapely.union_all([layer.outline for layer in self.layers])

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
        hits = shapely.intersects([layer.outline for layer in self.layers], box)
        return [int(i) for i in np.flatnonzero(hits)]

    def read(self, col: int, row: int, width: int, height: int) -> Pixels:
        """A window, which may hang over the frame's edges. Corrupt data is marked, not raised."""
        canvas = np.zeros((height, width, 4), np.uint8)
        words = canvas.view(np.uint32)[..., 0]
        sheet = np.full((height, width), -1, np.int32)
        errors, found = {}, False
        spool = spool_for(self.fingerprint, self.frame.width)
        for i in self._sheets_in(col, row, width, height):
            left, top, right, bottom = (
                np.floor(self.layers[i].outline.bounds).astype(int)
                + _SLACK_PX * np.array([-1, -1, 1, 1])
            ).tolist()
            rows = range(max(row, top, 0), min(row + height, bottom, self.frame.height))
            columns = range(max(col, left, 0), min(col + width, right, self.frame.width))
            part = np.s_[
                rows.start - row : rows.stop - row, columns.start - col : columns.stop - col
            ]
            free = sheet[part] < 0
            if not (rows and columns and free.any()):
                continue
            decoded = partial(spool.read, i, self.layers[i].level)
            patch = self.layers[i].read(self.frame, decoded, rows, columns)
            if patch is None:
                continue
            state, found = states(patch.pixels), True
            taken = free & (state != MISSING)
            np.copyto(words[part], patch.pixels.view(np.uint32)[..., 0], where=taken)
            np.copyto(sheet[part], i, where=taken)
            if patch.error and (taken & (state == FAILED)).any():
                errors[i] = f"Part of {self.names[i]} is corrupt: {patch.error}."
        if not found:
            nowhere = np.zeros((height, width), bool)
            return Pixels(np.zeros((height, width, 3), np.uint8), nowhere, nowhere, sheet, {})
        state = states(canvas)
        failed = state == FAILED
        if errors:
            words[failed] = 0
        rgb = np.asarray(cv2.cvtColor(canvas, cv2.COLOR_RGBA2RGB), np.uint8)
        return Pixels(rgb, state >= BLACK, failed, sheet, errors)

    def close(self) -> None:
        """Free the temporary files that reading may have made. The mosaic stays readable."""
        drop_spool(self.fingerprint)
