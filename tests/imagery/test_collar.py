import cv2
import numpy as np
import pytest

ROW, COLUMN = np.mgrid[:400, :480]
OUTSIDE = (COLUMN < 130 - ROW * 0.4) | (ROW < COLUMN * 0.3 - 60) | (ROW > 396)


@pytest.mark.parametrize(("dtype", "gain"), [("uint8", 1), ("uint16", 7.3), ("float32", 0.001)])
def test_an_untagged_black_collar_is_missing(write, read, photo, dtype, gain):
    pixels = (photo() * gain + np.random.default_rng(0).random((400, 480)) * gain) * ~OUTSIDE
    assert np.array_equal(read(write(pixels.astype(dtype))).valid, ~OUTSIDE)


def test_a_collar_smeared_by_jpeg_is_missing(write, read, photo):
    valid = read(write(photo() * ~OUTSIDE, compress="jpeg", jpeg_quality=70, tiled=True)).valid
    well_outside = cv2.erode(OUTSIDE.astype("uint8"), np.ones((5, 5))) > 0
    well_outside[390:] = False  # JPEG leaves nothing black of so thin a strip
    assert valid[well_outside].mean() < 0.002
    assert valid[~OUTSIDE].mean() > 0.999


def test_black_shadows_are_ground(write, read, photo):
    pixels = photo()
    pixels[:, 100:140, 200:320] = 0
    pixels[:, 300:330, :20] = 0  # cut by the edge
    pixels[:, :3, :3] = 0
    assert read(write(pixels)).valid.all()


def test_dark_water_beside_a_collar_is_ground(write, read, photo):
    pixels = photo()
    pixels[:, :, :300] = np.array([3, 8, 12])[:, None, None]
    pixels[:, :, :80] = 0
    assert np.array_equal(read(write(pixels)).valid, COLUMN >= 80)


def test_a_large_black_hole_is_missing(write, read, photo):
    pixels = photo()
    pixels[:, 100:250, 150:350] = 0
    assert np.array_equal(read(write(pixels)).valid, pixels.any(axis=0))


def test_a_collar_is_missing_though_the_contrast_brightens_black(write, read, photo):
    pixels = (photo() / 255) ** 6 * 4000 + np.random.default_rng(0).uniform(3, 9, (400, 480))
    assert np.array_equal(read(write(pixels * ~OUTSIDE)).valid, ~OUTSIDE)


@pytest.mark.parametrize(("dtype", "gain", "white"), [("uint8", 1, 255), ("uint16", 7.3, 65535)])
def test_an_untagged_white_collar_is_missing(write, read, photo, dtype, gain, white):
    pixels = photo() * gain + np.random.default_rng(0).random((400, 480)) * gain
    pixels[:, 200:240, 200:240] = white  # a roof
    result = read(write(np.where(OUTSIDE, white, pixels).astype(dtype)))
    assert (result.valid != ~OUTSIDE).mean() < 0.002
    assert not result.valid[OUTSIDE].any() and result.valid[200:240, 200:240].all()
    assert 80 < np.median(result.rgb[result.valid]) < 160


def test_a_white_collar_is_the_same_in_any_window(write, mosaic_of, photo):
    pixels = photo()
    pixels[:, :, :300] = 255
    mosaic = mosaic_of(write(pixels))
    assert not mosaic.read(100, 180, 40, 40).valid.any()
    assert np.array_equal(mosaic.read(280, 180, 40, 40).valid, COLUMN[:40, 280:320] >= 300)


def test_burnt_out_roofs_are_ground(write, read, photo):
    pixels = photo()
    pixels[:, 100:300, 150:400] = 255
    pixels[:, :80, :100] = 255  # on a corner
    assert read(write(pixels)).valid.all()
