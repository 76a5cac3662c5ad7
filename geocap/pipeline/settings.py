"""What the user chose, checked once."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, TypedDict, get_args

from geocap.errors import SettingsError
from geocap.imagery.options import ReadOptions
from geocap.model.loading import load_model
from geocap.model.reading import MaskSource

if TYPE_CHECKING:
    from geocap.model.model import Model

FilePath = str | os.PathLike[str]
Bounds = tuple[float, float, float, float]


@dataclass(frozen=True, kw_only=True)
class JobSettings:
    """The settings of every job that reads imagery with a model. None asks for the default."""

    model: "FilePath | Model | None" = None
    backbone: FilePath | None = None
    device: str = "auto"
    beam: int | None = None
    jobs: int | None = None
    overwrite: bool = False
    scheduler: str | None = None
    bidx: str | Sequence[int] | None = None
    crs: Any = None  # text, an EPSG number, or a CRS of rasterio's or pyproj's
    tile_size: str | None = None

    def __post_init__(self) -> None:
        for name, count in (("beam", self.beam), ("jobs", self.jobs)):
            if count is not None and not (isinstance(count, int) and count >= 1):
                raise SettingsError(f"--{name} must be a whole number, 1 or more, not {count!r}.")
        self.read_options()

    def read_options(self) -> ReadOptions:
        return ReadOptions.parse(bidx=self.bidx, crs=self.crs, tile_size=self.tile_size)

    def load_model(self) -> "Model":
        if self.model is None or isinstance(self.model, str | os.PathLike):
            return load_model(self.model, device=self.device, backbone=self.backbone)
        return self.model


@dataclass(frozen=True, kw_only=True)
class MaskSettings(JobSettings):
    """The settings of `explain`."""

    masks: MaskSource = "grounded"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.masks not in get_args(MaskSource):
            raise SettingsError(f"--masks must be grounded or decoder, not {self.masks!r}.")


@dataclass(frozen=True, kw_only=True)
class RunSettings(MaskSettings):
    """The settings of `run`."""

    nouns: str | Sequence[str] | None = None
    bounds: str | Sequence[float] | None = None
    aoi: Any = None  # a vector file's path, a GeoDataFrame or a GeoSeries
    min_area: float | None = None  # square metres
    simplify: float | None = None  # metres

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, size in (("min-area", self.min_area), ("simplify", self.simplify)):
            if size is not None and not (isinstance(size, Real) and 0 <= float(size) < math.inf):
                raise SettingsError(f"--{name} must be a number, 0 or more, not {size!r}.")
        self.noun_words()
        self.box()

    def noun_words(self) -> tuple[str, ...]:
        """The entries of --nouns, in lower case."""
        nouns = "all" if self.nouns is None else self.nouns
        entries = re.split("[,;]", nouns) if isinstance(nouns, str) else map(str, nouns)
        words = tuple(filter(None, (" ".join(entry.lower().split()) for entry in entries)))
        if not words:
            raise SettingsError("--nouns is empty. Give all, caption, or a list like road,water.")
        return words

    def box(self) -> Bounds | None:
        """--bounds as numbers."""
        if self.bounds is None:
            return None
        match coordinates(self.bounds):
            case left, bottom, right, top if left < right and bottom < top:
                return left, bottom, right, top
        raise SettingsError(
            "--bounds must be xmin,ymin,xmax,ymax in the scene's CRS, with each minimum below "
            f"its maximum, not {self.bounds!r}."
        )


def coordinates(given: str | Sequence[float]) -> list[float]:
    """The numbers as people type them, or none unless all are finite numbers."""
    try:
        parts = re.findall(r"[^\s,;()\[\]]+", given) if isinstance(given, str) else given
        numbers = [float(part) for part in parts]
    except (TypeError, ValueError):
        return []
    return numbers if math.isfinite(sum(numbers)) else []


class JobKeywords(TypedDict, total=False):
    """`JobSettings` as the keywords of a Python call."""

    model: "FilePath | Model | None"
    backbone: FilePath | None
    device: str
    beam: int | None
    jobs: int | None
    overwrite: bool
    scheduler: str | None
    bidx: str | Sequence[int] | None
    crs: Any
    tile_size: str | None


class RunKeywords(JobKeywords, total=False):
    """`RunSettings` as the keywords of a Python call."""

    nouns: str | Sequence[str] | None
    masks: MaskSource
    bounds: str | Sequence[float] | None
    aoi: Any
    min_area: float | None
    simplify: float | None
