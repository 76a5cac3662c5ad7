import json
from unicodedata import normalize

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
        ("c.csv", f"Tiles, 2026;;\n\nimage;caption 1;Caption_2\na.png;{A};{B}\n b.png ;{B};"),
        ("c.csv", f"image|caption_id|caption\na.png|x1|{A}\na.png|x2|{B}\nb.png|x3|{B}"),
        ("c.csv", normalize("NFD", f"image|caption\na.png|{A}\na.png|{B}\nb.png|{B}")),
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


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('a.png,"Big" road', "stray"),
        ('a.png,"A road\nb.png,A road', "stray"),
        ("a.png,\"['A road', 'A street']\"", "list in one cell"),
        ("A very long caption " * 20 + ",a.png", "there is no"),
    ],
)
def test_a_bad_row_is_placed_by_its_line_in_the_file(folder, row, cause):
    (folder / "c.csv").write_text(f"sep=,\n\nimage,caption\nc.png,x\n{row}\n")
    with pytest.raises(DatasetError, match=f"csv:\n  line 5: .*{cause}.*$"):
        load_dataset(folder)


@pytest.mark.parametrize(("stored", "listed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_an_accented_name_is_found_whichever_system_wrote_it(folder, stored, listed):
    image = (folder / "images/a.png").rename(folder / normalize(stored, "café.png"))
    (folder / "c.csv").write_bytes(normalize(listed, "image,caption\ncafé.png,x").encode())
    assert load_dataset(folder).examples[0].image.samefile(image)


@pytest.mark.parametrize("images", ["imgs", "RSICD_images", "flickr30k-images"])
def test_the_public_sets_folders_of_images_are_found(folder, images):
    (folder / "images").rename(folder / images)
    (folder / "dataset_rsicd.json").write_text(json.dumps({"images": KARPATHY}))
    assert load_dataset(folder).examples[0].image == folder / images / "a.png"


def test_a_wrong_folder_of_images_is_not_reported_for_every_row(folder):
    (folder / "c.csv").write_text("image,caption\n" + "".join(f"{n}.png,x\n" for n in range(2000)))
    with pytest.raises(DatasetError, match=r"(?s)--images.*2,000 problems") as refusal:
        load_dataset(folder)
    assert len(str(refusal.value).splitlines()) == 5


def test_json_lines_under_the_wrong_name_get_the_remedy(folder):
    (folder / "c.json").write_text("\n".join(map(json.dumps, LINES)))
    with pytest.raises(DatasetError, match=r"line 2.*name it \.jsonl"):
        load_dataset(folder)
