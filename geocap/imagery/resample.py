"""One sheet on a mosaic's frame.

Decoding has already averaged the sheet down to less than twice the frame's resolution, and what is
left is interpolated. Every step depends only on a pixel's place, and never on the window.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from geocap.imagery import ground
from geocap.imagery.access import opened
from geocap.imagery.collar import read_without_collar
from geocap.imagery.contrast import Contrast
from geocap.imagery.decode import BLACK, GROUND, MISSING, Decoded, Level, states
from geocap.imagery.frame import Frame
from geocap.imagery.ground import Points
from geocap.imagery.placement import apply
from geocap.imagery.remote import retrying
from geocap.imagery.sheet import Sheet

# Curved mappings are worked out on nodes this far apart, and interpolated between.
_NODE_PX = 32
# Places are rounded to this fraction of a pixel, which float32 holds exactly.
_PHASES = 32
_NUDGE = 0.00137  # so that rounding errors do not decide a tie
# Sheets reach this far past their edge, so that rounding leaves no gap between neighbours.
_REACH_PX = 0.1
_FILTER_PX = 4
# This near its edge, interpolation wants pixels that a sheet does not have.
_RIM_PX = 2.5


@dataclass(frozen=True)
class Piece:
    """A sheet's part of a window."""

    pixels: NDArray[np.uint8]  # (rows, columns, 4): red, green, blue and state
    rims: NDArray[np.uint8]  # how many of the sheet's edges each pixel is too near to be exact
    error: str | None


@dataclass(frozen=True)
class Layer:
    """A sheet, and how it lies on a frame."""

    level: Level
    outline: shapely.Geometry  # in the frame's pixels
    scale: tuple[float, float]  # the level's pixels in one of the frame's: down, across

    def read(self, frame: Frame, decoded: Decoded, rows: range, columns: range) -> Piece | None:
        """A window of the frame; None if nothing of the sheet is there."""
        level = self.level
        x, y = self._places(frame, rows, columns)
        top, left = np.divide(level.lead, level.box)
        bottom, right = np.add(level.lead, level.shape) / level.box
        depth_x, depth_y = np.minimum(x - left, right - x), np.minimum(y - top, bottom - y)
        in_x, in_y = depth_x >= -_REACH_PX, depth_y >= -_REACH_PX
        if x.shape == y.shape:
            in_x = in_y = in_x & in_y
        if not (in_x.any() and in_y.any()):
            return None
        source_rows, source_columns = _span(y[in_y], level.height), _span(x[in_x], level.width)
        patch = read_without_collar(level, decoded, source_rows, source_columns)
        if patch is None:
            return None
        # OpenCV puts a pixel's centre at its whole number.
        x, y = x - 0.5 - source_columns.start, y - 0.5 - source_rows.start
        if x.shape[0] == y.shape[1] == 1 and _steps_by_one(x[0]) and _steps_by_one(y[:, 0]):
            pixels = _cut(patch.pixels, int(y[0, 0]), int(x[0, 0]), len(rows), len(columns))
            rim_px = 0.0 if level.box == (1, 1) else 1.0
        else:
            x, y = np.where(in_x, x, 0).astype(np.float32), np.where(in_y, y, 0).astype(np.float32)
            pixels, rim_px = self._interpolate(patch.pixels, x, y), _RIM_PX
        if not (in_x.all() and in_y.all()):
            pixels[~(in_x & in_y)] = MISSING
        rims = (depth_x < rim_px).view(np.uint8) + (depth_y < rim_px).view(np.uint8)
        return Piece(pixels, rims, patch.error)

    def _places(
        self, frame: Frame, rows: range, columns: range
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Where pixel centres lie in the level, as x and y that broadcast to the window's shape."""
        level, place = self.level, self.level.sheet.placement
        shrink = np.array(level.shape)[::-1] / (place.width, place.height)

        def locate(x: NDArray[Any], y: NDArray[Any]) -> Points:
            centres = np.column_stack([a.ravel() for a in np.broadcast_arrays(x, y)]) + 0.5
            in_sheet = place.from_crs(apply(frame.transform, centres), frame.crs)
            return np.asarray((in_sheet * shrink + level.lead[::-1]) / level.box[::-1])

        model = place.model
        upright = isinstance(model, Affine) and model.b == model.d == 0
        if upright and ground.same_crs(place.crs, frame.crs):
            x = locate(np.array(columns), np.zeros(1))[None, :, 0]
            y = locate(np.zeros(1), np.array(rows))[:, None, 1]
        else:
            down, across = _nodes(rows), _nodes(columns)
            nodes = locate(across[None, :], down[:, None]).reshape(len(down), len(across), 2)
            x, y = (_between(_between(nodes[..., i].T, columns).T, rows) for i in (0, 1))
        return np.rint(x * _PHASES + _NUDGE) / _PHASES, np.rint(y * _PHASES + _NUDGE) / _PHASES

    def _interpolate(
        self, pixels: NDArray[np.uint8], x: NDArray[np.float32], y: NDArray[np.float32]
    ) -> NDArray[Any]:
        state = states(pixels)
        whole = state.min() >= BLACK
        smooth: NDArray[Any] = pixels if whole else _bleed(pixels, state >= BLACK)
        if max(self.scale) > 1.05:
            down, across = (_area_kernel(scale) for scale in self.scale)
            smooth = cv2.sepFilter2D(smooth, -1, across, down, borderType=cv2.BORDER_REPLICATE)
        x, y = (np.ascontiguousarray(a) for a in np.broadcast_arrays(x, y))
        method = cv2.INTER_CUBIC if min(self.scale) < 0.95 else cv2.INTER_LINEAR
        out = cv2.remap(smooth, x, y, method, borderMode=cv2.BORDER_REPLICATE)
        if whole:
            out[..., 3] = GROUND
        else:
            out[..., 3] = cv2.remap(state, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        return out


def lay_sheet(sheet: Sheet, contrast: Contrast, frame: Frame) -> Layer:
    """Choose the smallest form of the sheet that has all the detail that the frame can hold."""
    place, storage = sheet.placement, sheet.storage
    probe = place.centre + np.array([[0, 0], [0, 1], [1, 0]])
    steps = frame.pixels_of(place, probe)
    scale = 1 / np.hypot(*(steps[1:] - steps[0]).T)
    # Stored overviews are often made by dropping pixels, so leave some averaging to be done.
    most = scale.min() * 1.01 / (1 if storage.averaged else 2)
    usable = [(factor, i) for i, factor in enumerate(storage.overviews) if 1 < factor <= most]
    overview, shape = None, (place.height, place.width)
    if usable:
        overview = max(usable)[1]
        shape = retrying(partial(_overview_shape, sheet, overview))
        scale *= np.divide(shape, (place.height, place.width))
    tall, wide = (max(1, math.floor(s * 1.01)) for s in scale)
    corner = frame.corner_in(place)[::-1] * shape / (place.height, place.width)
    above, left = (-np.rint(corner).astype(int) % (tall, wide)).tolist()
    return Layer(
        Level(sheet, contrast, overview, shape, (tall, wide), (above, left)),
        frame.outline_of(place),
        (float(scale[0] / tall), float(scale[1] / wide)),
    )


def _overview_shape(sheet: Sheet, overview: int) -> tuple[int, int]:
    with opened(sheet.source, overview) as dataset:
        return dataset.height, dataset.width


def _span(places: NDArray[Any], size: int) -> range:
    # An even start, because OpenCV rounds halves to even.
    start = max(0, int(places.min()) - _FILTER_PX) // 2 * 2
    return range(start, min(size, int(places.max()) + 1 + _FILTER_PX))


def _nodes(span: range) -> NDArray[Any]:
    return np.arange(span.start // _NODE_PX, span[-1] // _NODE_PX + 2) * _NODE_PX


def _between(values: NDArray[Any], span: range) -> NDArray[Any]:
    """Interpolate along the first axis, from the span's nodes to each of its pixels."""
    node, offset = np.divmod(np.array(span), _NODE_PX)
    node -= node[0]
    result: NDArray[Any] = np.diff(values, axis=0)[node] * (offset / _NODE_PX)[:, None]
    result += values[node]
    return result


def _steps_by_one(places: NDArray[np.float64]) -> bool:
    return np.array_equal(places, int(places[0]) + np.arange(len(places)))


def _cut(pixels: NDArray[np.uint8], top: int, left: int, height: int, width: int) -> NDArray[Any]:
    """A window that may hang over the edges."""
    inside = pixels[max(top, 0) : top + height, max(left, 0) : left + width]
    if inside.shape[:2] == (height, width):
        return inside
    above, before = max(-top, 0), max(-left, 0)
    below, after = height - above - inside.shape[0], width - before - inside.shape[1]
    return cv2.copyMakeBorder(inside, above, below, before, after, cv2.BORDER_CONSTANT)


def _area_kernel(scale: float) -> NDArray[np.float32]:
    """The blur that, before linear interpolation, averages over a pixel `scale` times as wide."""
    side = round(max(0.0, scale**2 - 1) / 24 * 256) / 256
    return np.array([side, 1 - 2 * side, side], np.float32)


def _bleed(pixels: NDArray[np.uint8], valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Spread colour a little way into missing ground, or interpolation would darken its edge."""
    size, mask = (2 * _FILTER_PX - 1,) * 2, valid.view(np.uint8)
    counts = cv2.boxFilter(mask, cv2.CV_16U, size, normalize=False, borderType=cv2.BORDER_CONSTANT)
    filled = cv2.bitwise_and(pixels, pixels, mask=mask)
    sums = cv2.boxFilter(filled, cv2.CV_16U, size, normalize=False, borderType=cv2.BORDER_CONSTANT)
    rim = np.nonzero(~valid & (counts > 0))
    filled[rim] = sums[rim] // counts[rim][:, None]
    return filled.astype(np.uint8, copy=False)
