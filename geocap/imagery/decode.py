"""A sheet's pixels as 8-bit colour, reduced by a whole factor, with what is missing or corrupt."""

import math
import re
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from geocap.errors import SceneError
from geocap.imagery.access import GDAL_ERRORS, gdal_settings, open_dataset, strictly
from geocap.imagery.contrast import Contrast
from geocap.imagery.sheet import Sheet

# A pixel's state, held as its fourth channel. BLACK may be a collar or may be ground.
MISSING, FAILED, BLACK, GROUND = 0, 1, 2, 3
# Source pixels decoded at a time.
_CHUNK_PX = 1 << 21
_NETWORK_PAUSES_S = (0.5, 2.0)
_CUT_OFF = re.compile(r"(?i)read error|got \d+ bytes|cannot read|seek error|http error")


@dataclass(frozen=True)
class Level:
    """A sheet at the size it is decoded at: one of its overviews, averaged over boxes of pixels."""

    sheet: Sheet
    contrast: Contrast
    overview: int | None
    shape: tuple[int, int]  # of the overview
    box: tuple[int, int]  # rows, columns

    @property
    def height(self) -> int:
        return math.ceil(self.shape[0] / self.box[0])

    @property
    def width(self) -> int:
        return math.ceil(self.shape[1] / self.box[1])


@dataclass(frozen=True)
class Patch:
    pixels: NDArray[np.uint8]  # (rows, columns, 4): red, green, blue and state
    error: str | None = None


class Decoder:
    """Reads one level. It keeps the file open until closed, and serves one thread at a time."""

    def __init__(self, level: Level) -> None:
        self.level = level
        self._sheet = level.sheet
        self._stack = ExitStack()
        self._dataset: Any = None
        self._error: str | None = None
        self._broken_from = level.shape[0]  # a top-down format is lost from its first bad row on

    def close(self) -> None:
        self._stack.close()
        self._dataset = None

    def read(self, rows: range, columns: range) -> Patch:
        level = self.level
        (tall, wide), (height, width) = level.box, level.shape
        pixels = np.empty((len(rows), len(columns), 4), np.uint8)
        words = pixels.view(np.uint32)
        # Striped files are read in whole rows of the window, so that no strip is decoded twice.
        across = len(columns)
        if not self._sheet.storage.striped:
            across = max(1, 4096 // wide)
        down = max(1, _CHUNK_PX // (min(across, len(columns)) * wide * tall))
        with gdal_settings(self._sheet.source):
            for j in range(0, len(columns), across):
                for i in range(0, len(rows), down):
                    part_rows, part_columns = rows[i : i + down], columns[j : j + across]
                    colour, state = self._salvage(
                        range(part_rows.start * tall, min(part_rows.stop * tall, height)),
                        range(part_columns.start * wide, min(part_columns.stop * wide, width)),
                    )
                    words[i : i + down, j : j + across] = self._finish(colour, state).view(
                        np.uint32
                    )
        return Patch(pixels, self._error)

    def _finish(self, colour: NDArray[Any], state: NDArray[np.uint8]) -> NDArray[Any]:
        contrast = self.level.contrast
        if not state.any():
            return np.zeros((1, 1, 4), np.uint8)
        if state.min() == GROUND and not colour[:, 0, 0].any() and not colour.any():
            return np.array([[[0, 0, 0, BLACK]]], np.uint8)
        if state.min() < GROUND:
            colour = np.where(state == GROUND, colour, colour.dtype.type(0))
        if colour.dtype != np.uint8:
            colour = colour.astype(np.float32, copy=False)
        if self.level.box != (1, 1):
            colour, state = _average(colour, state, self.level.box)
        if len(colour) == 1 and len(contrast.low) == 3:
            colour = colour.repeat(3, axis=0)
        rgb = contrast.apply(colour)
        state = state - (contrast.is_black(colour) & (state == GROUND))
        return cv2.merge([*(list(rgb) * (3 // len(rgb))), state])

    def _salvage(self, rows: range, columns: range) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        """Read what can be read, halving a window that fails until only the bad blocks are left."""
        if rows.start < self._broken_from:
            try:
                return self._fetch(rows, columns)
            except GDAL_ERRORS as error:
                self._error = self._error or self._sheet.source.explain(error)
                self.close()  # or GDAL would serve from its cache what it made of the damage
            tall, wide = self._sheet.storage.block
            if halves := _halves(rows, tall):
                return _join([self._salvage(half, columns) for half in halves], axis=-2)
            if halves := _halves(columns, wide):
                return _join([self._salvage(rows, half) for half in halves], axis=-1)
            if self._sheet.storage.sequential:
                self._broken_from = rows.start
        bands = self._sheet.bands
        shape = len(rows), len(columns)
        planes = 3 if bands.palette else len(bands.colour)
        return np.zeros((planes, *shape), np.uint8), np.full(shape, FAILED, np.uint8)

    def _fetch(self, rows: range, columns: range) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        """A server's failure is not corruption: it is retried, and then stops the run."""
        source = self._sheet.source
        window = Window(columns.start, rows.start, len(columns), len(rows))
        for pause_s in (*_NETWORK_PAUSES_S, None):
            try:
                return self._read_window(window)
            except (SceneError, *GDAL_ERRORS) as error:
                complaint = source.explain(error)
                cut_off = isinstance(error, SceneError) or _CUT_OFF.search(complaint)
                if not (self._sheet.remote and cut_off):
                    raise
            self.close()
            if pause_s is not None:
                time.sleep(pause_s)
        raise SceneError(
            f"The server stopped sending {source.name} ({complaint}). "
            "Check the network and your access, then run the same command again."
        )

    def _read_window(self, window: Window) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        if self._dataset is None:
            self._dataset = open_dataset(self._sheet.source, self._stack, self.level.overview)
        bands = self._sheet.bands
        with strictly():
            colour, valid = bands.split(self._dataset.read(bands.indexes, window=window))
        if bands.masked:
            valid &= self._dataset.read_masks(bands.colour[0], window=window) > 0
        return colour, valid.view(np.uint8) * np.uint8(GROUND)


def _halves(span: range, block: int) -> tuple[range, range] | None:
    """The span cut at the block edge nearest its middle, unless it lies within one block."""
    first, last = span.start // block, span[-1] // block
    cut = (first + last + 1) // 2 * block
    return (range(span.start, cut), range(cut, span.stop)) if first < last else None


def _join(
    parts: list[tuple[NDArray[Any], NDArray[np.uint8]]], axis: int
) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    colours, states = zip(*parts, strict=True)
    return np.concatenate(colours, axis), np.concatenate(states, axis)


def _average(
    colour: NDArray[Any], state: NDArray[np.uint8], box: tuple[int, int]
) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """The mean of the valid pixels in each box. A box is valid if half of it is."""
    height, width = (math.ceil(n / side) for n, side in zip(state.shape, box, strict=True))
    below, right = height * box[0] - state.shape[0], width * box[1] - state.shape[1]

    def mean(plane: NDArray[Any]) -> NDArray[Any]:
        if below or right:
            plane = cv2.copyMakeBorder(plane, 0, below, 0, right, cv2.BORDER_REPLICATE)
        return cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)

    means = np.stack([mean(plane) for plane in colour])
    if state.min() == GROUND:
        return means, np.full((height, width), GROUND, np.uint8)
    share = mean((state == GROUND).astype(np.float32))
    reduced = np.where(share >= 0.5, np.uint8(GROUND), np.uint8(MISSING))
    if (failed := state == FAILED).any():
        reduced[mean(failed.astype(np.float32)) > 0] = FAILED
    scaled = means / np.where(share > 0.9999, np.float32(1), np.maximum(share, 0.5))
    if means.dtype == np.uint8:
        scaled = np.rint(np.minimum(scaled, 255))
    return scaled.astype(means.dtype), reduced
