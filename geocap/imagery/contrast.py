"""From a sensor's values to those of an ordinary 8-bit photograph."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

# Fractions, such as reflectances, stay under this.
UNIT_RANGE = 2.0
# Lossy compression leaves black a count or two from zero.
_BLACK = 2.5
# The median brightness of ordinary aerial photographs, and the most gamma used to reach it.
_MIDDLE = 0.4
_STRONGEST_GAMMA = 0.5
_PERCENTILES = (0.5, 50, 97, 99.5)
# The darkest and brightest pixels are put a little inside the range, as in a photograph.
_FOOT, _HEADROOM = 0.02, 1.1
# Pixels that reach this far up the range of 16 bits, or of 0 to 1, and have this median, are a
# finished picture. Sensors leave most of the range unused.
_FULL_RANGE, _LIT = (0.6, 1.06), 0.2
# What programs multiply 8 bits by, to fill 16 bits or the range of 0 to 1.
_USUAL_STEPS = (257.0, 256.0, 1 / 255)
# The gain is bounded twice. Haze is at most this share of the brightest band's median, ...
_MOST_HAZE = 0.75
# ... and the range is at least this many counts, or this much reflectance.
_LEAST_COUNTS, _LEAST_FRACTION = 255.0, 0.1


@dataclass(frozen=True)
class Contrast:
    """255 * ((value - low) / span) ** gamma, for each band."""

    low: tuple[float, ...] = (0.0,)
    span: float = 255.0
    gamma: float = 1.0
    black: float = _BLACK  # values this near to zero may be a collar

    def __str__(self) -> str:
        if self == Contrast():
            return "8-bit values, unchanged"
        text = f"values {min(self.low):.4g} to {max(self.low) + self.span:.5g} scaled to 8 bits"
        return text if self.gamma == 1 else f"{text}, with gamma {self.gamma:.2f}"

    def is_black(self, planes: NDArray[Any]) -> NDArray[np.bool_]:
        if planes.dtype == np.uint8:
            return np.asarray(planes.max(axis=0) <= int(self.black))
        return np.asarray(np.abs(planes).max(axis=0) <= self.black)

    def apply(self, planes: NDArray[Any]) -> NDArray[np.uint8]:
        """(bands, rows, columns) of finite values, as 8 bits."""
        if planes.dtype == np.uint8 and self == Contrast():
            return planes
        low = np.array(self.low, np.float32)[:, None, None]
        unit = np.clip((planes - low) * np.float32(1 / self.span), 0, 1)
        if self.gamma != 1:
            unit = cv2.pow(unit.reshape(-1, unit.shape[-1]), self.gamma).reshape(unit.shape)
        return np.asarray(np.rint(unit * 255), np.uint8)


def is_fractional(sample: NDArray[Any]) -> bool:
    return bool(sample.size and np.percentile(sample, 99.9) <= UNIT_RANGE and (sample % 1).any())


def fit_contrast(sample: NDArray[np.float32]) -> Contrast:
    """The contrast for a sample of valid pixels, (3, pixels). Only the values count."""
    if not sample.size:
        return Contrast()
    fractional = is_fractional(sample)
    least, most = np.percentile(sample, [0.5, 99.9])
    # The slack is for the overshoot of 8-bit values that were resampled as floats.
    if not fractional and least >= -8 and most <= (270 if (sample % 1).any() else 255):
        return Contrast()
    if photograph := _multiplied_up(sample):
        return photograph
    full = 1.0 if fractional else 65535.0
    if (
        least >= -0.03 * full
        and _FULL_RANGE[0] < most / full < _FULL_RANGE[1]
        and np.median(sample) > _LIT * full
    ):
        return Contrast((0.0,), full, black=_BLACK * full / 255)
    return _stretch(sample if fractional else sample[:, ~Contrast().is_black(sample)], fractional)


def _multiplied_up(sample: NDArray[np.float32]) -> Contrast | None:
    """Undo the scaling of a photograph saved with more bits: its values are evenly spaced."""
    levels = np.unique(sample).astype(np.float64)
    if len(levels) > 256:
        return None
    for step in _USUAL_STEPS:  # known even in a tile of open water, which has few values
        counts = levels / step
        in_range = counts[0] >= 0 and 0.5 < counts[-1] < 255.5
        if in_range and np.abs(counts - np.rint(counts)).max() < 1e-3:
            return Contrast((0.0,), 255 * step, black=_BLACK * step)
    if len(levels) < 16:
        return None
    gaps = np.diff(levels)
    counts = np.rint(gaps / gaps[gaps < 1.6 * gaps.min()].mean())
    step = (levels[-1] - levels[0]) / counts.sum()
    whole = not (levels % 1).any()
    slack = 1.0 if whole else step / 20
    if counts.sum() > 255 or (whole and step < 2) or np.abs(gaps - counts * step).max() > slack:
        return None
    if levels[0] >= 0 and levels[-1] / step < 256.5:
        top = min(255, round(levels[-1] / step))
        contrast = Contrast((0.0,), float(levels[-1] / top * 255), black=float(_BLACK * step))
    else:  # an offset was added too, of unknown size: centre the values
        low = levels[0] - step * ((255 - counts.sum()) // 2)
        contrast = Contrast((float(low),), float(255 * step), black=0.0)
    # Reflectances stored in coarse steps are evenly spaced too, but far darker than a photograph.
    return contrast if np.median(sample) - contrast.low[0] > 15 * step else None


def _stretch(sample: NDArray[np.float32], fractional: bool) -> Contrast:
    """Take off the haze in each band, then give all bands one gain, which keeps their hues."""
    dark, median, light, bright = np.percentile(sample, _PERCENTILES, axis=1)
    least = _LEAST_FRACTION if fractional else _LEAST_COUNTS
    # In a scene of one cover, the darkest pixel is that cover and not haze. Take less off every
    # band alike, so that the cover keeps its colour.
    hazy = np.maximum(dark, 0)
    share = min(1.0, _MOST_HAZE * median.max() / hazy.max()) if hazy.max() > 0 else 1.0
    low = np.minimum(dark, hazy * max(share, 0))
    middle = float((median - low).mean())
    # Glints and small clouds must not leave the ground dark: if need be, they burn out.
    well_lit = max(middle / _MIDDLE ** (1 / _STRONGEST_GAMMA), float((light - low).max()))
    span = max(min(float((bright - low).max()) * _HEADROOM, well_lit), middle / _MIDDLE, least)
    low, middle, span = low - _FOOT * span, middle + _FOOT * span, span * (1 + _FOOT)
    gamma = min(1.0, max(_STRONGEST_GAMMA, math.log(_MIDDLE) / math.log(middle / span)))
    return Contrast(tuple(low.tolist()), span, gamma, 0.0 if fractional else _BLACK)
