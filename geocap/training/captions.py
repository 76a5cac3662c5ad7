"""Files of captions: Karpathy JSON, COCO annotations, CSV and JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geocap.errors import DatasetError
from geocap.training.header import read_header

SUFFIXES = (".json", ".csv", ".tsv", ".jsonl")
_IMAGE_COLUMNS = ("image", "filename", "file_name", "file", "path", "image_path")
# "caption", "captions" and "caption 2", but not "caption_id" or "caption_author".
_CAPTION_COLUMN = re.compile(r"captions?[\W_]*\d*")
_PRINTED_LIST = re.compile(r"""\s*\[\s*['"].*['"]\s*\]\s*""", re.DOTALL)


@dataclass(frozen=True)
class Row:
    """An image with some of its captions, as a file states it and before any check."""

    place: str  # where the user finds it
    image: str = ""
    captions: tuple[str, ...] = ()
    split: str = ""
    problem: str = ""


def read_rows(path: Path) -> list[Row]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DatasetError(
            f'{path} is not UTF-8 text. Save it again as that: in a spreadsheet, as "CSV UTF-8".'
        ) from error
    except OSError as error:
        raise DatasetError(f"Cannot read {path}: {error.strerror}.") from error
    read = {".json": _json, ".jsonl": _json_lines}.get(path.suffix.lower(), _table)
    try:
        return list(read(text))
    except json.JSONDecodeError as error:
        raise DatasetError(
            f"{path} is not valid JSON ({error}). Mend it there, or if it has a record on each "
            "line, name it .jsonl."
        ) from error
    except (ValueError, csv.Error) as error:
        raise DatasetError(f"Cannot read {path}: {error}.") from error


def _json(text: str) -> Iterator[Row]:
    match json.loads(text):
        case {"images": list(images), "annotations": list(annotations)}:
            yield from _coco(images, annotations)
        case {"images": list(images)}:
            yield from (_karpathy(f"image {n}", image) for n, image in enumerate(images, 1))
        case list(records):
            yield from (_record(f"item {n}", record) for n, record in enumerate(records, 1))
        case _:
            raise ValueError('it has no "images" list, as Karpathy and COCO files do')


def _karpathy(place: str, image: Any) -> Row:
    match image:
        case {"filename": str(name), "sentences": list(sentences)} if all(
            isinstance(sentence, dict) and isinstance(sentence.get("raw"), str)
            for sentence in sentences
        ):
            captions = tuple(sentence["raw"] for sentence in sentences)
            name = f"{image['filepath']}/{name}" if image.get("filepath") else name
            return Row(place, name, captions, str(image.get("split") or ""))
    return Row(place, problem='needs "filename", and "sentences" that each have "raw"')


def _coco(images: list[Any], annotations: list[Any]) -> Iterator[Row]:
    names = {str(i.get("id")): i.get("file_name") for i in images if isinstance(i, dict)}
    for number, annotation in enumerate(annotations, 1):
        place = f"annotation {number}"
        match annotation:
            case {"image_id": image, "caption": str(caption)} if names.get(str(image)):
                yield Row(place, str(names[str(image)]), (caption,))
            case _:
                yield Row(place, problem='needs a "caption", and the "image_id" of a listed image')


def _json_lines(text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield _record(f"line {number}", json.loads(line))
            except ValueError:
                yield Row(f"line {number}", problem="is not one whole JSON record")


def _table(text: str) -> Iterator[Row]:
    lines = io.StringIO(text)
    above, separator, header = read_header(lines, _is_header, '"image" and "caption"')
    # Numbered, so that several columns may all be headed "caption".
    header = [f"caption{n}" if _is_caption(name) else name for n, name in enumerate(header)]
    table = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        place = f"line {above + table.line_num + 1}"
        try:
            cells = next(table)
        except StopIteration:
            return
        except csv.Error:
            yield Row(place, problem='has a stray "; quote the cell, and double each " inside it')
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            yield Row(
                place, problem=f"has too many cells; quote a caption that holds {separator!r}"
            )
        elif any(cell.strip() for cell in cells):
            yield _record(place, dict(zip(header, cells, strict=False)))


def _is_header(names: list[str]) -> bool:
    return bool(set(names) & set(_IMAGE_COLUMNS)) and any(map(_is_caption, names))


def _is_caption(column: str) -> bool:
    return bool(_CAPTION_COLUMN.fullmatch(column))


def _record(place: str, record: Any) -> Row:
    if not isinstance(record, Mapping):
        return Row(place, problem='needs "image" and "caption"')
    fields = {key.strip().lower(): value for key, value in record.items()}
    image = next((fields[name] for name in _IMAGE_COLUMNS if fields.get(name)), "")
    values = [value for key, value in fields.items() if _is_caption(key)]
    texts = [text for value in values for text in (value if isinstance(value, list) else [value])]
    captions = tuple(text for text in texts if isinstance(text, str))
    if any(map(_PRINTED_LIST.fullmatch, captions)):  # as pandas writes a column of lists
        return Row(place, problem="has a list in one cell; give each caption a row or a column")
    return Row(place, str(image), captions, str(fields.get("split") or ""))
