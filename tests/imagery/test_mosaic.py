import os
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyproj
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT

from geocap.errors import SceneError
from geocap.imagery.opening import open_mosaics
from geocap.imagery.sources import ArrayScene

UTM = Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)


def at(column, row):
    return UTM @ Affine.translation(column, row)


@pytest.mark.parametrize(
    "transform",
    [
        UTM,
        UTM @ Affine.scale(0.27),
        UTM @ Affine.scale(-0.21),
        UTM @ Affine.scale(1.5) @ Affine.rotation(20),
    ],
)
def test_a_pixel_does_not_depend_on_the_window(write, read, photo, transform):
    pixels = photo(700, 700)
    row, column = np.mgrid[:700, :700]
    pixels[:, (column < 200 - row / 2) | (photo(700, 700, seed=3)[0] < 80)] = 0
    whole = read(write(pixels, transform=transform))
    height, width = whole.valid.shape
    rgb, valid = np.pad(whole.rgb, [(300, 300)] * 2 + [(0, 0)]), np.pad(whole.valid, 300)

    @settings(suppress_health_check=list(HealthCheck))
    @given(st.integers(-50, width), st.integers(-50, height), *[st.integers(1, 250)] * 2)
    def check(left, top, wide, tall):
        part = whole.mosaic.read(left, top, wide, tall)
        window = np.s_[top + 300 : top + 300 + tall, left + 300 : left + 300 + wide]
        assert np.array_equal(part.valid, valid[window])
        assert np.array_equal(part.rgb, rgb[window])

    check()


@pytest.mark.parametrize("overlap", [0, 40])
@pytest.mark.parametrize("tile_size", [None, "80m", "150m", "400m"])
def test_nine_16_bit_sheets_read_as_the_whole(write, read, photo, tmp_path, overlap, tile_size):
    ramp = np.linspace(4, 12, 600)  # a contrast for each sheet would undo it
    pixels = (photo(600, 600) * ramp + 200).astype("uint16")
    for row in range(0, 600, 200):
        for column in range(0, 600, 200):
            part = pixels[:, row : row + 200 + overlap, column : column + 200 + overlap]
            write(part, f"sheets/{row}_{column}.tif", transform=at(column, row))
    whole = read(write(pixels), tile_size=tile_size)
    sheets = read(tmp_path / "sheets", tile_size=tile_size)
    assert sheets.valid.all()
    assert np.abs(sheets.rgb.astype(int) - whole.rgb).mean() <= (0 if overlap else 0.5)
    assert sheets.mosaic.names[sheets.sheet[-1, 0]].endswith("400_0.tif")


def test_the_first_sheet_wins_except_where_it_has_no_data(write, read):
    first = np.full((3, 400, 400), 100, "uint8")
    first[:, :100] = 0
    second = write(np.full((3, 400, 400), 200, "uint8"), "a.tif", transform=at(200, 0))
    result = read([write(first, "b.tif"), second])
    assert (result.rgb[100:, :400] == 100).all()
    assert (result.rgb[:100, 200:] == 200).all()
    assert result.sheet[[50, 50, 200, 200], [100, 300, 300, 500]].tolist() == [-1, 1, 0, 1]
    assert result.mosaic.outline.area == pytest.approx(400 * 600)


def test_sheets_may_differ_in_crs_resolution_and_depth(write, read, photo):
    pixels = photo()
    east = write(pixels[:, :, 200:].astype("uint16") * 257, "east.tif", transform=at(200, 0))
    with (
        rasterio.open(east) as dataset,
        WarpedVRT(dataset, crs="EPSG:4326", resampling=1, nodata=0) as warped,
    ):
        rasterio.shutil.copy(warped, east.with_name("degrees.tif"))
    fine = pixels[:, :, :240].repeat(2, 1).repeat(2, 2)
    west = write(fine, "west.tif", transform=UTM @ Affine.scale(0.5))
    result = read([west, east.with_name("degrees.tif")], tile_size="112m")
    assert result.valid[2:398, 2:478].all()
    assert np.abs(result.planes[:, 2:398, 2:478].astype(int) - pixels[:, 2:398, 2:478]).mean() < 3


def test_sheets_meet_across_the_antimeridian(write, read, photo):
    paths = [
        write(photo(), f"{i}.tif", crs="EPSG:4326", transform=Affine(5e-6, 0, west, 0, -5e-6, 1))
        for i, west in enumerate([180 - 480 * 5e-6, -180])
    ]
    result = read(paths)
    assert result.valid.all()
    assert (result.sheet == 1).mean() == pytest.approx(0.5, abs=0.01)


def test_only_sheets_that_touch_are_one_mosaic(write, scale, photo):
    corners = [(0, 0), (5000, 0), (960, 400), (480, 0)]
    paths = [write(photo(), f"{i}.tif", transform=at(*place)) for i, place in enumerate(corners)]
    first, second = open_mosaics([*paths, paths[0]], scale)
    assert first.names == (str(paths[0]), str(paths[2]), str(paths[3]))
    assert second.names == (str(paths[1]),)
    assert first.is_empty(0, 420, 900, 300)
    assert not first.is_empty(0, 420, 970, 300)


def test_every_problem_is_listed_at_once(write, scale, photo, tmp_path):
    write(photo(), "sheets/good.tif")
    write(photo(), "sheets/no_crs.tif", crs=None)
    write(photo(), "sheets/deep/coarse.TIF", driver="GTiff", transform=UTM @ Affine.scale(60))
    for name in ("broken.tif", "county.sid", "notes.txt", "._good.tif"):
        (tmp_path / "sheets" / name).write_bytes(b"not imagery")
    with pytest.raises(SceneError) as refusal:
        open_mosaics([tmp_path / "sheets", tmp_path / "gone.tif"], scale)
    heading, *problems = str(refusal.value).splitlines()
    assert "5 problems" in heading
    for name, remedy in [
        ("no_crs", "--crs"), ("coarse", "--tile-size"), ("broken", "damaged"),
        ("county", "gdal_translate"), ("gone", "does not exist"),
    ]:  # fmt: skip
        assert any(name in problem and remedy in problem for problem in problems)


def test_many_sheets_leave_no_file_open(write, read, photo, tmp_path):
    for i in range(49):
        write(photo(64, 64), f"{i}.tif", transform=at(i % 7 * 64, i // 7 * 64))
    result = read(tmp_path)
    assert len(np.unique(result.sheet)) == 49
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]


def test_a_pickled_mosaic_is_small_and_reads_alike_from_many_threads(write, read, photo):
    whole = read(write(photo(), transform=UTM @ Affine.rotation(10)))
    sent = pickle.dumps(whole.mosaic)
    assert len(sent) < 5000
    mosaic = pickle.loads(sent)
    with ThreadPoolExecutor(4) as pool:
        strips = list(pool.map(lambda i: mosaic.read(0, i * 25, 400, 25).rgb, range(16)))
    assert np.array_equal(np.vstack(strips), whole.rgb[:400, :400])


def test_the_fingerprint_follows_a_vrts_sources_and_their_sidecars(write, mosaic_of, photo):
    source = write(photo(), "source.png")
    inner, outer = source.with_name("inner.vrt"), source.with_name("outer.vrt")
    rasterio.shutil.copy(source, inner, driver="VRT")
    outer.write_text(inner.read_text().replace("source.png", "inner.vrt"))
    mosaic = mosaic_of(outer)
    sidecar = source.with_name("source.png.aux.xml")
    assert set(mosaic.files) == {outer, inner, source, sidecar}
    assert mosaic_of(outer).fingerprint == mosaic.fingerprint
    seen = {mosaic.fingerprint, mosaic_of(outer, bidx="3,2,1").fingerprint}
    for path in (source, sidecar):
        os.utime(path, (1e9, 1e9))
        seen.add(mosaic_of(outer).fingerprint)
    assert len(seen) == 4
    assert mosaic_of(source.parent).names == (str(outer),)


def test_open_datasets_and_arrays_read_like_files(write, read, photo):
    path = write(photo())
    with (
        rasterio.open(path) as on_disk,
        MemoryFile(path.read_bytes()) as file,
        file.open() as in_memory,
        WarpedVRT(on_disk) as warped,
    ):
        for scene in (on_disk, in_memory, warped, ArrayScene(photo(), UTM, pyproj.CRS(32633))):
            assert np.array_equal(read(scene).planes, photo())
    with pytest.raises(SceneError, match="closed"):
        read(on_disk)
    masked = np.ma.masked_array(photo().transpose(1, 2, 0))
    masked[:10] = np.ma.masked
    result = read(masked, tile_size="224px")
    assert np.array_equal(result.planes[:, 10:], photo()[:, 10:])
    assert not result.valid[:10].any()


def test_reading_leaves_gdals_cache_as_it_was(write, read, photo):
    before = rasterio.env.get_gdal_config("GDAL_CACHEMAX")
    read(write(photo()))
    assert rasterio.env.get_gdal_config("GDAL_CACHEMAX") == before


@pytest.mark.parametrize(
    "name", ["Zürich 北.tif", "a#1 (50%).tif", "what?.tif", "wow!.tif", "a:b.tif"]
)
def test_any_file_name_will_do(write, read, photo, tmp_path, monkeypatch, name):
    write(photo()).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    result = read(name)
    assert result.mosaic.names == (name,)
    assert result.mosaic.files == (tmp_path / name,)
    assert np.array_equal(result.planes, photo())


def test_a_scene_inside_a_zip_follows_the_archive(write, mosaic_of, photo, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(write(photo()), "in/scene.tif")
    assert set(mosaic_of(f"/vsizip/{tmp_path}/a.zip/in/scene.tif").files) == {tmp_path / "a.zip"}
