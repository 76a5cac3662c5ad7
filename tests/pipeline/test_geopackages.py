"""Each kind of GeoPackage passes GDAL's validator, and those of earlier formats still open."""

import shutil
import subprocess
from pathlib import Path

import geopandas
import numpy as np
import pandas
import pytest
import shapely
from click.testing import CliRunner

import geocap
from geocap.cli import main

# From `geocap run sample_tiles/scene.tif --min-area 20`, in version 0.1.0. Never make it anew.
FORMAT_1 = Path(__file__).parent / "data" / "format_1.gpkg"
VALIDATOR = ["/usr/bin/python3", "-m", "osgeo_utils.samples.validate_gpkg"]
CUSTOM = "+proj=tmerc +lon_0=3.3 +datum=WGS84"
ZONES = geopandas.GeoDataFrame(
    {"name": ["a", None], "seen": pandas.Timestamp("2024-02-01T10:00+02:00"), "own": True},
    geometry=[shapely.box(541_000, 4_977_900, 541_050, 4_977_950), None],
    crs=32612,
)


@pytest.fixture
def assert_valid(require):
    def check(path):
        command = [*VALIDATOR, "--extra", "--warning-as-error", path]
        done = subprocess.run(command, capture_output=True, text=True)
        require("No module named" not in done.stderr, "needs Debian's python3-gdal")
        assert done.returncode == 0, done.stdout + done.stderr

    return check


@pytest.fixture(params=["new", "the user's"])
def out(request, tmp_path):
    path = tmp_path / "out.gpkg"
    if request.param != "new":  # Debian 12's validator does not know version 1.4
        mine = ZONES[["geometry"]].to_crs("+proj=laea +lat_0=45 +lon_0=-110")
        mine.to_file(path, layer="mine", VERSION="1.2")
    return path


@pytest.mark.parametrize("crs", ["EPSG:32633", CUSTOM, "+proj=eqearth +lon_0=9", None])
def test_a_run(write_scene, painting, paint_model, out, assert_valid, crs):
    picture = painting[:400, :400]
    for _ in ("added", "replaced"):
        scene = write_scene(picture, crs=crs) if crs else picture
        geocap.run(scene, out, model=paint_model, tile_size="224px", overwrite=True)
        assert_valid(out)


def test_an_empty_run(write_scene, paint_model, out, assert_valid):
    scene = write_scene(np.zeros((300, 300, 3), np.uint8), nodata=0)
    assert geocap.run(scene, out, model=paint_model, overwrite=True).tiles.empty
    assert_valid(out)


def test_captions_with_and_without_footprints(samples, out, assert_valid):
    call = ["caption", str(samples / "tiles"), "--out", str(out), "--overwrite"]
    assert CliRunner().invoke(main, call).exit_code == 0
    assert set(geopandas.read_file(out, layer="captions").geometry.isna()) == {True, False}
    assert_valid(out)


def test_cover_of_everything_of_zones_and_of_none(out, assert_valid):
    for zones in (None, ZONES, ZONES.to_crs(CUSTOM.replace("3.3", "-110")), ZONES[:0], None):
        geocap.cover(FORMAT_1, zones, out, overwrite=True)
        assert_valid(out)


def test_a_result_of_format_1_is_measured():
    (totals,) = geocap.cover(FORMAT_1).itertuples()
    # The sums of its `area_m2`, by ogrinfo.
    found = totals.tree_m2, totals.road_m2, totals.grass_m2, totals.parking_lot_m2, totals.water_m2
    assert found == pytest.approx((11_566.83, 1015.03, 324, 31.1, 0), abs=0.02)


def test_a_result_of_format_1_is_replaced(painting, paint_model, tmp_path, assert_valid):
    out = shutil.copy(FORMAT_1, tmp_path)
    geocap.run(painting[:200, :200], out, model=paint_model, tile_size="224px", overwrite=True)
    assert geopandas.read_file(out, layer="masks").noun.tolist() == ["tree"]
    assert_valid(out)
