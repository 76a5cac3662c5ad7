"""`train` and `evaluate` from end to end, on drawn tiles and a tiny backbone."""

import csv
import json

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from click.testing import CliRunner
from PIL import Image

from geocap import load_model
from geocap.cli import main
from geocap.model.weights import read_weights
from geocap.pipeline.progress import Reporter
from geocap.training.settings import adjusted
from geocap.training.train import Training, train

TINY = "test_resnet.r160_in1k"
COLOURS = {"forest": (30, 110, 40), "lake": (30, 60, 170), "desert": (220, 200, 140)}


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEOCAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # on a busy machine, more would spin for minutes
        yield
        torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    safetensors.torch.save_file(timm.create_model(TINY).state_dict(), folder / "model.safetensors")
    return folder


def draw_dataset(root, colours, nouns=None):
    """Each tile is of one kind, with a band of the next kind along its top."""
    random, kinds = np.random.default_rng(0), list(colours)
    (root / "images").mkdir()
    rows = ["image,caption,split"]
    for number in range(18):
        kind, other = number % len(kinds), (number + 1) % len(kinds)
        labels = np.full((64, 64), kind, np.uint8)
        labels[: random.integers(8, 24)] = other
        picture = np.array(list(colours.values()))[labels] + random.integers(-9, 9, (64, 64, 3))
        Image.fromarray(picture.astype(np.uint8)).save(root / f"images/{number}.png")
        split = "train" if number < 12 else "val" if number < 15 else "test"
        rows.append(f"{number}.png,A {kinds[kind]} beside the {kinds[other]},{split}")
        if nouns:
            (root / "labels").mkdir(exist_ok=True)
            Image.fromarray(labels).save(root / f"labels/{number}.png")
    (root / "captions.csv").write_text("\n".join(rows))
    classes = [{"name": n, "values": [v], "nouns": [n]} for v, n in enumerate(nouns or ())]
    (root / "classes.json").write_text(json.dumps(classes))
    return root


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = draw_dataset(tmp_path_factory.mktemp("set"), COLOURS, ("tree", "water", "sand"))
    for number in range(3):  # left for self-training to label
        (root / f"labels/{number}.png").unlink()
    return root


class Breaking(Reporter):
    def __init__(self, at):
        super().__init__()
        self.at = at

    def note(self, text):
        if text.startswith(self.at):
            raise KeyboardInterrupt


def mapped(model, colours):
    tiles = np.array(colours, np.uint8)[:, None, None].repeat(224, 1).repeat(224, 2)
    return [(*model.nouns, None)[r.scores.mean((1, 2)).argmax()] for r in model.read(tiles)]


def geocap(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def trained(dataset, backbone, tmp_path_factory):
    out = tmp_path_factory.mktemp("model") / "m.safetensors"
    options = ("--epochs", 25, "--critical-epochs", 1, "--noun-epochs", 3, "--self-epochs", 2)
    geocap("train", dataset, "--out", out, *options, "--encoder", TINY, "--backbone", backbone)
    return out


def test_a_trained_model_captions_and_maps_unseen_tiles(trained, dataset):
    report = json.loads(geocap("evaluate", dataset, "--model", trained, "--json").stdout)
    assert (report["split"], report["images"]) == ("test", 3)
    assert report["captions"]["BLEU-4"] > 90
    assert report["masks"]["mIoU"] > 70
    assert report["masks"]["whole_tile_mIoU"] == pytest.approx(50, abs=3)
    curves = list(csv.DictReader(trained.with_suffix(".curves.csv").read_text().splitlines()))
    assert {row["stage"] for row in curves} == {
        "captions",
        "self-critical",
        "nouns",
        "self-training",
    }
    # Epoch 0 is the last stage's weights, which self-training must beat.
    assert [row["epoch"] for row in curves if row["stage"] == "self-training"] == ["0", "1", "2"]


def test_a_set_with_no_captions_is_scored_whole(trained, tmp_path):
    draw_dataset(tmp_path, COLOURS, ("tree", "water", "sand")).joinpath("captions.csv").unlink()
    table = geocap("evaluate", tmp_path, "--model", trained).stdout
    assert "all: 18 images" in table and "mean (mIoU)" in table and "BLEU" not in table


def test_a_broken_training_ends_with_the_same_weights(dataset, backbone, tmp_path):
    recipe = adjusted(
        "default", {"encoder": TINY, "epochs": 3, "noun_epochs": 2, "self_epochs": 1, "collages": 1}
    )
    whole, broken = (
        Training(datasets=[dataset], out=tmp_path / name, recipe=recipe, backbone=str(backbone))
        for name in ("whole.safetensors", "broken.safetensors")
    )
    train(whole, Reporter())
    for at in ("captions 2/3", "nouns 1/2"):
        with pytest.raises(KeyboardInterrupt):
            train(broken, Breaking(at))
    assert not broken.out.exists()
    train(broken, Reporter())
    assert broken.out.read_bytes() == whole.out.read_bytes()


@pytest.mark.parametrize(("preset", "regions"), [("structured", 8), ("soft", 49)])
def test_a_papers_preset_fine_tunes_its_backbone(dataset, backbone, tmp_path, preset, regions):
    out = tmp_path / "paper.safetensors"
    options = f"--preset {preset} --epochs 1 --noun-epochs 1 --no-labels --encoder {TINY}".split()
    geocap("train", dataset, "--out", out, *options, "--backbone", backbone)
    before, tuned = (
        safetensors.torch.load_file(backbone / "model.safetensors"),
        read_weights(out).tuned,
    )
    assert {name.split(".")[0] for name in tuned} == {"layer2", "layer3", "layer4"}
    assert not torch.equal(tuned["layer4.0.bn2.bias"], before["layer4.0.bn2.bias"])
    caption = load_model(out, backbone=backbone).caption(np.zeros((64, 64, 3), np.uint8))
    assert caption.attention.shape == (len(caption.words), regions)


def test_init_teaches_a_new_noun_and_keeps_the_old(trained, tmp_path):
    colours = {"lava": (230, 40, 20), "lake": COLOURS["lake"], "forest": COLOURS["forest"]}
    draw_dataset(tmp_path, colours)
    (tmp_path / "nouns.toml").write_text('[nouns]\nvolcano = ["lava"]')
    out = tmp_path / "more.safetensors"
    options = ("--init", trained, "--lexicon", tmp_path / "nouns.toml", "--noun-epochs", 20)
    geocap("train", tmp_path, "--out", out, *options)
    model = load_model(out)
    assert "lava" in model.weights.vocabulary
    assert mapped(model, list(colours.values())) == ["volcano", "water", "tree"]


@pytest.mark.parametrize("val_images", [(12, 13, 14), (14,)], ids=["all", "only none"])
def test_points_teach_a_noun_that_no_caption_names_and_what_to_leave(
    backbone, tmp_path, val_images
):
    colours = {"lake": COLOURS["lake"], "place": (150, 230, 90), "thing": (200, 40, 160)}
    draw_dataset(tmp_path, colours)
    nouns = ("water", "Lawn", "None")
    random = np.random.default_rng(0)
    rows = [
        f"{n}.png,{x},{y},{nouns[n % 3]}"
        for n in (*range(12), *val_images)
        for x, y in random.integers((0, 26), 64, (12, 2))  # below the band
    ]
    (tmp_path / "points.txt").write_text("\n".join(["image,x,y,noun", *rows]))
    out, options = tmp_path / "m.safetensors", ("--encoder", TINY, "--backbone", backbone)
    epochs = ("--epochs", 1, "--noun-epochs", 12, "--self-epochs", 1)
    geocap("train", tmp_path, "-o", out, "--points", tmp_path / "points.txt", *options, *epochs)
    model = load_model(out, backbone=backbone)
    assert mapped(model, list(colours.values())) == ["water", "grass", None]


def test_every_bad_point_is_named(dataset, backbone, tmp_path):
    rows = [
        "Image;X;Y;Noun",
        "1.png;5,5;5;Trees",
        "9 9;5;5;tree",
        "2;5;70;tree",
        "3;5;5;yeti",
        ";;;",
    ]
    (tmp_path / "points.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    options = ("--points", tmp_path / "points.csv", "--encoder", TINY, "--backbone", backbone)
    refusal = geocap("train", dataset, "-o", tmp_path / "m.safetensors", *options, status=1).stderr
    assert [f"line {n}:" in refusal for n in range(2, 7)] == [False, True, True, True, False]


def test_a_table_with_no_points_is_refused(dataset, backbone, tmp_path):
    (tmp_path / "points.csv").write_text("image,x,y,noun\n")
    options = ("--points", tmp_path / "points.csv", "--encoder", TINY, "--backbone", backbone)
    refusal = geocap("train", dataset, "-o", tmp_path / "m.safetensors", *options, status=1)
    assert "no points" in refusal.stderr


def test_an_unknown_backbone_is_named(dataset, tmp_path):
    refusal = geocap("train", dataset, "-o", tmp_path / "m.safetensors", "--encoder", "x", status=1)
    assert "no backbone named 'x'" in refusal.stderr
    assert not list(tmp_path.iterdir())
