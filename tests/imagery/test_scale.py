from types import SimpleNamespace

import pytest

from geocap.errors import SettingsError
from geocap.imagery.options import parse_bidx
from geocap.imagery.scale import TileSize, parse_tile_size, range_warning, working_resolution


@pytest.mark.parametrize(
    ("native_m", "working_m"), [(0.03, 0.35), (0.35, 0.35), (0.45, 0.45), (0.6, 0.5), (2, 1)]
)
def test_fine_imagery_is_reduced_and_coarse_imagery_enlarged(scale, native_m, working_m):
    assert working_resolution(native_m, 10_000, None, scale) == working_m


def test_a_scene_about_one_tile_wide_is_one_tile(scale):
    assert working_resolution(0.6, 153.6, None, scale) == pytest.approx(153.6 / 224)
    assert working_resolution(0.1, 40, None, scale) == 0.35  # 0.18 m is too fine for the model
    coarser = SimpleNamespace(**vars(scale) | {"preferred_m": 0.4})
    assert working_resolution(0.1, 123, None, coarser) == 0.4  # 0.55 m would waste the imagery


def test_a_tile_size_counts_metres_or_the_scenes_pixels(scale):
    assert working_resolution(0.1, 999, parse_tile_size("112m"), scale) == 0.5
    assert working_resolution(0.1, 999, parse_tile_size("448px"), scale) == pytest.approx(0.2)


def test_only_tiles_outside_the_models_range_are_warned_of(scale):
    assert range_warning(1.5, scale) is None
    assert "448 m wide" in range_warning(2, scale)
    assert "56 to 336 m" in range_warning(0.1, scale)


def test_options_are_read_as_people_type_them():
    assert parse_tile_size(" 80.5 M ") == TileSize(80.5, "m")
    for typed in ("5,3,2", " 5, 3, 2 ", "5 3 2", [5, 3, 2], (5, 3, 2)):
        assert parse_bidx(typed) == (5, 3, 2)
    assert parse_bidx(2) == (2, 2, 2)


@pytest.mark.parametrize("text", ["80", "0m", "-5m", "nanm", "80ft", "", "1e9px"])
def test_a_bad_tile_size_is_refused(text):
    with pytest.raises(SettingsError, match="--tile-size"):
        parse_tile_size(text)


@pytest.mark.parametrize("text", ["0,1,2", "1,2", "1,2,3,4", "r,g,b", "", "1.5,2,3"])
def test_bad_bands_are_refused(text):
    with pytest.raises(SettingsError, match="--bidx"):
        parse_bidx(text)
