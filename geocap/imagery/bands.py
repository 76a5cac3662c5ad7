"""Which bands hold the picture, and which of its pixels are missing."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import MaskFlags

from geocap.errors import SceneError
from geocap.imagery.sample import sample_pixels

_RGB = ("red", "green", "blue")
_UNSAID = ("undefined", "gray")
# The first that matches is what a description means: "red edge" and "coastal blue" are not colours.
_MEANINGS = {
    "infrared": r"\b(n?ir|swir|tir)\b|infra",
    "other": r"edge|coastal|aerosol|deep|yellow|\bgreen i\b",
    "red": r"\b(red|rouge|rot|rojo)\b|^r$",
    "green": r"\b(green|vert|gr[uü]e?n|verde)\b|^g$",
    "blue": r"\b(blue|bleu|blau|azul)\b|^b$",
    "alpha": r"\balpha\b",
}
# Transparency is full over at least this share of what it shows. Infrared over land is not.
_OPAQUE_SHARE = 0.25
_ALPHA_SAMPLE = 1 << 14
# Values that no sensor records, and that programs use for missing data, tagged or not.
_FILL_BELOW, _FILL_ABOVE = -9999, 1e30


@dataclass(frozen=True)
class Bands:
    colour: tuple[int, ...]  # red, green and blue; or one grey or palette band
    alpha: int | None
    nodata: float | None
    masked: bool  # whether the file has a mask band
    palette: bytes | None  # RGBA entries
    note: str | None = None

    def __str__(self) -> str:
        if len(self.colour) == 1:
            return f"{self.colour[0]} as {'a colour table' if self.palette else 'grey'}"
        return f"{','.join(map(str, self.colour))} as red, green, blue"

    @property
    def indexes(self) -> list[int]:
        return [*self.colour, self.alpha] if self.alpha else list(self.colour)

    def split(self, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The values of `indexes`, as colour planes and whether each pixel is there."""
        colour = values[: len(self.colour)]
        valid = values[-1] > 0 if self.alpha else np.ones(values.shape[1:], bool)
        if self.nodata is not None:
            hits = colour == self.nodata
            # A deep shadow or a bright roof can reach the end of the range in one band.
            plausible = self.nodata in (0, 255, 65535) or colour.dtype == np.uint8
            valid &= ~(hits.all(axis=0) if plausible else hits.any(axis=0))
        if colour.dtype.kind != "u" and colour.dtype.itemsize > 1:
            valid &= ((colour > _FILL_BELOW) & (colour < _FILL_ABOVE)).all(axis=0)  # and not NaN
        if self.palette:
            table = np.frombuffer(self.palette, np.uint8).reshape(-1, 4).T
            rgba = table.take(colour[0], axis=1, mode="clip")
            return rgba[:3], valid & (rgba[3] > 0)
        return colour, valid


def choose_bands(dataset: Any, name: str, bidx: tuple[int, int, int] | None) -> Bands:
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise SceneError(f"{name} holds complex numbers, as radar does. Give an optical image.")
    if bidx and max(bidx) > dataset.count:
        raise SceneError(
            f"{name} has {dataset.count} band{'s' * (dataset.count != 1)}, but --bidx asks for "
            f"band {max(bidx)}. Bands are counted from 1."
        )
    tags = [interpretation.name.lower() for interpretation in dataset.colorinterp]
    described = [_meaning(text) for text in dataset.descriptions]
    roles = [said or tag for said, tag in zip(described, tags, strict=True)]
    alpha, note = None, None
    if "alpha" in roles and (band := roles.index("alpha") + 1) not in (bidx or ()):
        if _is_transparency(dataset, band):
            alpha = band
        else:
            note = f"Band {band} is tagged as alpha but holds a picture, so it hides nothing."
    colour = bidx or _natural_colour(described, roles, alpha)
    if colour is None:
        raise SceneError(_which_bands(name, roles))
    colour = colour[:1] if len(set(colour)) == 1 else colour
    if len({dataset.dtypes[i - 1] for i in (*colour, alpha or colour[0])}) > 1:
        raise SceneError(f"The bands of {name} differ in data type. Convert them to one type.")
    first = colour[0]
    palette = None
    # GDAL leaves a TIFF in which 0 is white as it is, and gives it a colour table.
    negative = dataset.dtypes[0] == "uint8" and "MINISWHITE" in dataset.tags(ns="IMAGE_STRUCTURE")
    if len(colour) == 1 and (tags[first - 1] == "palette" or (negative and first == 1)):
        palette = bytes(value for entry in dataset.colormap(first).values() for value in entry)
    masked = dataset.mask_flag_enums[first - 1] in ([MaskFlags.per_dataset], [])
    masked = masked or "NODATA_VALUES" in dataset.tags()
    return Bands(colour, alpha, dataset.nodatavals[first - 1], masked, palette, note)


def _meaning(description: str | None) -> str | None:
    words = " ".join(re.findall(r"[^\W\d_]+", (description or "").lower()))
    if words == "b" and re.search(r"\d", description or ""):  # B4 is a number, and not blue
        return None
    return next((role for role, pattern in _MEANINGS.items() if re.search(pattern, words)), None)


def _is_transparency(dataset: Any, band: int) -> bool:
    """GDAL tags any fourth 8-bit band as alpha by default, so the tag alone proves nothing."""
    if dataset.driver in ("PNG", "WEBP", "MBTiles"):
        return True
    values = sample_pixels(dataset, [band], _ALPHA_SAMPLE).values
    shown = values[values > 0]
    if not shown.size:
        return True
    # Infrared over open water is even too, but dark. Opaque is 1 or else a large number.
    return bool(not 1 < shown.max() < 100 and (shown == shown.max()).mean() >= _OPAQUE_SHARE)


def _natural_colour(
    described: list[str | None], roles: list[str], alpha: int | None
) -> tuple[int, ...] | None:
    if all(colour in described for colour in _RGB):
        return tuple(described.index(colour) + 1 for colour in _RGB)
    # Writers tag the first three bands as RGB unasked, whatever a multispectral sensor put there.
    trusted = len(roles) <= 4 or not any(role in _UNSAID for role in roles)
    if trusted and all(roles.count(colour) == 1 for colour in _RGB):
        return tuple(roles.index(colour) + 1 for colour in _RGB)
    picture = [i for i in range(1, len(roles) + 1) if i != alpha]
    if len(picture) == 1:
        return tuple(picture)
    if len(picture) == 3 and all(
        roles[i - 1] in (*_UNSAID, colour) for i, colour in zip(picture, _RGB, strict=True)
    ):
        return tuple(picture)
    return None


def _which_bands(name: str, roles: list[str]) -> str:
    count = len(roles)
    if count <= 4 and {"infrared", "nir"} & set(roles) and "blue" not in roles:
        return (
            f"{name} is in false colour: it has an infrared band and no blue one, and the model "
            "knows only natural colour. To map it all the same, choose three bands with --bidx."
        )
    example = {
        2: "1 for a grey picture",
        4: "1,2,3 for NAIP and most aerial imagery, or 3,2,1 for most satellites",
        8: "5,3,2 for WorldView",
    }.get(count, "3,2,1")
    return (
        f"{name} has {count} bands, and nothing reliable says which are red, green and blue. "
        f"Name them with --bidx, as in --bidx {example}."
    )
