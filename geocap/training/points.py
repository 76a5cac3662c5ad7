"""Labelled points: a table of image, x, y and noun, as a data set with a few pixels labelled."""

import csv
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw

from geocap.errors import DatasetError
from geocap.model.cache import cache_dir, caching
from geocap.model.config import SIZE_PX
from geocap.model.lexicon import Lexicon
from geocap.training.dataset import Dataset, Example
from geocap.training.header import read_header
from geocap.training.noun_targets import NO_LABEL, labelled_by_plane

_COLUMNS = ("image", "x", "y", "noun")
_RADIUS_PX = 2.9  # of a tile: enough to hold the middle of a cell, wherever the point is

_Point = tuple[float, float, int]  # across and down as shares of the image, and the plane


def load_points(path: Path, datasets: Sequence[Dataset], lexicon: Lexicon) -> Dataset:
    """The images that the table names, in their own splits and without their captions."""
    examples = []
    for example, points in _read(path, datasets, lexicon).items():
        labels = cache_dir() / "points" / f"{hashlib.sha256(repr(points).encode()).hexdigest()}.png"
        if not labels.exists():
            image = Image.new("L", (SIZE_PX, SIZE_PX), NO_LABEL)
            for across, down, plane in points:
                ImageDraw.Draw(image).circle((across * SIZE_PX, down * SIZE_PX), _RADIUS_PX, plane)
            with caching(labels) as unfinished:
                image.save(unfinished)
        examples.append(replace(example, captions=(), labels=labels))
    return labelled_by_plane(path.stem, examples, lexicon)


def _read(path: Path, datasets: Sequence[Dataset], lexicon: Lexicon) -> dict[Example, list[_Point]]:
    named = defaultdict(list)
    for example in (example for dataset in datasets for example in dataset.examples):
        named[example.image.stem].append(example)
    points, problems, size_of = defaultdict(list), [], cache(_size)
    try:
        lines = iter(path.read_text(encoding="utf-8-sig").splitlines())
        above, separator, names = read_header(lines, set(_COLUMNS).issubset, ", ".join(_COLUMNS))
        table = csv.DictReader(lines, names, restval="", delimiter=separator)
        rows = [(above + table.line_num, [row[n].strip() for n in _COLUMNS]) for row in table]
    except (OSError, ValueError, csv.Error) as error:
        raise DatasetError(f"Cannot read {path} as a UTF-8 table of points: {error}.") from error
    for line, (image, x, y, word) in (row for row in rows if any(row[1])):
        try:
            found = named.get(image) or named[Path(image).stem]
            if len(found) != 1:
                raise ValueError(f"the data sets have {len(found)} images named {image!r}")
            width, height = size_of(found[0].image)
            across, down = _pixels(x, separator) / width, _pixels(y, separator) / height
            if not (0 <= across <= 1 and 0 <= down <= 1):
                raise ValueError(f"{x}, {y} is outside {image}")
            points[found[0]].append((across, down, _plane(word, lexicon)))
        except ValueError as error:
            problems.append(f"  line {line}: {error}")
    if problems:
        raise DatasetError("\n".join([f"Mend these rows of {path}:", *problems]))
    if not points:
        raise DatasetError(f"{path} has a header, but no points below it.")
    return points


def _plane(word: str, lexicon: Lexicon) -> int:
    if noun := lexicon.noun_of(word):
        return lexicon.nouns.index(noun)
    if word.lower() == "none":
        return len(lexicon.nouns)
    raise ValueError(f"the lexicon has no {word!r}")


def _pixels(text: str, separator: str) -> float:
    try:  # spreadsheets save with semicolons where the comma is the decimal mark
        return float(text.replace(",", ".") if separator == ";" else text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number of pixels") from None


def _size(path: Path) -> tuple[int, int]:
    with Image.open(path) as image:
        return image.size
