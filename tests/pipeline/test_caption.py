import csv
import io
import json
import math
import os
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from functools import partial

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
from click.testing import CliRunner
from distributed import LocalCluster
from PIL import Image

import geocap
from geocap.cli import main
from geocap.errors import OutputError, SceneError, SettingsError
from geocap.imagery.sources import ArrayScene
from geocap.pipeline import caption_job

NAMES = ["Forêt.PNG", "a/tile2.png", "a/tile10.png", "道路.png"]


def encode(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def pack(path, members):
    """Write a folder, a .zip or a .tar.gz, by the path's ending."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    elif path.suffix in (".gz", ".tar"):
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    else:
        for name, data in members.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def web_tile(longitude, latitude, zoom):
    y = (1 - math.asinh(math.tan(math.radians(latitude))) / math.pi) / 2
    return zoom, int((longitude + 180) / 360 * 2**zoom), int(y * 2**zoom)


@pytest.fixture(scope="module")
def tiles(samples):
    with rasterio.open(samples / "scene.tif") as dataset:
        scene = dataset.read([1, 2, 3], out_shape=(3, 448, 448)).transpose(1, 2, 0)
    return [scene[y : y + 224, x : x + 224].copy() for y in (0, 224) for x in (0, 224)]


@pytest.fixture
def caption(model):
    return lambda *args, **options: geocap.caption(*args, model=model, **options)


@pytest.fixture
def command(model, monkeypatch):
    monkeypatch.setattr(caption_job.CaptionSettings, "load_model", lambda _: model)
    return lambda *args: CliRunner().invoke(main, ["caption", *map(str, args)])


@pytest.mark.parametrize("name", ["folder", "tiles.zip", "tiles.tar.gz"])
def test_each_image_gets_the_models_caption_in_a_stable_order(
    caption, model, tiles, tmp_path, name
):
    images = dict(zip(NAMES, map(encode, tiles), strict=True))
    order = [NAMES[i] for i in (1, 2, 0, 3)]
    clutter = {"notes.txt": b"hello", "__MACOSX/._a.png": b"\0", "a/.hidden.png": b""}
    path = pack(tmp_path / name, {name: images[name] for name in order} | clutter)
    before = set(tmp_path.rglob("*"))
    table = caption(path)
    assert list(table.source) == [f"{path}/{name}" for name in order]
    assert list(table.caption) == [model.caption(tiles[i]).text for i in (1, 2, 0, 3)]
    assert table.error.isna().all()
    assert set(tmp_path.rglob("*")) == before
    cover = table.filter(like="cover_")
    assert cover.shape[1] == len(model.nouns)
    assert cover.sum(axis=1).between(0.01, 1 + 1e-9).all()
    largest = [f"cover_{nouns.split(',')[0].replace(' ', '_')}" for nouns in table.nouns]
    assert largest == list(cover.idxmax(axis=1))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_formats_depths_and_arrays_give_the_same_row(caption, tiles, tmp_path):
    tile = tiles[0]
    pack(
        tmp_path,
        {
            "a.png": encode(tile),
            "b.webp": encode(tile, "WEBP", lossless=True),
            "c.jp2": encode(tile, "JPEG2000"),
            "d.jpg": encode(tile, "TIFF"),  # misnamed
        },
    )
    profile = {"width": 224, "height": 224, "count": 3, "dtype": "uint16"}
    with rasterio.open(tmp_path / "e.tiff", "w", **profile) as dataset:
        dataset.write(tile.transpose(2, 0, 1).astype("uint16") * 257)
    with rasterio.open(tmp_path / "e.tiff") as dataset:
        table = caption([tmp_path, dataset, tile, tile.transpose(2, 0, 1) / 255])
    assert len(table) == 8
    assert len(table.drop(columns=["image_id", "source", "score"]).drop_duplicates()) == 1
    assert len(caption(np.stack(tiles[:2]))) == 2


def test_cover_is_a_share_of_the_valid_pixels(caption, tiles):
    half = np.ma.masked_array(tiles[0].copy())
    half[:, 112:] = np.ma.masked
    table = caption([half, np.zeros_like(tiles[0]), tiles[0][:100]])
    assert list(table.valid_fraction) == [0.5, 0, 1]
    assert table.filter(like="cover_").iloc[0].sum() > 0.5
    assert list(table.caption.isna()) == [False, True, False]


@pytest.mark.parametrize("name", ["folder", "tiles.zip", "tiles.tar.gz"])
def test_world_files_give_footprints(caption, tiles, tmp_path, name):
    members = {
        "a.png": encode(tiles[0]),
        "a.PGW": b"0.5\r\n0\r\n0\r\n-0.5\r\n500000.25\r\n4999999.75\r\n",
        "a.prj": rasterio.CRS.from_epsg(32633).to_wkt().encode(),
        "b.png": encode(tiles[1]),
    }
    footprints = caption(pack(tmp_path / name, members)).to_crs(32633).geometry
    assert footprints[0].bounds == pytest.approx((500_000, 4_999_888, 500_112, 5e6), abs=0.01)
    assert footprints[1] is None


@pytest.mark.parametrize("name", ["xyz", "tms.zip", "city.mbtiles"])
def test_a_pyramid_is_read_at_one_zoom(caption, tiles, tmp_path, name):
    levels = [web_tile(10.75, 59.91, zoom) for zoom in (12, 17, 18, 19, 21)]  # Oslo
    flipped = [(z, x, 2**z - 1 - y) for z, x, y in levels]
    path, data = tmp_path / name, encode(tiles[0], "JPEG")
    if name == "xyz":
        pack(path, {f"{z}/{x}/{y}.jpg": data for z, x, y in levels})
    elif name == "tms.zip":
        resource = {"t/tilemapresource.xml": b'<TileSets profile="mercator">'}
        pack(path, {f"t/{z}/{x}/{y}.jpg": data for z, x, y in flipped} | resource)
    else:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
            database.executemany(
                "INSERT INTO tiles VALUES (?,?,?,?)", [(*t, data) for t in flipped]
            )
    for options, zoom in [({}, 18), ({"zoom": 17}, 17), ({"tile_size": "40m"}, 19)]:
        table = caption(path, **options)  # at this latitude, a tile of zoom 18 is 77 m wide
        assert len(table) == 1
        assert f"/{zoom}/" in table.source[0]
        assert table.geometry[0].contains(geopandas.points_from_xy([10.75], [59.91])[0])
    with pytest.raises(SettingsError, match="12, 17, 18, 19, 21"):
        caption(path, zoom=20)


def test_numbered_folders_that_are_no_pyramid_are_read_whole(caption, tiles, tmp_path):
    names = ["1/1/1.png", "2/7/1.png", "2024/5/12.png"]
    table = caption(pack(tmp_path, dict.fromkeys(names, encode(tiles[0]))))
    assert len(table) == 3
    assert "geometry" not in table


def test_bad_images_get_a_row_and_the_rest_go_on(command, tiles, samples, tmp_path):
    jpeg, png = encode(tiles[0], "JPEG"), encode(tiles[0])
    pointer = (
        '<VRTDataset rasterXSize="99" rasterYSize="99"><VRTRasterBand band="1"><SimpleSource>'
        f"<SourceFilename>{samples}/scene.tif</SourceFilename></SimpleSource></VRTRasterBand>"
        "</VRTDataset>"
    )
    members = {
        "1.jpg": (jpeg[: len(jpeg) // 2], "corrupt"),
        "2.png": (png[: len(png) // 2], "corrupt"),
        "3.png": (b"", "empty"),
        "4.tif": (pointer.encode(), "not an image"),
        "5.png": (encode(np.zeros((1500, 1500), "uint8")), "geocap run"),
        "6.png": (encode(np.zeros((10, 50_000), "uint8")), "4,096"),
        "7.tif": (bytes((128 << 20) + 1), "128 MiB"),
        "8.jpg": (jpeg, None),
    }
    result = command(pack(tmp_path / "t.zip", {name: m[0] for name, m in members.items()}))
    assert result.exit_code == 3
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    for row, (_, cause) in zip(rows, members.values(), strict=True):
        assert (row["error"] is None) == (cause is None) == (row["caption"] is not None)
        assert cause is None or (cause in row["error"] and "vsimem" not in row["error"])
    assert "7 of 8 images failed" in result.stderr


@pytest.mark.parametrize("name", ["cut.tar", "cut.tar.gz"])
def test_an_archive_cut_short_says_so(caption, tiles, tmp_path, name):
    path = pack(tmp_path / name, {f"{i}.png": encode(tile) for i, tile in enumerate(tiles)})
    end = path.stat().st_size * 5 // 8
    if name == "cut.tar":  # between two members, where tarfile itself sees nothing wrong
        with tarfile.open(path) as archive:
            end = archive.getmembers()[2].offset
    os.truncate(path, end)
    table = caption(path)
    assert table.caption[:2].notna().all()
    assert "may be missing" in table.error.iloc[-1]


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_zip_members_may_be_bzip2_or_lzma(caption, model, tiles, tmp_path, method):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w", method) as archive:
        archive.writestr("1.png", encode(tiles[0]))
        archive.writestr("2.png", bytes(1 << 20))
        archive.getinfo("2.png").file_size = 100  # it is expanded no further than it says
    table = caption(path)
    assert table.caption[0] == model.caption(tiles[0]).text
    assert "checksum is wrong" in table.error[1]


def test_links_in_a_tar_are_followed_only_within_it(caption, tiles, samples, tmp_path):
    files = {
        "a/1.png": encode(tiles[0]),
        "a/1.pgw": b"0.5\n0\n0\n-0.5\n500000.25\n4999999.75\n",
        "crs.txt": rasterio.CRS.from_epsg(32633).to_wkt().encode(),
        "z/blob": encode(tiles[1]),
    }
    folder = pack(tmp_path / "tiles", files)
    os.link(folder / "a/1.png", folder / "a/2.png")
    links = {"1.prj": "../crs.txt", "3.png": "../z/blob", "4.png": "3.png"}
    for name, target in links.items():
        (folder / "a" / name).symlink_to(target)
    unpacked = caption(folder).drop(columns="source")
    (folder / "a/5.png").symlink_to("5.png")
    (folder / "a/6.png").symlink_to(samples / "tiles/forest.png")
    with tarfile.open(path := tmp_path / "t.tar.gz", "w:gz") as archive:
        archive.add(folder, ".")
    table = caption(path).drop(columns="source")
    assert unpacked.caption.notna().all()
    assert unpacked.geometry[0] is not None
    columns = ["caption", "nouns", "geometry"]
    assert table[columns][:4].equals(unpacked[columns])
    assert ["link" in error for error in table.error[4:]] == [True, True]


def test_a_tile_that_holds_a_pole_has_no_footprint(caption, tiles):
    at_pole, beside = (
        ArrayScene(tiles[0], rasterio.Affine(0.5, 0, left, 0, -0.5, 50), 3031) for left in (-50, 50)
    )
    assert list(caption([at_pole, beside]).geometry.isna()) == [True, False]


def test_a_small_job_has_work_for_every_core(paint_model, tiles):
    paint_model.read = partial(paint_model.read, masks="grounded")
    geocap.caption(tiles * 4, model=paint_model)
    assert paint_model.batches == [2] * 8


def test_inputs_that_cannot_be_read_are_refused_together(caption, tmp_path):
    pack(tmp_path, dict.fromkeys(["a.zip", "b.tar.gz", "c.mbtiles"], b"not an archive" * 99))
    with pytest.raises(SceneError, match="4 problems") as refusal:
        caption([*tmp_path.iterdir(), tmp_path / "gone.png"])
    assert len(str(refusal.value).splitlines()) == 5
    with pytest.raises(SceneError, match="No images"):
        caption(tmp_path)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".gpkg"])
def test_every_format_holds_the_same_table(caption, tiles, tmp_path, suffix):
    placed = ArrayScene(tiles[0], rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 5e6), 32633, name='é, "x"')
    out = tmp_path / f"out{suffix}"
    table = caption([placed, tiles[1]], out, top=3)
    written = {
        ".csv": pd.read_csv,
        ".jsonl": lambda path: pd.read_json(path, lines=True),
        ".parquet": geopandas.read_parquet,
        ".gpkg": geopandas.read_file,
    }[suffix](out)
    if "footprint" in written:
        written["geometry"] = geopandas.GeoSeries.from_wkt(written.pop("footprint"))
    assert list(written) == list(table)
    assert written.geometry[0].equals(table.geometry[0])
    for column in ("source", "caption", "caption_2", "nouns"):
        assert list(written[column]) == list(table[column])
    assert np.allclose(written.filter(regex="cover|score"), table.filter(regex="cover|score"))
    assert (table.caption != table.caption_2).all()
    with pytest.raises(OutputError, match="--overwrite"):
        caption(tiles[0], out)
    assert list(tmp_path.iterdir()) == [out]


def test_a_file_name_is_never_a_formula(command, tiles, tmp_path, monkeypatch):
    pack(tmp_path, {"=1+1.png": encode(tiles[0]), "@SUM(1).png": b"", "-2.png": b"x"})
    monkeypatch.chdir(tmp_path)
    assert command(".", "--out", "out.csv").exit_code == 3
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows[2][1].endswith("=1+1.png")
    assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]


@pytest.mark.parametrize(
    "options", [["--top", 0], ["--top", 4, "--beam", 2], ["--out", "a.xlsx"], ["--crs", "UTM"]]
)
def test_a_wrong_call_exits_with_2(command, samples, options):
    result = command(samples / "tiles", *options)
    assert result.exit_code == 2
    assert options[0] in result.stderr


def test_a_broken_job_goes_on_and_redoes_only_what_changed(
    caption, model, tiles, tmp_path, monkeypatch
):
    monkeypatch.setattr(model, "batch_tiles", 1)
    folder = pack(tmp_path / "tiles", {f"{i}.png": encode(tile) for i, tile in enumerate(tiles)})
    out = tmp_path / "out.csv"

    def interrupt(done, total):
        if (done, total) == (3, 4):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        caption(folder, out, progress=interrupt, jobs=1)
    assert not out.exists()
    (folder / "1.png").write_bytes(encode(tiles[3]))
    unbroken = caption(folder)
    read, real = [], caption_job.caption_batch
    monkeypatch.setattr(
        caption_job,
        "caption_batch",
        lambda model, batch: read.extend(batch.images) or real(model, batch),
    )
    pd.testing.assert_frame_equal(caption(folder, out, jobs=1), unbroken)
    assert [image.source.name[-5:] for image in read] == ["1.png", "3.png"]


def test_a_cluster_gives_the_same_table(caption, tiles, tmp_path):
    path = pack(tmp_path / "t.zip", {"a.png": encode(tiles[0]), "b.png": b"broken"})
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        table = caption(path, device="cpu", scheduler=cluster.scheduler_address)
    pd.testing.assert_frame_equal(table, caption(path))
