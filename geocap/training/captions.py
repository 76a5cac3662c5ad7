"""Files of captions: Karpathy JSON, COCO annotations, CSV and JSON Lines."""

import csv
import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geocap.errors import DatasetError

SUFFIXES = (".json", ".csv", ".tsv", ".jsonl")
_IMAGE_COLUMNS = ("image", "filename", "file_name", "file", "path", "image_path")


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
        raise DatasetError(f'{path} is not UTF-8. Save it again as "CSV UTF-8".') from error
    except OSError as error:
        raise DatasetError(f"Cannot read {path}: {error.strerror}.") from error
    read = {".json": _json, ".jsonl": _json_lines}.get(path.suffix.lower(), _table)
    try:
        return list(read(text))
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
                yield Row(f"line {number}", problem="is not JSON")


def _table(text: str) -> Iterator[Row]:
    text = text.lstrip("\n")
    if text.startswith("sep="):  # Excel's hint
        text = text.partition("\n")[2]
    # Captions are full of commas, so only the header can say what separates the columns.
    separator = max(",;\t|", key=text.partition("\n")[0].count)
    table = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    header = [name.strip().lower() for name in next(table, [])]
    if not (set(header) & set(_IMAGE_COLUMNS) and any(n.startswith("caption") for n in header)):
        raise ValueError('its first line must name the columns "image" and "caption"')
    # Numbered, so that several columns may all be headed "caption".
    header = [f"{name}{n}" if name.startswith("caption") else name for n, name in enumerate(header)]
    for cells in table:
        place = f"line {table.line_num}"
        if any(cell.strip() for cell in cells[len(header) :]):
            yield Row(
                place, problem=f"has too many cells; quote a caption that holds {separator!r}"
            )
        elif any(cell.strip() for cell in cells):
            yield _record(place, dict(zip(header, cells, strict=False)))


def _record(place: str, record: Any) -> Row:
    if not isinstance(record, Mapping):
        return Row(place, problem='needs "image" and "caption"')
    fields = {key.strip().lower(): value for key, value in record.items()}
    image = next((fields[name] for name in _IMAGE_COLUMNS if fields.get(name)), "")
    values = [value for key, value in fields.items() if key.startswith("caption")]
    texts = [text for value in values for text in (value if isinstance(value, list) else [value])]
    captions = tuple(text for text in texts if isinstance(text, str))
    return Row(place, str(image).strip(), captions, str(fields.get("split") or ""))
