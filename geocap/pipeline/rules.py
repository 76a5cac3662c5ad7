"""The settings that shape polygons, turned into the model's nouns and a grid's pixels."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import shapely

from geocap.errors import SettingsError
from geocap.imagery.frame import Frame
from geocap.imagery.grid import OVERLAP_PX
from geocap.model.reading import CELL_PX
from geocap.pipeline.progress import Reporter
from geocap.pipeline.settings import RunSettings
from geocap.vector.votes import VOTE_MARGIN

if TYPE_CHECKING:
    from geocap.model.model import Model

# Half a car, but no fewer pixels than the model can resolve, and no more than it surely can.
DEFAULT_MIN_AREA_M2 = 4.0
_DEFAULT_MIN_PX = (12, 32)
# A straight line's staircase strays from it by up to the square root of 2.
DEFAULT_SIMPLIFY_PX = 1.5
_MAX_HALO_PX = 400


@dataclass(frozen=True)
class Selection:
    """The nouns that go on the map, after all have competed."""

    nouns: frozenset[str]
    only_captioned: bool

    @classmethod
    def of(cls, model: "Model", settings: RunSettings, reporter: Reporter) -> "Selection":
        words = settings.noun_words()
        nouns = set(model.nouns if "all" in words else ())
        for word in words:
            if word in ("all", "caption"):
                continue
            noun = word if word in model.nouns else model.lexicon.noun_of(word.replace("_", " "))
            if noun is None:
                raise SettingsError(
                    f"The model has no noun for {word!r}. Give --nouns all, caption, or some of "
                    f"these with commas between: {', '.join(model.nouns)}."
                )
            if noun != word:
                reporter.note(f"{word!r} selects the noun {noun!r}, and all that is mapped as it.")
            nouns.add(noun)
        only_captioned = "caption" in words or settings.masks == "decoder"
        return cls(frozenset(nouns or model.nouns), only_captioned)


@dataclass(frozen=True)
class Rules:
    """How scores become polygons on one grid."""

    selection: Selection
    min_px: int  # of a patch
    tolerance_px: float
    min_written_px: int = 0  # of a polygon, which may be what --bounds or --aoi left of a patch
    voting: bool = False

    @classmethod
    def of(cls, selection: Selection, frame: Frame, settings: RunSettings) -> "Rules":
        pixel_m2 = _smallest_pixel_m2(frame)
        if settings.min_area is None:
            min_px = float(np.clip(DEFAULT_MIN_AREA_M2 / pixel_m2, *_DEFAULT_MIN_PX))
        else:
            min_px = min(settings.min_area / pixel_m2, 2**31 - 1)
        simplify = settings.simplify
        tolerance_px = DEFAULT_SIMPLIFY_PX if simplify is None else simplify / frame.pixel_m
        # Unless told otherwise keep what clipping leaves, so that areas are the whole run's.
        is_clipped = settings.bounds is not None or settings.aoi is not None
        min_written_px = 1 if is_clipped and settings.min_area is None else math.ceil(min_px)
        voting = settings.masks == "grounded"
        return cls(selection, math.ceil(min_px), tolerance_px, min_written_px, voting)

    @property
    def halo_px(self) -> int:
        """How far beyond a block to look, to tell a small patch from the tip of a large one."""
        return min(self.min_px + 4, 16 + 4 * math.isqrt(self.min_px), _MAX_HALO_PX)

    @property
    def reach_px(self) -> int:
        """A tile whose core is farther than this from some ground has no effect on it."""
        return self.halo_px + self.voting * VOTE_MARGIN * CELL_PX + OVERLAP_PX


def _smallest_pixel_m2(frame: Frame) -> float:
    xs, ys = np.meshgrid([0, frame.width - 1], [0, frame.height - 1])
    areas = frame.area_m2(shapely.box(xs, ys, xs + 1, ys + 1).ravel())
    usual = frame.pixel_m**2
    # Corners can lie off the Earth, or at a pole; with no CRS there are no areas at all.
    return float(np.min(areas[areas > usual / 2], initial=usual))
