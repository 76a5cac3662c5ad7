"""Real files. The expected values are those that their SOURCES.md states."""

import pytest

from geocap.errors import SceneError


@pytest.mark.parametrize(
    ("name", "bidx", "native_m", "valid"),
    [
        ("scenes/naip_eureka_suburb_nir_as_alpha.tif", None, 0.601, 1),
        ("scenes/naip_virginia_forest_rgbn.tif", None, 1, 1),
        ("scenes/massachusetts_suburb_pond.tif", None, 1, 1),
        ("scenes/bali_drone_fields_alpha.tif", None, 0.355, 0.876),
        ("scenes/korea_snow_forest_jpeg_cog.tif", None, 0.472, 1),
        ("scenes/indiana_car_park_feet.tif", None, 0.153, 1),
        ("scenes/pacific_sea_cloud_4326.tif", None, 0.327, 1),
        ("scenes/rotterdam_harbour_float64.tif", "3,2,1", 1, 0.675),
        ("scenes/shanghai_8band_uint16_4326.tif", "5,3,2", 1.11, 1),
        ("formats/alpha_band.tif", None, 0.15, 0.887),
        ("formats/mask_internal.tif", None, 0.15, 0.969),
        ("formats/bgr_alpha_uint16.tif", None, 1.38, 0.489),
        ("formats/all_nodata.tif", None, 3.02, 0),
    ],
)
def test_real_scenes_have_their_resolution_and_missing_share(
    shared, read, name, bidx, native_m, valid
):
    result = read(shared / name, bidx=bidx)
    assert result.mosaic.native_m == pytest.approx(native_m, rel=0.01)
    assert result.valid.mean() == pytest.approx(valid, abs=0.01 if 0 < valid < 1 else 0)


def test_a_real_jpeg_collar_is_missing_and_the_orchards_shadows_are_not(shared, read):
    result = read(shared / "scenes/valencia_orchard_jpeg.tif")
    assert not result.valid[:70, :300].any()
    assert result.valid[200:, 150:].all()


def test_every_awkward_file_is_read_or_refused_with_the_option_that_reads_it(shared, read):
    suffixes = {".tif", ".jp2", ".jpg", ".png", ".vrt", ".mbtiles"}
    paths = [path for path in (shared / "formats").iterdir() if path.suffix in suffixes]
    assert len(paths) > 30
    for path in paths:
        options = {}
        for option, value in (("bidx", "1"), ("tile_size", "224px")):
            try:
                read(path, **options)
            except SceneError as refusal:
                if f"--{option.replace('_', '-')}" in str(refusal):
                    options[option] = value
        result = read(path, **options)
        assert not result.failed.any()
        assert result.valid.any() == (path.name not in ("all_nodata.tif", "south_up.tif"))
