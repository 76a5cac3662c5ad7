import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from geocap import load_model
from geocap.errors import ModelError, SceneError
from geocap.model.backbone import hub_weights
from geocap.model.beam import beam_search
from geocap.model.config import DecoderConfig
from geocap.model.decoder import Decoder, pool
from geocap.model.model import fit_to_tile
from geocap.model.weights import read_weights

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(scope="module")
def tiles(samples):
    names = ("forest.png", "road.jpg", "meadow.jpg")
    return np.stack([fit_to_tile(np.asarray(Image.open(samples / "tiles" / n))) for n in names])


def share(model, reading, *nouns):
    return np.isin(reading.scores.argmax(0), [model.nouns.index(noun) for noun in nouns]).mean()


def test_the_shipped_model_sees_what_the_samples_show(model, tiles):
    forest, road, meadow = model.read(tiles)
    assert "tree" in forest.captions[0].nouns
    assert share(model, forest, "tree") > 0.6
    assert 0.05 < share(model, road, "road", "pavement") < 0.2
    assert share(model, meadow, "grass", "farmland", "shrub", "bare ground") > 0.6
    assert forest.scores.sum(0) == pytest.approx(1, abs=1e-4)
    assert forest.captions[0].text[0].isupper()


def test_the_shipped_model_is_small_and_has_no_known_misspelling(model):
    assert model.path.stat().st_size <= 15_000_000
    assert not set(model.weights.vocabulary) & set(model.lexicon.spelling)


def test_a_tile_reads_the_same_in_any_batch_and_on_any_thread(model, tiles):
    threads = torch.get_num_threads()
    together = model.read(tiles)
    assert torch.get_num_threads() == threads
    with ThreadPoolExecutor(2) as workers:
        alone = list(workers.map(lambda tile: model.read(tile[None])[0], tiles))
    for one, other in zip(together, alone, strict=True):
        assert np.array_equal(one.scores, other.scores)
        assert [c.text for c in one.captions] == [c.text for c in other.captions]


def test_what_lies_under_nodata_changes_nothing(model, tiles):
    pair = np.stack([tiles[1], tiles[1]])
    valid = np.ones(pair.shape[:3], bool)
    valid[:, 150:] = False
    pair[0, 150:], pair[1, 150:] = 0, 255
    black, white = model.read(pair, valid)
    assert np.array_equal(black.scores, white.scores)
    assert not pair[0, 150:].any()  # the caller's array is left alone


def test_int8_maps_nearly_what_float32_does(model, tiles):
    exact = load_model(device="cpu", exact=True)
    maps = [[reading.scores.argmax(0) for reading in m.read(tiles)] for m in (model, exact)]
    assert np.equal(*maps).mean() > 0.93


@needs_cuda
def test_beam_search_never_waits_for_the_gpu():
    config = DecoderConfig()
    decoder = Decoder(config, 16, 30).cuda().eval()
    pooled = pool(torch.randn(3, 4, 4, 16).cuda(), torch.rand(3, 8, 16).cuda(), config)
    costs = torch.rand(3, 30).cuda()
    torch.cuda.set_sync_debug_mode("error")
    try:
        beams = beam_search(decoder, pooled, 3, 8, repeats=False, costs=costs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    expected = beam_search(decoder.cpu(), pooled.to("cpu"), 3, 8, repeats=False, costs=costs.cpu())
    assert torch.equal(beams.words.cpu(), expected.words)


@needs_cuda
def test_cuda_maps_what_the_processor_does(tiles):
    models = load_model(device="cuda"), load_model(device="cpu", exact=True)
    maps = [[reading.scores.argmax(0) for reading in m.read(tiles)] for m in models]
    assert np.equal(*maps).mean() > 0.99


def test_the_papers_masks_hold_only_the_captions_nouns(model, tiles):
    readings = model.read(tiles, masks="decoder")
    for reading in readings:
        mapped = {model.nouns[n] for n in reading.scores.argmax(0).flat if n < len(model.nouns)}
        assert mapped <= set(reading.captions[0].nouns)
    assert share(model, readings[0], "tree") > 0.1


def test_an_array_in_another_layout_is_refused(model):
    with pytest.raises(SceneError, match="rows, columns, 3"):
        model.caption(np.zeros((3, 224, 224), np.uint8))


def test_a_model_file_survives_rewriting(model):
    assert read_weights(model.path).to_bytes() == model.path.read_bytes()


def rewritten(model, path, change):
    with safetensors.safe_open(model.path, "pt") as file:
        description = json.loads(file.metadata()["geocap"])
    change(description)
    tensors = safetensors.torch.load_file(model.path)
    safetensors.torch.save_file(tensors, path, {"geocap": json.dumps(description)})
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(format_version=99), "later geocap"),
        (lambda d: d["decoder"].update(hidden=10**6), "damaged"),
        (lambda d: d["encoder"].update(name="hf-hub:some/one", sha256="1"), "no backbone named"),
        (lambda d: d["encoder"].update(sha256="2"), "not the backbone that this model"),
    ],
)
def test_a_model_that_cannot_be_trusted_is_refused(model, tmp_path, change, message):
    with pytest.raises(ModelError, match=message):
        load_model(rewritten(model, tmp_path / "m.safetensors", change), device="cpu")


def test_a_pickle_is_not_a_model(tmp_path):
    torch.save({"weights": torch.zeros(2)}, tmp_path / "model.pt")
    with pytest.raises(ModelError, match="not a geocap model"):
        load_model(tmp_path / "model.pt")


def test_offline_it_names_the_remedy_and_the_remedy_works(model, samples, tmp_path):
    weights = hub_weights(model.weights.encoder_config.name)
    bare = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "GEOCAP_CACHE": str(tmp_path)}

    def caption(*options):
        command = [sys.executable, "-m", "geocap", "caption", samples / "tiles/road.jpg", *options]
        return subprocess.run(command, env=os.environ | bare, capture_output=True, text=True)

    refused = caption()
    assert (refused.returncode, "--backbone" in refused.stderr) == (1, True)
    assert caption("--backbone", weights.parent).returncode == 0
    assert caption().returncode == 0  # from the compiled encoder, with no backbone at all
