"""The ground resolution that the model works at, and ``--tile-size``."""

import re
from dataclasses import dataclass
from typing import Literal, Protocol

from geocap.errors import SettingsError

# Imagery coarser than this is refused by default. The margin is for map projections, which make
# a nominal 3 m pixel a little larger on the ground.
COARSEST_M = 3.0
_MARGIN = 1.01
# Imagery is read as it is up to this resolution. Coarser imagery is enlarged towards it, ...
NATIVE_UP_TO_M = 0.5
# ... by at most this factor.
MAX_ENLARGEMENT = 2.0
# A scene whose longer side is this many tiles is fitted to exactly one.
ONE_TILE = (0.7, 1.4)

_TILE_SIZE = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*(m|px)")
_LIMITS = {"m": (1, 100_000), "px": (8, 32_768)}


class ModelScale(Protocol):
    """What a model says of the tiles that it expects."""

    @property
    def size_px(self) -> int: ...
    @property
    def resolution_m(self) -> tuple[float, float]: ...
    @property
    def preferred_m(self) -> float: ...


@dataclass(frozen=True)
class TileSize:
    """A tile's side, in ground metres or in the scene's pixels."""

    value: float
    unit: Literal["m", "px"]

    def __str__(self) -> str:
        return f"{self.value:.12g}{self.unit}"


def parse_tile_size(text: str) -> TileSize:
    match = _TILE_SIZE.fullmatch(text.strip().lower())
    if not match:
        raise SettingsError(
            f"--tile-size {text!r} is not a size with a unit. Give metres on the ground, "
            "as in 80m, or pixels of the scene, as in 256px."
        )
    size = TileSize(float(match[1]), "m" if match[2] == "m" else "px")
    least, most = _LIMITS[size.unit]
    if not least <= size.value <= most:
        raise SettingsError(f"--tile-size must be from {least} to {most}{size.unit}, not {size}.")
    return size


def counts_pixels(tile_size: TileSize | None) -> bool:
    """Whether tiles are sized without regard to the ground, so that any picture will do."""
    return tile_size is not None and tile_size.unit == "px"


def too_coarse(native_m: float) -> bool:
    return native_m > COARSEST_M * _MARGIN


def default_resolution(native_m: float, model: ModelScale) -> float:
    if native_m <= NATIVE_UP_TO_M * _MARGIN:
        return max(native_m, model.preferred_m)
    return max(NATIVE_UP_TO_M, native_m / MAX_ENLARGEMENT)


def working_resolution(
    native_m: float, longer_side_m: float, tile_size: TileSize | None, model: ModelScale
) -> float:
    """The ground size of one of the model's pixels."""
    if tile_size is not None:
        return tile_size.value * (native_m if tile_size.unit == "px" else 1) / model.size_px
    pixel_m = default_resolution(native_m, model)
    fitted_m = longer_side_m / model.size_px
    about_one_tile = ONE_TILE[0] <= fitted_m / pixel_m <= ONE_TILE[1]
    coarsest_m = max(NATIVE_UP_TO_M, native_m * ONE_TILE[1])
    return (
        fitted_m if about_one_tile and model.resolution_m[0] <= fitted_m <= coarsest_m else pixel_m
    )


def range_warning(pixel_m: float, model: ModelScale) -> str | None:
    """A warning if tiles at this resolution are unlike any that the model was trained on."""
    finest, coarsest = model.resolution_m
    if finest / _MARGIN <= pixel_m <= coarsest * _MARGIN:
        return None
    return (
        f"Tiles are {pixel_m * model.size_px:,.0f} m wide, outside the model's range of "
        f"{finest * model.size_px:,.0f} to {coarsest * model.size_px:,.0f} m, so its captions "
        "and masks may be wrong. --tile-size sets the width."
    )
