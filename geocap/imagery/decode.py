"""A sheet's pixels as 8-bit colour, reduced by a whole factor, with what is missing or corrupt."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from geocap.errors import SceneError
from geocap.imagery.access import GDAL_ERRORS, gdal_settings, open_dataset, strictly
from geocap.imagery.contrast import Contrast
from geocap.imagery.remote import raise_if_cut_off, retrying
from geocap.imagery.sheet import Sheet

# A pixel's state, held as its fourth channel. BLACK may be a collar or may be ground.
MISSING, FAILED, BLACK, GROUND = 0, 1, 2, 3
# Source pixels decoded at a time.
_CHUNK_PX = 1 << 21


@dataclass(frozen=True)
class Level:
    """A sheet at the size it is decoded at: one of its overviews, averaged over boxes of pixels."""

    sheet: Sheet
    contrast: Contrast
    overview: int | None
    shape: tuple[int, int]  # of the overview
    box: tuple[int, int]  # rows, columns
    lead: tuple[int, int]  # how far before the first pixel the first box starts

    @property
    def height(self) -> int:
        return math.ceil((self.lead[0] + self.shape[0]) / self.box[0])

    @property
    def width(self) -> int:
        return math.ceil((self.lead[1] + self.shape[1]) / self.box[1])


@dataclass(frozen=True)
class Patch:
    pixels: NDArray[np.uint8]  # (rows, columns, 4): red, green, blue and state
    error: str | None = None


Decoded: TypeAlias = Callable[[range, range], Patch | None]  # gives rows and columns of a level


def states(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The fourth channel, in one piece of memory."""
    return np.asarray(cv2.extractChannel(pixels, 3), np.uint8)


class Decoder:
    """Reads one level. It keeps the file open until closed, and serves one thread at a time."""

    def __init__(self, level: Level) -> None:
        self.level = level
        self._sheet = level.sheet
        self._stack = ExitStack()
        self._datasets: dict[int | None, Any] = {}  # by overview
        self._error: str | None = None
        self._broken_from = level.shape[0]  # a top-down format is lost from its first bad row on

    def close(self) -> None:
        self._stack.close()
        self._datasets.clear()

    def read(self, rows: range, columns: range) -> Patch:
        tall, wide = self.level.box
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
                    part = self._part(rows[i : i + down], columns[j : j + across])
                    words[i : i + down, j : j + across] = part.view(np.uint32)
        return Patch(pixels, self._error)

    def is_unwritten(self, rows: range, columns: range) -> bool:
        """Whether a sparse TIFF stores no block there. It would read as nodata or as black."""
        sheet = self._sheet
        if not sheet.storage.may_be_sparse or sheet.bands.palette:
            return False
        with gdal_settings(sheet.source):
            dataset, (rows, columns) = self._open(self.level.overview), self._in_file(rows, columns)
            tall, wide = dataset.block_shapes[0]
            return not any(
                dataset.get_tag_item(f"BLOCK_OFFSET_{x}_{y}", "TIFF", bidx=band)
                for y in range(rows.start // tall, rows[-1] // tall + 1)
                for x in range(columns.start // wide, columns[-1] // wide + 1)
                for band in sheet.bands.colour
            )

    def _in_file(self, rows: range, columns: range) -> tuple[range, range]:
        level = self.level
        down, across = (
            range(max(0, span.start * box - lead), min(span.stop * box - lead, size))
            for span, box, lead, size in zip(
                (rows, columns), level.box, level.lead, level.shape, strict=True
            )
        )
        return down, across

    def _part(self, rows: range, columns: range) -> NDArray[Any]:
        """Pixels of the level; just one, if they are known to be all alike."""
        contrast = self.level.contrast
        colour, state = self._salvage(*self._in_file(rows, columns))
        if not state.any():
            return np.zeros((1, 1, 4), np.uint8)
        if state.min() == GROUND and not colour[:, 0, 0].any() and not colour.any():
            colour, state = colour[:, :1, :1], state[:1, :1]
        if state.min() < GROUND:
            colour = np.where(state == GROUND, colour, colour.dtype.type(0))
        if colour.dtype != np.uint8:
            colour = colour.astype(np.float32, copy=False)
        if self.level.box != (1, 1):
            above, left = self.level.lead
            before = (0 if rows.start else above, 0 if columns.start else left)
            colour, state = _average(colour, state, self.level.box, before)
        if len(colour) == 1 and len(contrast.low) == 3:
            colour = colour.repeat(3, axis=0)
        rgb = contrast.apply(colour)
        state = state - (contrast.is_black(colour) & (state == GROUND))
        return np.asarray(cv2.merge([*(list(rgb) * (3 // len(rgb))), state]))

    def _salvage(self, rows: range, columns: range) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        """Read what can be read, halving a window that fails until only the bad blocks are left."""
        if rows.start < self._broken_from:
            try:
                return retrying(lambda: self._fetch(rows, columns))
            except GDAL_ERRORS as error:
                self._note(error)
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

    def _note(self, error: BaseException) -> None:
        source = self._sheet.source
        self._error = self._error or source.explain(error)
        if "require libjpeg to allocate" in self._error:  # which is no damage
            raise SceneError(
                f"{source.name} is a progressive JPEG, too large to decode in the memory that GDAL "
                "allows. Save it as a baseline JPEG, or as a TIFF."
            ) from None

    def _open(self, overview: int | None) -> Any:
        if overview not in self._datasets:
            self._datasets[overview] = open_dataset(self._sheet.source, self._stack, overview)
        return self._datasets[overview]

    def _mask(self, rows: range, columns: range) -> NDArray[np.bool_]:
        """Asked of the whole sheet: a JPEG's overviews have none, nor do any older than it."""
        dataset = self._open(None)
        down, across = np.divide(dataset.shape, self.level.shape)
        window = Window(
            columns.start * across, rows.start * down, len(columns) * across, len(rows) * down
        )
        band, shape = self._sheet.bands.colour[0], (len(rows), len(columns))
        return np.asarray(dataset.read_masks(band, window=window, out_shape=shape) > 0)

    def _fetch(self, rows: range, columns: range) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        dataset, bands = self._open(self.level.overview), self._sheet.bands
        window = Window(columns.start, rows.start, len(columns), len(rows))
        try:
            with strictly():
                colour, valid = bands.split(dataset.read(bands.indexes, window=window))
                if bands.masked:
                    valid &= self._mask(rows, columns)
        except GDAL_ERRORS as error:
            files = dataset.files if self._sheet.remote else []
            self.close()  # or GDAL would serve from its cache what it made of the damage
            raise_if_cut_off(error, files)
            raise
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
    colour: NDArray[Any], state: NDArray[np.uint8], box: tuple[int, int], before: tuple[int, int]
) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """The mean of the valid pixels in each box. A box is valid if half of it is."""
    covered = np.add(before, state.shape)
    height, width = (-(-covered // box)).tolist()
    (above, left), (below, right) = before, (-covered % box).tolist()

    def mean(plane: NDArray[Any]) -> NDArray[Any]:
        if above or below or left or right:
            plane = cv2.copyMakeBorder(plane, above, below, left, right, cv2.BORDER_REPLICATE)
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
