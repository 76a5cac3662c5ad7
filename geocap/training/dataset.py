"""A data set: images with captions, pixel labels or both, checked whole before any work."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from geocap.errors import DatasetError
from geocap.model.lexicon import split_words
from geocap.training.captions import SUFFIXES, Row, read_rows

MAX_CAPTION_WORDS = 200
_MANY_ROWS = 50
_SPLITS = {
    "": "",
    "train": "train",
    "training": "train",
    "restval": "train",  # COCO's spare validation images, in Karpathy's split
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
}
_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".jp2", ".bmp")


@dataclass(frozen=True)
class LabelClass:
    name: str
    values: tuple[int, ...]
    nouns: tuple[str, ...]  # the first is the plain one, used when a caption names no other


@dataclass(frozen=True)
class Example:
    image: Path
    captions: tuple[str, ...]
    split: str
    labels: Path | None

    def read_image(self) -> NDArray[np.uint8]:
        with Image.open(self.image) as image:
            return np.asarray(image.convert("RGB"))

    def read_labels(self) -> NDArray[np.uint8]:
        assert self.labels
        with Image.open(self.labels) as image:
            return np.asarray(image, np.uint8)


@dataclass(frozen=True)
class Dataset:
    name: str
    examples: tuple[Example, ...]
    classes: tuple[LabelClass, ...]
    hidden_value: int | None = None  # the label of ground that is to be left unmapped

    @property
    def labelled(self) -> bool:
        return any(example.labels for example in self.examples)

    def split(self, name: str) -> "Dataset":
        chosen = tuple(example for example in self.examples if name in ("all", example.split))
        return replace(self, examples=chosen)

    def stamps(self) -> list[tuple[str, int]]:
        """Each file, and when it last changed."""
        files = [path for e in self.examples for path in (e.image, e.labels) if path]
        return [(str(path.resolve()), path.stat().st_mtime_ns) for path in files]

    def without_labels(self) -> "Dataset":
        examples = tuple(replace(e, labels=None) for e in self.examples if e.captions)
        return Dataset(self.name, examples, ())

    def class_of_value(self) -> NDArray[np.intp]:
        """For each label value, the number of its class, or -1 if it is ignored.

        The last two entries are for a view's own values, UNLABELLED and HIDDEN.
        """
        table = np.full(256 + 2, -1)
        for number, label in enumerate(self.classes):
            table[list(label.values)] = number
        return table


def load_datasets(paths: Sequence[Path], images: Path | None = None) -> list[Dataset]:
    """All of them, or one error with the problems of all."""
    datasets, problems = [], []
    for path in paths:
        try:
            datasets.append(load_dataset(path, images))
        except DatasetError as error:
            problems.append(str(error))
    if problems:
        raise DatasetError("\n".join(problems))
    return datasets


def load_dataset(path: Path, images: Path | None = None) -> Dataset:
    """Read a file of captions, or a folder that holds one or holds `labels/`."""
    if not path.exists():
        raise DatasetError(f"There is no data set at {path}.")
    root = path if path.is_dir() else path.parent
    folders = [images] if images else [_images_folder(root), root]
    listing = _captions_file(path)
    classes = _read_classes(root)
    if listing:
        rows = read_rows(listing)
    elif classes:
        files = sorted(p for p in folders[0].glob("*") if p.suffix.lower() in _IMAGE_SUFFIXES)
        rows = [Row(file.name, file.name) for file in files if not file.name.startswith(".")]
    else:
        raise DatasetError(
            f"{path} holds no captions (dataset.json, a .csv or a .jsonl), "
            "and no labels/ with a classes.json."
        )

    examples, problems = _examples(rows, folders, root / "labels" if classes else None)
    if len(problems) >= len(rows) > _MANY_ROWS:  # one cause, such as the wrong folder of images
        problems[3:] = [f"  ... and so on: {len(problems):,} problems in {len(rows):,} rows"]
    if problems:
        raise DatasetError("\n".join([f"Mend these rows of {listing or path}:", *problems]))
    if not examples:
        raise DatasetError(f"{listing or path} lists no images.")
    return Dataset(root.resolve().name, _with_splits(examples), classes)


def _examples(
    rows: Sequence[Row], folders: Sequence[Path], labels_folder: Path | None
) -> tuple[list[Example], list[str]]:
    """An example for each image that the rows name, and the rows' problems."""
    examples: dict[Path, Example] = {}
    label_owners: dict[Path, Path] = {}
    problems = []
    for row in map(_tidied, rows):
        image = _find(row.image, folders) or folders[0] / row.image
        labels = _find(f"{image.stem}.png", [labels_folder]) if labels_folder else None
        example = Example(image, (), _SPLITS.get(row.split, ""), labels)
        earlier = examples.get(image, example)
        found = list(_row_problems(row, example, earlier))
        if not found and image not in examples:
            found = list(_file_problems(example))
        if labels and label_owners.setdefault(labels, image) != image:
            found.append(f"{labels} would be the labels of two images; rename one")
        problems += [f"  {row.place}: {problem}" for problem in found]
        captions = earlier.captions + row.captions
        examples[image] = replace(earlier, captions=captions, split=earlier.split or example.split)
    return list(examples.values()), problems


def _tidied(row: Row) -> Row:
    captions = filter(split_words, row.captions)  # RSICD has blanks
    return replace(
        row,
        image=row.image.strip().replace("\\", "/"),
        captions=tuple(normalize("NFC", caption) for caption in captions),
        split=row.split.strip().lower(),
    )


def _images_folder(root: Path) -> Path:
    """images/, or else what the public sets have in its place: imgs/, RSICD_images/, Images/."""
    alike = [p for p in root.glob("*/") if p.name.lower().endswith(("images", "imgs"))]
    return alike[0] if len(alike) == 1 else root / "images"


def _find(name: str, folders: Sequence[Path]) -> Path | None:
    # macOS stores an accent apart from its letter, and other systems together with it.
    spellings = dict.fromkeys([name, normalize("NFC", name), normalize("NFD", name)])
    paths = (folder / spelling for folder in folders for spelling in spellings)
    return next(filter(os.path.isfile, paths), None)  # Path.is_file raises for a long name


def _captions_file(path: Path) -> Path | None:
    if not path.is_dir():
        return path
    files = [p for p in sorted(path.iterdir()) if p.suffix.lower() in SUFFIXES]
    files = [p for p in files if p.name != "classes.json" and not p.name.startswith((".", "~"))]
    files = [p for p in files if p.stem.lower().startswith(("dataset", "captions"))] or files
    if len(files) > 1:
        names = ", ".join(file.name for file in files)
        raise DatasetError(f"{path} holds several files of captions ({names}). Name one of them.")
    return files[0] if files else None


def _read_classes(root: Path) -> tuple[LabelClass, ...]:
    path = root / "classes.json"
    if not (root / "labels").is_dir():
        return ()
    try:
        classes = tuple(
            LabelClass(str(item["name"]), tuple(item["values"]), tuple(map(str, item["nouns"])))
            for item in json.loads(path.read_bytes())
        )
        if all(c.nouns and c.values and all(v in range(256) for v in c.values) for c in classes):
            return classes
        raise ValueError("a class is empty, or has a value outside 0 to 255")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DatasetError(
            f"Cannot read {path} ({error}). Beside labels/, it lists the classes as "
            '[{"name": "trees", "values": [1], "nouns": ["tree"]}, ...].'
        ) from error


def _row_problems(row: Row, example: Example, earlier: Example) -> Iterator[str]:
    if row.problem or not row.image:
        yield row.problem or "names no image"
        return
    if row.split not in _SPLITS:
        yield f"the split {row.split!r} is not train, val or test"
    if earlier.split and example.split not in ("", earlier.split):
        yield f"{row.image} is in both {earlier.split} and {example.split}"
    if not row.captions and not example.labels:
        yield f"{row.image} has neither a caption nor labels"
    if any(len(split_words(caption)) > MAX_CAPTION_WORDS for caption in row.captions):
        yield f"a caption of {row.image} has more than {MAX_CAPTION_WORDS} words"


def _file_problems(example: Example) -> Iterator[str]:
    if not os.path.isfile(example.image):  # noqa: PTH113 - as in _find
        yield f"there is no {example.image} (--images names the folder of images)"
        return
    try:
        with Image.open(example.image) as image:
            # Pillow opens 16-bit colour as "RGB". Only the mode that it decodes from tells.
            deep = image.mode[0] in "IF" or any(";16" in str(part.args) for part in image.tile)
            size = image.size
            image.load()
        if deep:
            yield f"{example.image.name} is not 8-bit; gdal_translate -ot Byte -scale converts it"
        if example.labels:
            with Image.open(example.labels) as labels:
                labels.load()
                if labels.size != size or labels.mode not in ("P", "L", "1"):
                    yield f"{example.labels} must be a palette or grey PNG of its image's size"
    except (OSError, Image.DecompressionBombError) as error:
        yield f"cannot read {example.image.name} or its labels ({error})"


def _with_splits(examples: Sequence[Example]) -> tuple[Example, ...]:
    """Of the images with no split, a tenth each go to val and test.

    The draw is by a hash of the name, so that `evaluate` finds the split that `train` used,
    whatever the seed or the order of the rows. A set with train but no val gives up a tenth.
    """

    def lot(example: Example) -> tuple[bytes, Path]:
        name = normalize("NFC", example.image.name)
        return hashlib.sha256(os.fsencode(name)).digest(), example.image

    def draw(pool: Sequence[Example], names: Sequence[str]) -> dict[Path, str]:
        ordered = sorted(pool, key=lot)
        splits = [name for name in names for _ in range((len(pool) + 7) // 10)]
        return {example.image: split for example, split in zip(ordered, splits, strict=False)}

    drawn = draw([example for example in examples if not example.split], ("val", "test"))
    if not drawn and not any(example.split == "val" for example in examples):
        drawn = draw([example for example in examples if example.split == "train"], ("val",))
    return tuple(replace(e, split=drawn.get(e.image, e.split or "train")) for e in examples)
