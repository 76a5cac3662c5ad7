"""Files stored in whole rows, decoded once however many blocks lie across them.

Reading a window of a striped TIFF decodes the full width of the scene, and reading one of a JPEG
or a PNG decodes all that is above it too. Block by block, time would grow faster than the area.
So the most recent rows of such a file are kept, decoded, in a temporary file of bounded size.
"""

import tempfile
import threading
import weakref
from contextlib import ExitStack, closing

import numpy as np

from geocap.imagery.decode import Decoder, Level, Patch

_BAND_ROWS = 128
_BANDS = 48  # more rows than any block, with its halo, spans
_OPEN_SPOOLS = 2
# Smaller files are quicker to decode again.
_LEAST_WIDTH, _LEAST_SEQUENTIAL_PX = 3000, 1 << 22

_lock = threading.Lock()
_spools: dict[str, "_Spool"] = {}


class _Spool:
    """A ring of bands of rows. Each is stored by columns, so a window's part of it is one read."""

    def __init__(self, level: Level) -> None:
        self._level = level
        self._lock = threading.Lock()
        stack = ExitStack()
        self._decoder = stack.enter_context(closing(Decoder(level)))
        self._file = stack.enter_context(tempfile.TemporaryFile(buffering=0, prefix="geocap-"))  # noqa: SIM115
        # Another thread may still be reading when the spool is dropped.
        weakref.finalize(self, stack.close)
        self._held: dict[int, int] = {}  # slot -> band
        self._error: str | None = None

    def read(self, rows: range, columns: range) -> Patch:
        bands = range(rows.start // _BAND_ROWS, rows[-1] // _BAND_ROWS + 1)
        pixels = np.empty((len(bands), _BAND_ROWS, len(columns)), np.uint32)
        part = np.empty((len(columns), _BAND_ROWS), np.uint32)
        for i, band in enumerate(bands):
            with self._lock:
                if self._held.get(band % _BANDS) != band:
                    self._store(band)
                self._seek(band, columns.start)
                self._file.readinto(part.data)
            pixels[i] = part.T
        top = rows.start % _BAND_ROWS
        window = pixels.reshape(-1, len(columns), 1)[top : top + len(rows)]
        return Patch(window.view(np.uint8), self._error)

    def _seek(self, band: int, column: int) -> None:
        self._file.seek((band % _BANDS * self._level.width + column) * _BAND_ROWS * 4)

    def _store(self, band: int) -> None:
        level = self._level
        self._held.pop(band % _BANDS, None)
        rows = range(band * _BAND_ROWS, min((band + 1) * _BAND_ROWS, level.height))
        patch = self._decoder.read(rows, range(level.width))
        self._error = patch.error
        if not level.sheet.storage.sequential:
            self._decoder.close()  # which frees its share of GDAL's cache
        by_column = np.zeros((level.width, _BAND_ROWS), np.uint32)
        by_column[:, : len(rows)] = patch.pixels.view(np.uint32)[..., 0].T
        self._seek(band, 0)
        if self._file.write(by_column.data) != by_column.nbytes:
            raise OSError("The temporary folder is full.")
        self._held[band % _BANDS] = band


def read_patch(level: Level, key: str, rows: range, columns: range) -> Patch:
    """A window of a level. `key` names the level among all that this process reads."""
    storage, (height, width) = level.sheet.storage, level.shape
    striped = storage.block[1] >= width and level.width > _LEAST_WIDTH and not level.sheet.remote
    if striped or (storage.sequential and height * width > _LEAST_SEQUENTIAL_PX):
        try:
            return _spool(level, key).read(rows, columns)
        except OSError:  # no room for it: reading directly is slower, but gives the same pixels
            drop_spools(key)
    with closing(Decoder(level)) as decoder:
        return decoder.read(rows, columns)


def _spool(level: Level, key: str) -> _Spool:
    with _lock:
        _spools[key] = _spools.pop(key, None) or _Spool(level)
        while len(_spools) > _OPEN_SPOOLS:
            del _spools[next(iter(_spools))]
        return _spools[key]


def drop_spools(prefix: str) -> None:
    with _lock:
        for key in [key for key in _spools if key.startswith(prefix)]:
            del _spools[key]
