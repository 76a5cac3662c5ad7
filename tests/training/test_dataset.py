import json

import cv2
import numpy as np
import pytest
from PIL import Image

from geocap.errors import DatasetError
from geocap.training.dataset import load_dataset

A, B = "Trees, and a café.", "A road"
KARPATHY = [
    {"filename": "a.png", "sentences": [{"raw": A}, {"raw": B}, {"raw": " ."}]},
    {"filepath": ".", "filename": "b.png", "sentences": [{"raw": B}]},
]
COCO = {
    "images": [{"id": 7, "file_name": "a.png"}, {"id": 8, "file_name": "b.png"}],
    "annotations": [{"image_id": i, "caption": text} for i, text in ((7, A), (8, B), (7, B))],
}
LINES = [{"image": "a.png", "captions": [A, B]}, {"file_name": "b.png", "caption": B}]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for name in "abcdefghijklmnopqrst":
        Image.new("RGB", (8, 8)).save(tmp_path / "images" / f"{name}.png")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dataset.json", json.dumps({"images": KARPATHY})),
        ("coco.json", json.dumps(COCO)),
        ("c.jsonl", "\n\n".join(map(json.dumps, LINES))),
        ("c.csv", f'image,caption\na.png,"{A}"\nb.png,{B}\na.png,{B}\n'),
        ("c.CSV", f"\ufeffsep=;\r\nImage ;Caption\r\na.png;{A}\r\nb.png;{B}\r\na.png;{B}\r\n;\r\n"),
        ("c.tsv", f"file\tcaption\tcaption\t\nimages\\a.png\t{A}\t{B}\t\nb.png\t{B}\t\t"),
    ],
)
def test_every_format_gives_the_same_examples(folder, name, text):
    (folder / name).write_bytes(text.encode())
    found = {example.image.name: example.captions for example in load_dataset(folder).examples}
    assert found == {"a.png": (A, B), "b.png": (B,)}


def test_every_bad_row_is_reported_at_once(folder):
    (folder / "images/c.png").write_text("not a picture")
    cv2.imwrite(folder / "images/f.png", np.zeros((8, 8, 3), np.uint16))
    rows = (
        "a.png,ok,train|gone.png,x,|b.png,,|c.png,x,|d.png,x,often|a.png,x,test|e.png,a,b,c|f.png,x"
    )
    (folder / "c.csv").write_text("image,caption,split\n" + rows.replace("|", "\n"))
    with pytest.raises(DatasetError) as refusal:
        load_dataset(folder)
    causes = ("no ", "neither", "cannot read", "'often'", "both", "too many cells", "8-bit")
    lines = str(refusal.value).splitlines()[1:]
    for number, (line, cause) in enumerate(zip(lines, causes, strict=True), 3):
        assert f"line {number}:" in line and cause in line


def test_another_encoding_is_named_and_not_guessed(folder):
    (folder / "c.csv").write_bytes("image,caption\na.png,café".encode("cp1252"))
    with pytest.raises(DatasetError, match="not UTF-8"):
        load_dataset(folder)


def test_a_drawn_split_does_not_depend_on_the_rows_order(folder):
    def splits(names):
        (folder / "c.csv").write_text("image,caption\n" + "".join(f"{n}.png,x\n" for n in names))
        return {example.image.name: example.split for example in load_dataset(folder).examples}

    names = "abcdefghijklmnopqrst"
    assert splits(names) == splits(names[::-1])
    assert sorted(splits(names).values()) == ["test"] * 2 + ["train"] * 16 + ["val"] * 2
