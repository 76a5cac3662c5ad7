"""Decoded pixels, kept for a while in a temporary file so that each is decoded about once.

Files are decoded in larger pieces than a window: a striped TIFF over the full width of the scene,
a JPEG or a PNG from the top down, JPEG 2000 in tiles of a megapixel. Window by window, time would
grow faster than the area. A cache in memory would have to grow with the scene's width.
"""

import math
import tempfile
import threading
import weakref
from collections import OrderedDict
from contextlib import ExitStack, closing, suppress
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from geocap.imagery.decode import Decoder, Level, Patch

# The file holds this many rows of the frame, within a limit.
KEPT_ROWS, MAX_BYTES = 4096, 2 << 30
_TALL, _WIDE = 128, 256  # a cell, which is what is stored
_CELL_BYTES = _TALL * _WIDE * 4
_LEAST_UNIT = (256, 1024)  # of what is decoded at a time
_READ_AHEAD_ROWS = 1024
_LEAST_SHEET_PX = 1 << 21  # a smaller local sheet is quicker to decode again
_OPEN_SPOOLS = 2

_Cell: TypeAlias = tuple[int, int, int]  # the sheet, and the cell's row and column
_Words: TypeAlias = NDArray[np.uint32]  # pixels, each with its four channels as one number


class _Cells:
    """The cells that were used last. One that is all the same takes no room."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._slots: OrderedDict[_Cell, tuple[int, np.uint32 | None]] = OrderedDict()
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(buffering=0, prefix="geocap-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __contains__(self, cell: _Cell) -> bool:
        return cell in self._slots

    def get(self, cell: _Cell) -> _Words | None:
        with self._lock:
            if cell not in self._slots:
                return None
            self._slots.move_to_end(cell)
            slot, only = self._slots[cell]
            if only is not None:
                return np.broadcast_to(only, (_TALL, _WIDE))
            words = np.empty((_TALL, _WIDE), np.uint32)
            self._file.seek(slot * _CELL_BYTES)
            self._file.readinto(words.data)
            return words

    def put(self, cell: _Cell, words: _Words) -> None:
        """Raises OSError if the disk is full."""
        only = words[0, 0] if words[0, 0] == words[-1, -1] == words.min() == words.max() else None
        with self._lock:
            if cell in self._slots:
                return
            slot = len(self._slots)
            if slot >= self._capacity:
                slot = self._slots.popitem(last=False)[1][0]
            if only is None:
                whole = np.zeros((_TALL, _WIDE), np.uint32)
                whole[: words.shape[0], : words.shape[1]] = words
                try:
                    self._file.seek(slot * _CELL_BYTES)
                    if self._file.write(whole.data) != _CELL_BYTES:
                        raise OSError("The temporary folder is full.")
                except OSError:  # give the room back, for the sake of the output
                    self._slots.clear()
                    self._file.truncate(0)
                    raise
            self._slots[cell] = slot, only


class Spool:
    """Reads the levels of one mosaic, from any number of threads."""

    def __init__(self, frame_width: int) -> None:
        size = min(MAX_BYTES, max(frame_width, 4096) * KEPT_ROWS * 4)
        self._capacity = size // _CELL_BYTES
        self._cells: _Cells | None = None
        self._usable = True
        self._errors: dict[int, str] = {}
        self._decoding = [threading.Lock() for _ in range(61)]
        # The last top-down file stays open, to go on from the row that it has reached.
        self._top_down: dict[int, Decoder] = {}
        weakref.finalize(self, _close_all, self._top_down)

    def read(self, sheet: int, level: Level, rows: range, columns: range) -> Patch | None:
        """None if the file has nothing there."""
        large = math.prod(level.shape) > _LEAST_SHEET_PX or level.sheet.remote
        with closing(Decoder(level)) as decoder:
            if large and decoder.is_unwritten(rows, columns):
                return None
            if large and self._usable:
                with suppress(OSError):
                    return self._gather(sheet, decoder, rows, columns)
                self._usable = False  # reading directly is slower, but gives the same pixels
            return decoder.read(rows, columns)

    def _gather(self, sheet: int, decoder: Decoder, rows: range, columns: range) -> Patch:
        with _lock:
            cells = self._cells = self._cells or _Cells(self._capacity)
        down = range(rows.start // _TALL, rows[-1] // _TALL + 1)
        across = range(columns.start // _WIDE, columns[-1] // _WIDE + 1)
        # Neighbouring windows want the same strips. Their threads share them out, not queue.
        if not decoder.level.sheet.storage.sequential:
            for cell in product([sheet], down, across):
                if cell not in cells:
                    self._decode_around(cell, decoder, cells, wait=False)
        words = np.empty((len(down), _TALL, len(across), _WIDE), np.uint32)
        for (i, row), (j, column) in product(enumerate(down), enumerate(across)):
            cell = sheet, row, column
            while (found := cells.get(cell)) is None:
                self._decode_around(cell, decoder, cells, wait=True)
            words[i, :, j] = found
        top, left = rows.start % _TALL, columns.start % _WIDE
        pixels = words.view(np.uint8).reshape(len(down) * _TALL, -1, 4)
        window = pixels[top : top + len(rows), left : left + len(columns)]
        return Patch(window, self._errors.get(sheet))

    def _decode_around(self, cell: _Cell, decoder: Decoder, cells: _Cells, *, wait: bool) -> None:
        (sheet, row, column), level = cell, decoder.level
        storage = level.sheet.storage
        down, across = _unit(level, self._capacity)
        top, left = row // down * down, column // across * across
        unit = (sheet,) if storage.sequential else (sheet, top, left)
        lock = self._decoding[hash(unit) % len(self._decoding)]
        if not wait and lock.locked():
            return
        with lock, ExitStack() as stack:
            if cell in cells:  # another thread has just done it
                return
            if storage.sequential:
                with _lock:
                    decoder = self._top_down.pop(sheet, Decoder(level))
                stack.callback(self._keep_open, sheet, decoder)
            columns = range(left * _WIDE, min((left + across) * _WIDE, level.width))
            for band in range(top, min(top + down, math.ceil(level.height / _TALL))):
                rows = range(band * _TALL, min((band + 1) * _TALL, level.height))
                patch = decoder.read(rows, columns)
                if patch.error:
                    self._errors[sheet] = patch.error
                words = patch.pixels.view(np.uint32)[..., 0]
                for j, start in enumerate(range(0, len(columns), _WIDE), left):
                    cells.put((sheet, band, j), words[:, start : start + _WIDE])

    def _keep_open(self, sheet: int, decoder: Decoder) -> None:
        with _lock:
            _close_all(self._top_down)
            self._top_down[sheet] = decoder


def _unit(level: Level, capacity: int) -> tuple[int, int]:
    """How many cells, down and across, the file gives most cheaply at a time."""
    storage = level.sheet.storage
    rows, columns = (
        max(least, block // box)
        for least, block, box in zip(_LEAST_UNIT, storage.block, level.box, strict=True)
    )
    if storage.striped:
        least = _READ_AHEAD_ROWS if storage.sequential else _TALL
        rows, columns = max(least, storage.block[0] // level.box[0]), level.width
    across = min(math.ceil(columns / _WIDE), capacity // 4)
    return max(1, min(math.ceil(rows / _TALL), capacity // 4 // across)), across


def _close_all(decoders: dict[int, Decoder]) -> None:
    while decoders:
        decoders.popitem()[1].close()


_lock = threading.RLock()
_spools: dict[str, Spool] = {}


def spool_for(key: str, frame_width: int) -> Spool:
    """This process's spool for a mosaic. A Dask worker gets a new copy of it with every task."""
    with _lock:
        known = key in _spools
        spool = _spools[key] = _spools.pop(key) if known else Spool(frame_width)
        while len(_spools) > _OPEN_SPOOLS:
            del _spools[next(iter(_spools))]
        return spool


def drop_spool(key: str) -> None:
    with _lock:
        _spools.pop(key, None)
