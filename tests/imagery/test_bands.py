import numpy as np
import pytest
from rasterio.enums import ColorInterp

from geocap.errors import SceneError


def tagged(*names):
    return lambda dataset: setattr(dataset, "colorinterp", [ColorInterp[name] for name in names])


def described(*names):
    return lambda dataset: setattr(dataset, "descriptions", names)


def test_three_untagged_bands_are_rgb(write, read, photo):
    assert np.array_equal(read(write(photo(), photometric="minisblack")).planes, photo())


def test_tags_give_the_order_of_the_bands(write, read, photo):
    path = write(photo()[::-1], edit=tagged("blue", "green", "red"))
    assert np.array_equal(read(path).planes, photo())


def test_descriptions_outrank_the_tags_that_writers_add(write, read, photo):
    red, green, blue = photo()
    other = photo(seed=1)
    names = described("Coastal Blue", "Blue", "green_i", "Green", "Band 6 (Red)", "Red Edge")
    path = write(np.stack([other[0], blue, other[1], green, red, other[2]]), edit=names)
    assert np.array_equal(read(path).planes, photo())


@pytest.mark.parametrize(
    ("count", "profile"),
    [
        (2, {}),
        (4, {"photometric": "minisblack"}),
        (8, {"photometric": "rgb"}),
        (5, {"edit": described("B1", "B2", "B3", "B4", "B5")}),
        (3, {"edit": described("NIR", "Red", "Green")}),
    ],
)
def test_bands_that_may_be_false_colour_need_bidx(write, read, photo, count, profile):
    pixels = np.vstack([photo(seed=i) for i in range(3)])[:count]
    path = write(pixels, **profile)
    with pytest.raises(SceneError, match="--bidx"):
        read(path)
    assert np.array_equal(read(path, bidx="2,1,2").planes, pixels[[1, 0, 1]])


def test_a_band_that_is_not_there_is_refused(write, read, photo):
    with pytest.raises(SceneError, match=r"3 bands.*band 4"):
        read(write(photo()), bidx="4,3,2")


def test_grey_and_palette_become_colour(write, read, photo):
    grey = photo()[:1]
    assert np.array_equal(read(write(grey)).planes, grey.repeat(3, axis=0))
    table = {0: (10, 90, 30, 255), 1: (200, 20, 40, 255)}
    path = write((grey > 128).astype("uint8"), "p.tif", edit=lambda d: d.write_colormap(1, table))
    assert np.array_equal(read(path).planes[0], np.where(grey[0] > 128, 200, 10))


def test_infrared_tagged_as_alpha_hides_nothing_even_over_water(write, read, photo):
    infrared = photo(seed=1)[:1]
    infrared[:, :300] = 0
    path = write(np.vstack([photo(), infrared]), edit=tagged("red", "green", "blue", "alpha"))
    assert read(path).valid.all()


@pytest.mark.parametrize(("dtype", "opaque"), [("uint8", 255), ("uint16", 255), ("uint16", 65535)])
def test_true_alpha_hides_what_lies_under_it(write, read, photo, dtype, opaque):
    alpha = np.full((1, 400, 480), opaque)
    alpha[:, :, :450] = 0
    alpha[:, :, 450:455] = opaque // 2
    pixels = np.vstack([photo(), alpha]).astype(dtype)
    valid = read(write(pixels, photometric="rgb", alpha="yes")).valid
    assert np.array_equal(valid, alpha[0] > 0)


def test_a_mask_band_hides_pixels(write, read, photo):
    shown = photo(seed=2)[0] > 100
    assert np.array_equal(read(write(photo(), edit=lambda d: d.write_mask(shown))).valid, shown)


@pytest.mark.parametrize("nodata", [0, 255])
def test_nodata_in_one_band_of_a_real_pixel_does_not_hide_it(write, read, photo, nodata):
    pixels = photo()
    pixels[0, 100:200] = nodata
    pixels[:, 300:310, 50:60] = nodata
    valid = read(write(pixels, nodata=nodata)).valid
    assert not valid[300:310, 50:60].any()
    assert np.count_nonzero(~valid) == 100


@pytest.mark.parametrize("fill", [np.nan, np.inf, -9999, -3.4028235e38])
def test_impossible_values_are_missing_even_if_untagged(write, read, photo, fill):
    pixels = photo().astype("float32")
    pixels[1, 100:110, 50:60] = fill
    result = read(write(pixels))
    assert np.count_nonzero(~result.valid) == 100
    assert np.array_equal(result.planes[:, 200:], photo()[:, 200:])


def test_a_scan_in_which_zero_is_white_is_not_a_negative(write, read, photo):
    grey = photo()[:1]
    result = read(write(255 - grey, photometric="miniswhite"))
    assert np.array_equal(result.planes, grey.repeat(3, axis=0))
