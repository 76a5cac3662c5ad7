import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocap.imagery.contrast import fit_contrast


@pytest.mark.parametrize("dtype", ["uint16", "int16", "int32", "float32", "float64"])
def test_values_within_255_are_8_bit_whatever_the_type(write, read, photo, dtype):
    assert np.array_equal(read(write(photo().astype(dtype))).planes, photo())


@pytest.mark.parametrize(
    ("dtype", "gain"), [("uint16", 257), ("uint16", 8), ("uint16", 39.2), ("float32", 1 / 255)]
)
def test_a_photograph_saved_with_more_bits_is_the_same_photograph(write, read, photo, dtype, gain):
    path = write((photo().astype(float) * gain).astype(dtype))
    assert np.abs(read(path).planes.astype(int) - photo()).max() <= 1


@pytest.mark.parametrize("unit", [1, 1e-4])
def test_hazy_radiance_with_glints_looks_like_a_photograph(write, read, photo, unit):
    noise = np.random.default_rng(0).normal(0, 3, (3, 400, 480))
    radiance = (photo() / 255) ** 2.2 * 1500 + np.array([150, 280, 400])[:, None, None] + noise
    radiance[:, :8, :100] = 9000
    planes = read(write((radiance * unit).astype("float32"))).planes
    assert 85 < np.median(planes) < 130
    assert np.ptp(planes.mean(axis=(1, 2))) < 6  # the blue of the haze is gone
    assert np.corrcoef(planes[:, 8:].ravel(), photo()[:, 8:].ravel())[0, 1] > 0.98


def test_open_water_stays_flat_and_blue(write, read):
    water = np.random.default_rng(0).normal([[[180]], [[330]], [[420]]], 4, (3, 400, 480))
    planes = read(write(water.astype("uint16"))).planes
    assert planes.std(axis=(1, 2)).max() < 5
    assert planes[2].mean() > planes[0].mean() + 20


def test_imagery_in_a_corner_of_a_large_empty_scene_sets_the_contrast(write, mosaic_of, photo):
    pixels = np.zeros((1, 3200, 3200), "uint16")
    pixels[:, :60, :60] = photo(60, 60)[:1] * 11.3 + np.random.default_rng(0).random((60, 60)) * 11
    rgb = mosaic_of(write(pixels, tiled=True, compress="lzw")).read(0, 0, 60, 60).rgb
    assert 70 < np.median(rgb) < 150


@given(st.floats(-500, 50_000), st.floats(0, 5_000), st.integers(1, 500), st.booleans())
def test_any_sample_gives_a_rising_curve_of_bounded_gain(centre, spread, size, whole):
    sample = np.random.default_rng(0).normal(centre, spread, (3, size)).astype("float32")
    sample = np.rint(sample) if whole else sample
    contrast = fit_contrast(sample)
    shown = contrast.apply(np.sort(sample)[:, None])
    assert (np.diff(shown.astype(int)) >= 0).all()
    assert contrast.span >= (255 if whole else 0.1)


@pytest.mark.parametrize(
    ("gain", "dtype"), [(257, "uint16"), (256, "uint16"), (1 / 255, "float32")]
)
def test_a_dark_flat_picture_is_the_same_at_any_depth(write, read, photo, gain, dtype):
    water = photo() // 60 + np.array([9, 14, 20], np.uint8)[:, None, None]
    assert np.array_equal(read(write((water * float(gain)).astype(dtype))).planes, water)
