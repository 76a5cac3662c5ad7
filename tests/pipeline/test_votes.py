import cv2
import numpy as np
import pytest

from geocap.imagery.grid import Box, TileGrid
from geocap.model.lexicon import Lexicon
from geocap.pipeline.labelling import label_box, label_tile
from geocap.pipeline.rules import Rules, Selection
from geocap.pipeline.tiles import TileRecord
from geocap.vector.scores import top_scores
from geocap.vector.votes import looks_of

LEXICON = Lexicon({"water": [], "grass": []})
PATCH, PATCH_CELLS = np.s_[96:128, 96:128], np.s_[24:32, 24:32]


def lake(grass_in_patch):
    """A flat tile that the model calls water, but for one patch."""
    grass = np.full((56, 56), 0.1, np.float32)
    grass[PATCH_CELLS] = grass_in_patch
    return np.stack([1 - grass, grass, 0 * grass]), np.full((224, 224, 3), (60, 90, 100), np.uint8)


def grass_share(*tile, **options):
    return (label_tile(LEXICON, *tile, **options)[PATCH] == 1).mean()


def test_a_doubtful_patch_follows_the_ground_that_it_looks_like():
    assert grass_share(*lake(0.7), voting=False) > 0.8
    assert grass_share(*lake(0.7)) == 0


def test_a_patch_that_the_model_is_sure_of_stays():
    assert grass_share(*lake(0.99)) > 0.9


@pytest.mark.parametrize("difference", ["colour", "roughness"])
def test_a_patch_that_looks_different_stays(difference):
    scores, rgb = lake(0.7)
    if difference == "colour":
        rgb[PATCH] = (70, 110, 50)
    else:
        rgb[PATCH] += (np.indices((32, 32, 3))[:2].sum(0) % 2 * 60 - 30).astype(np.uint8)
    assert grass_share(scores, rgb) > 0.8


def test_a_small_noun_is_not_outvoted():
    lexicon = Lexicon({"water": [], "dock": []}, small=["dock"])
    assert (label_tile(lexicon, *lake(0.7))[PATCH] == 1).mean() > 0.8


def test_ground_beside_nodata_looks_like_the_rest():
    _, rgb = lake(0)
    valid = np.tri(224, dtype=bool)
    looks = looks_of(rgb * valid[..., None], valid)
    assert (looks == looks_of(rgb))[np.tri(56, dtype=bool)].all()


def test_nodata_has_no_vote():
    valid = np.zeros((224, 224), bool)
    valid[PATCH] = True
    assert grass_share(*lake(0.7), valid) == 1


def test_none_of_the_nouns_is_the_last_plane():
    scores, rgb = lake(0.1)
    assert (label_tile(LEXICON, scores[::-1], rgb) == 2).all()


def records_of(grid, picture, scores_of):
    return [
        TileRecord(
            tile,
            np.zeros((tile.core.height, tile.core.width), np.int32),
            scores=top_scores(scores_of(tile)),
            looks=looks_of(picture[tile.window.within(grid.box)]),
        )
        for tile in grid.tiles_in(grid.box)
    ]


def rules(voting):
    return Rules(Selection(frozenset(LEXICON.nouns), False), 12, 0, voting=voting)


def test_one_tile_that_disagrees_with_all_around_it_leaves_no_square():
    grid = TileGrid(616, 616, 224)

    def scores_of(tile):
        grass = np.full((56, 56), 0.55 if tile.index == 4 else 0.1, np.float32)
        return np.stack([1 - grass, grass, 0 * grass])

    records = records_of(grid, np.zeros((616, 616, 3), np.uint8), scores_of)
    before, _ = label_box(grid.box, records, grid.box, LEXICON, rules(False))
    after, scores = label_box(grid.box, records, grid.box, LEXICON, rules(True))
    assert (before == 2).sum() > 160**2
    assert (after == 2).sum() < (before == 2).sum() / 10
    assert scores[230, 308] == pytest.approx(0.45, abs=0.01)  # the vote adds no confidence


@pytest.mark.parametrize("seed", range(3))
def test_the_tiles_within_reach_give_a_box_the_labels_of_the_whole(seed):
    random = np.random.default_rng(seed)
    grid = TileGrid(*(4 * random.integers(330, 400, 2)).tolist(), 224)
    coarse = random.integers(90, 120, (40, 40, 3), np.uint8)
    picture = cv2.resize(coarse, (grid.width, grid.height))

    def scores_of(_):
        return random.dirichlet(random.uniform(1, 3, 3), (56, 56)).astype(np.float32).T

    records = records_of(grid, picture, scores_of)
    whole, _ = label_box(grid.box, records, grid.box, LEXICON, rules(True))
    left, top = random.integers(100, 900, 2).tolist()
    box = Box(left, top, left + 301, top + 255)
    near = grid.tiles_in(box.grown(rules(True).reach_px))
    assert len(near) < len(records)
    part, _ = label_box(box, [r for r in records if r.tile in near], grid.box, LEXICON, rules(True))
    assert (part == whole[box.within(grid.box)]).all()
