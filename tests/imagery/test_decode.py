import logging
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine

from geocap.errors import SceneError
from geocap.imagery import decode, spool
from geocap.imagery.decode import Decoder


def spoil_block(path, column, row, part=0.0):
    """Overwrite a TIFF block from `part` of the way through."""
    with rasterio.open(path) as dataset:
        offset, size = (
            int(dataset.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", bidx=1))
            for item in ("OFFSET", "SIZE")
        )
    with path.open("r+b") as file:
        file.seek(offset + int(size * part))
        file.write(np.random.default_rng(0).bytes(size - int(size * part)))


@pytest.mark.parametrize(
    ("compress", "part"), [("deflate", 0), ("lzw", 0.5), ("jpeg", 0), ("jpeg", 0.5)]
)
def test_one_bad_block_loses_only_itself(write, read, photo, compress, part):
    path = write(photo(), tiled=True, blockxsize=64, blockysize=64, compress=compress)
    sound = read(path)
    spoil_block(path, 3, 2, part)
    result = read(path)
    expected = np.zeros((400, 480), bool)
    expected[128:192, 192:256] = True
    assert np.array_equal(result.failed, expected)
    assert np.array_equal(result.valid, ~expected)
    assert np.array_equal(result.rgb[~expected], sound.rgb[~expected])
    assert str(path) in result.errors[0]
    assert not result.mosaic.read(0, 0, 180, 400).errors


@pytest.mark.parametrize(("setting", "value"), [("level", logging.ERROR), ("disabled", True)])
def test_damage_is_noticed_by_a_program_that_silences_rasterio(
    write, read, photo, monkeypatch, caplog, setting, value
):
    path = write(photo(), tiled=True, blockxsize=64, blockysize=64, compress="jpeg")
    spoil_block(path, 3, 2, 0.5)
    loggers = [logging.getLogger(name) for name in ("rasterio._env", "rasterio._err")]
    for logger in loggers:
        monkeypatch.setattr(logger, setting, value)
        logger.setLevel(logger.level)  # clears logging's cache
    assert read(path).failed.sum() == 64 * 64
    assert not caplog.records
    assert [getattr(logger, setting) for logger in loggers] == [value, value]


def test_a_bad_strip_of_fine_16_bit_imagery_is_recorded(write, read, photo):
    transform = Affine(0.1, 0, 500_000, 0, -0.1, 5_000_000)
    path = write(photo(1400, 1400).astype("uint16") * 9, transform=transform, compress="deflate")
    spoil_block(path, 0, 700)
    result = read(path)
    assert 1 <= result.failed.all(axis=1).sum() <= 2
    assert np.array_equal(result.valid, ~result.failed)
    assert np.median(result.rgb) == pytest.approx(130, abs=5)


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("a.tif", {}),
        ("a.jpg", {}),
        ("a.png", {}),
        ("a.jp2", {"blockxsize": 128, "blockysize": 128}),
    ],
)
def test_a_file_cut_short_keeps_its_first_part(write, read, photo, name, profile):
    path = write(photo(), name, **profile)
    sound = read(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    result = read(path)
    assert result.valid[:120].all()
    assert result.failed[-10:].all()
    assert np.array_equal(result.rgb[result.valid], sound.rgb[result.valid])


def test_a_file_that_vanishes_stops_the_run(write, mosaic_of, photo):
    path = write(photo())
    mosaic = mosaic_of(path)
    path.unlink()
    with pytest.raises(SceneError, match="cannot be opened"):
        mosaic.read(0, 0, 100, 100)


def test_a_vrt_with_a_missing_source_is_refused(write, read, photo):
    path = write(photo())
    rasterio.shutil.copy(path, path.with_suffix(".vrt"), driver="VRT")
    path.unlink()
    with pytest.raises(SceneError, match=r"scene\.tif"):
        read(path.with_suffix(".vrt"))


@pytest.mark.parametrize("name", ["wide.tif", "wide.jpg"])
def test_a_file_stored_in_rows_is_decoded_once(write, mosaic_of, photo, monkeypatch, name):
    path = write(photo(1000, 4500), name)
    decoded, read_rows = [], Decoder.read
    monkeypatch.setattr(
        Decoder,
        "read",
        lambda self, rows, *rest: decoded.extend(rows) or read_rows(self, rows, *rest),
    )
    mosaic = mosaic_of(path)
    blocks = [[mosaic.read(x, y, 900, 500).rgb for x in range(0, 4500, 900)] for y in (0, 500)]
    mosaic.close()
    with rasterio.open(path) as dataset:
        expected = dataset.read().transpose(1, 2, 0)
    assert np.array_equal(np.vstack([np.hstack(row) for row in blocks]), expected)
    assert decoded == list(range(1000))


@pytest.mark.parametrize(
    ("name", "dtype", "profile"),
    [
        ("a.tif", "uint8", {"compress": "lzw", "blockysize": 2400}),
        ("a.tif", "uint8", {"compress": "deflate", "blockysize": 2400, "interleave": "band"}),
        ("a.tif", "uint16", {"compress": "deflate", "blockysize": 2400}),
        ("a.webp", "uint8", {"lossless": True, "method": 0}),
    ],
)
def test_a_file_stored_in_one_piece_is_read_to_its_end_from_one_handle(
    write, mosaic_of, photo, monkeypatch, name, dtype, profile
):
    pixels = photo(2400, 900)
    mosaic = mosaic_of(write(pixels.astype(dtype), name, **profile))
    handles, open_dataset = [], decode.open_dataset
    monkeypatch.setattr(
        decode, "open_dataset", lambda *given: handles.append(given) or open_dataset(*given)
    )
    windows = [mosaic.read(0, top, 900, 600).rgb for top in range(0, 2400, 600)]
    mosaic.close()
    assert np.array_equal(np.vstack(windows), pixels.transpose(1, 2, 0))
    assert len(handles) == 1


def test_a_progressive_jpeg_over_gdals_limit_is_not_called_corrupt(write, read, photo, monkeypatch):
    path = write(photo(1200, 1200), "a.jpg", progressive=True)
    monkeypatch.setenv("JPEGMEM", "1M")
    with pytest.raises(SceneError, match="baseline JPEG"):
        read(path)


def test_threads_that_want_the_same_strips_decode_them_side_by_side(
    write, mosaic_of, photo, monkeypatch
):
    pixels = photo(700, 3200)
    mosaic = mosaic_of(write(pixels))
    both, started, read_rows = threading.Barrier(2), threading.local(), Decoder.read

    def meet_once(decoder, *window):
        if not vars(started):
            started.yes = True
            both.wait(60)
        return read_rows(decoder, *window)

    monkeypatch.setattr(Decoder, "read", meet_once)
    with ThreadPoolExecutor(2) as pool:
        halves = list(pool.map(lambda left: mosaic.read(left, 0, 1600, 700).rgb, (0, 1600)))
    mosaic.close()
    assert np.array_equal(np.hstack(halves), pixels.transpose(1, 2, 0))


def test_with_no_temporary_folder_rows_are_read_directly(write, read, photo, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    assert np.array_equal(read(write(photo(700, 3200))).planes, photo(700, 3200))


@pytest.mark.parametrize("name", ["fine.tif", "fine.jpg", "fine.jp2"])
def test_overviews_give_the_picture_that_averaging_does(write, read, photo, name):
    pixels = photo(300, 330).repeat(7, axis=1).repeat(7, axis=2)
    path = write(pixels, name, transform=Affine(0.05, 0, 500_000, 0, -0.05, 5_000_000))
    if name.endswith("tif"):
        with rasterio.open(path, "r+") as dataset:
            dataset.build_overviews([2, 4, 8])
    result = read(path)
    assert result.mosaic.layers[0].level.overview is not None
    assert np.abs(result.planes.astype(int) - photo(300, 330)).mean() < 3


@pytest.mark.parametrize("form", ["mask first", "overviews first", "NODATA_VALUES", "jpg", "jp2"])
def test_a_mask_hides_ground_at_an_overviews_scale_too(write, read, photo, form):
    pixels = photo(2100, 2100)
    pixels[:, :, :1050] = 99
    path = write(pixels, transform=Affine(0.05, 0, 500_000, 0, -0.05, 5_000_000), tiled=True)
    with rasterio.open(path, "r+") as dataset:
        if form == "overviews first":
            dataset.build_overviews([2])
        if form == "NODATA_VALUES":
            dataset.update_tags(NODATA_VALUES="99 99 99")
        else:
            dataset.write_mask((pixels != 99).any(axis=0))
        if form in ("mask first", "NODATA_VALUES"):
            dataset.build_overviews([2])
    if form in ("jpg", "jp2"):
        rasterio.shutil.copy(path, path := path.with_suffix(f".{form}"))
    result = read(path, tile_size="78.4m")
    assert not result.valid[:, :150].any()
    assert result.valid[:, 150:].all()
    assert result.mosaic.layers[0].level.overview is not None


def test_a_small_spool_gives_the_same_pixels_to_many_threads(write, mosaic_of, photo, monkeypatch):
    monkeypatch.setattr(spool, "MAX_BYTES", 3 << 20)
    pixels = photo(1600, 1600)
    pixels[:, 300:900, 300:1100] = 77
    mosaic = mosaic_of(write(pixels, "a.png"))
    corners = np.random.default_rng(0).integers(0, 1300, (24, 2)).tolist()
    with ThreadPoolExecutor(4) as pool:
        windows = list(pool.map(lambda corner: mosaic.read(*corner, 300, 300).rgb, corners))
    mosaic.close()
    for (x, y), rgb in zip(corners, windows, strict=True):
        assert np.array_equal(rgb.transpose(2, 0, 1), pixels[:, y : y + 300, x : x + 300])


@pytest.mark.parametrize("nodata", [None, 255])
def test_the_unwritten_part_of_a_sparse_file_is_missing(write, read, photo, nodata):
    pixels = np.full((3, 1600, 1600), nodata or 0, "uint8")
    pixels[:, 700:1100, 1000:1480] = photo()
    result = read(write(pixels, tiled=True, sparse_ok=True, nodata=nodata))
    assert np.array_equal(result.planes[:, 700:1100, 1000:1480], photo())
    assert result.valid.sum() == 400 * 480
