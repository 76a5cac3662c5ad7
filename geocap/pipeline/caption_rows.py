"""The unit of `caption`'s work: a batch of images to their rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.errors import SceneError
from geocap.imagery.catalogue import Image
from geocap.imagery.options import ReadOptions
from geocap.imagery.picture import Picture, read_picture
from geocap.imagery.scale import range_warning
from geocap.output.table import FOOTPRINT, Row
from geocap.pipeline.labelling import label_tile

if TYPE_CHECKING:
    from geocap.model.model import Model

# A noun that wins less of a tile than this, some four cells of its scores, is a speck.
LEAST_COVER = 0.001
_DIGITS = 4
_DEGREE_DIGITS = 9  # a tenth of a millimetre


@dataclass(frozen=True)
class ImageBatch:
    images: tuple[Image, ...]
    options: ReadOptions
    beam: int
    top: int


@dataclass(frozen=True)
class Captioned:
    rows: list[Row]  # only the columns that have a value
    out_of_range: int  # how many of the images cover more or less ground than the model knows


def table_fields(nouns: tuple[str, ...], top: int) -> dict[str, type]:
    fields: dict[str, type] = {"image_id": int, "source": str}
    for rank in range(1, top + 1):
        fields |= {_ranked("caption", rank): str, _ranked("score", rank): float}
    fields |= {"nouns": str, "valid_fraction": float, "error": str}
    return fields | {_cover_field(noun): float for noun in nouns}


def _ranked(field: str, rank: int) -> str:
    return field if rank == 1 else f"{field}_{rank}"


def _cover_field(noun: str) -> str:
    return f"cover_{noun.replace(' ', '_')}"


def caption_batch(model: "Model", batch: ImageBatch) -> Captioned:
    rows, readable, out_of_range = [], [], 0
    for image in batch.images:
        row: Row = {"source": image.source.name}
        rows.append(row)
        picture = _read(image, batch.options, model)
        place = image.web_tile or (None if isinstance(picture, str) else picture)
        if place and place.footprint:
            row[FOOTPRINT] = shapely.to_wkt(place.footprint, _DEGREE_DIGITS)
        if isinstance(picture, str):
            row["error"] = picture
            continue
        row["valid_fraction"] = round(float(picture.valid.mean()), _DIGITS)
        if picture.valid.any():
            readable.append((row, picture))
            if place and place.width_m and range_warning(place.width_m / model.size_px, model):
                out_of_range += 1
    if readable:
        rgb, valid = zip(*(picture.squared() for _, picture in readable), strict=True)
        readings = model.read(np.stack(rgb), np.stack(valid), beam=batch.beam)
        for (row, picture), reading, tile, seen in zip(readable, readings, rgb, valid, strict=True):
            for rank, caption in enumerate(reading.captions[: batch.top], 1):
                row[_ranked("caption", rank)] = caption.text
                row[_ranked("score", rank)] = round(float(caption.score), _DIGITS)
            winners = label_tile(model.lexicon, reading.scores, tile, seen)
            row |= _cover(winners, picture, model.nouns)
    return Captioned(rows, out_of_range)


def _read(image: Image, options: ReadOptions, model: "Model") -> Picture | str:
    try:
        return image.problem or read_picture(image.source, options, model)
    except SceneError as error:
        return str(error)


def _cover(winners: NDArray[np.uint8], picture: Picture, nouns: tuple[str, ...]) -> Row:
    """The share of the valid pixels that each noun wins."""
    height, width = picture.valid.shape
    counts = np.bincount(winners[:height, :width][picture.valid], minlength=len(nouns) + 1)
    shares = counts[:-1] / counts.sum()
    # Rounded down, so that they never add up to more than the whole.
    shares = np.where(shares >= LEAST_COVER, np.floor(shares * 10**_DIGITS) / 10**_DIGITS, 0)
    largest_first = [nouns[i] for i in np.argsort(-shares, kind="stable") if shares[i]]
    cover = dict(zip(map(_cover_field, nouns), shares.tolist(), strict=True))
    return {"nouns": ",".join(largest_first), **cover}
