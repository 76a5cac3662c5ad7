from dataclasses import replace

import cv2
import numpy as np
import pytest
from affine import Affine

import geocap
from geocap.imagery.frame import Frame
from geocap.imagery.grid import TileGrid
from geocap.imagery.opening import open_mosaics
from geocap.model.lexicon import Lexicon
from geocap.pipeline.labelling import label_tile
from geocap.pipeline.tiles import Batch, read_packed
from geocap.pipeline.wide_view import reweighed, wide_scores, wide_windows

MURKY = (70, 80, 70)
TREE, WATER = 2, 3


@pytest.fixture
def short_sighted(paint_model):
    """Close up, murky ground is a little more like trees. It is water only from afar."""
    read, score = paint_model.read, paint_model.score

    def repainted(scores, tile, tree, water):
        murky = cv2.resize(cv2.inRange(tile, MURKY, MURKY), scores.shape[1:]) > 127
        scores[TREE, murky], scores[WATER, murky] = tree, water
        return scores

    paint_model.read = lambda tiles, *rest, **options: [
        replace(reading, scores=repainted(reading.scores, tile, 0.55, 0.4))
        for reading, tile in zip(read(tiles, *rest, **options), tiles, strict=True)
    ]
    paint_model.score = lambda tiles, valid: np.stack(
        [repainted(s, tile, 0.05, 0.9) for s, tile in zip(score(tiles, valid), tiles, strict=True)]
    )
    return paint_model


@pytest.mark.parametrize(
    ("settings", "is_used"),
    [({}, True), ({"tile_size": "300m"}, False), ({"masks": "decoder"}, False)],
)
def test_the_wide_view_settles_a_close_call_where_it_is_used(
    write_scene, painting, short_sighted, settings, is_used
):
    picture = painting.copy()
    picture[600:900, 1350:1650] = MURKY  # across two blocks, of which one is pushed off the edge
    masks, _ = geocap.run(write_scene(picture), model=short_sighted, **settings)
    east = masks[(masks.noun == "water") & (masks.centroid.x > 500_600)]
    assert east.area.sum() == pytest.approx(150**2 * is_used, rel=0.02)


LEXICON = Lexicon({"building": [], "tree": [], "car": []}, small=["car"])
ALL_TREES = np.array([0, 1, 0, 0], np.float32)[:, None, None]


def test_a_house_that_the_tile_is_sure_of_outlasts_the_wide_view_and_the_vote():
    scores = np.tile(ALL_TREES, (1, 56, 56))
    scores[:2, 20:26, 20:26] = np.reshape([0.995, 0.005], (2, 1, 1))
    flat = np.zeros((224, 224, 3), np.uint8)
    assert (label_tile(LEXICON, reweighed(scores, ALL_TREES, LEXICON), flat) == 0).sum() > 550


@pytest.mark.parametrize("seed", range(3))
def test_only_a_wide_view_that_disagrees_changes_scores_and_never_a_small_noun(seed):
    scores = np.random.default_rng(seed).dirichlet([0.4] * 4, (9, 9)).astype(np.float32).T
    for wide in (scores, 0 * scores):
        assert reweighed(scores, wide, LEXICON) == pytest.approx(scores, abs=1e-5)
    after = reweighed(scores, ALL_TREES, LEXICON)
    assert after[1].mean() > scores[1].mean() + 0.05 and (after[2] == scores[2]).all()
    assert after.sum(0) == pytest.approx(1)
    assert (after.argmax(0) == 2)[scores.argmax(0) == 2].all()


def test_specks_of_nodata_do_not_change_the_wide_view(painting, paint_model):
    rgb = painting[:812, :812]
    valid = np.random.default_rng(0).random((812, 812)) > 0.05
    clean = wide_scores(paint_model, rgb, np.ones_like(valid))
    specked = wide_scores(paint_model, rgb * valid[..., None], valid)
    assert np.abs(specked - clean).sum(0).mean() < 0.02


@pytest.mark.parametrize("seed", range(20))
def test_each_tile_lies_in_its_wide_window_which_overhangs_only_a_narrow_scene(paint_model, seed):
    width, height = np.random.default_rng(seed).integers([230, 20], 2000).tolist()
    grid = TileGrid(width, height, 224)
    frame = Frame(width, height, Affine.identity(), "EPSG:32633", 0.5)
    windows = wide_windows(frame, grid.tiles_in(grid.box), paint_model)
    assert len(windows) == len(grid)
    for tile, window in windows.items():
        assert window.holds(tile.window) and window == window.aligned()
        assert window.right < width + 4 or window.left == 0
        assert window.bottom < height + 4 or window.top == 0


def test_a_tile_is_the_same_in_any_batch_and_is_read_again_when_its_block_changes(
    write_scene, painting, paint_model
):
    def read(picture, chosen, checksums):
        (mosaic,) = open_mosaics(write_scene(picture), paint_model)
        tiles = tuple(grid.tiles_in(grid.box)[chosen])
        return read_packed(paint_model, Batch(mosaic, tiles, None, "grounded", checksums))

    grid = TileGrid(1700, 1000, 224)
    whole = read(painting, slice(None), {})
    assert read(painting, slice(3, 4), {}) == whole[3:4]
    changed = painting.copy()
    changed[:9, :9] = 0, 0, 9
    again = read(changed, slice(None), {tile.index: tile.checksum for tile in whole})
    assert len(again) == 16
