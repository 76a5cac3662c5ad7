"""Every format of a result says what its GeoPackage says, wherever the scene lies."""

import geopandas
import numpy as np
import pandas
import pytest
import rasterio
from affine import Affine
from pyproj import CRS

import geocap


@pytest.mark.parametrize("suffix", [".fgb", ".geojson"])
def test_fields_and_totals_are_the_geopackages(write_scene, painting, paint_model, suffix):
    picture = painting[:400, :400].copy()
    picture[:100] = 0
    scene = write_scene(picture, "é.tif", nodata=0)
    masks, _ = geocap.run(scene, scene.with_suffix(".gpkg"), model=paint_model)
    geocap.run(scene, scene.with_suffix(suffix), model=paint_model)

    def fields(layer):
        return layer.drop(columns="geometry").sort_values("area_m2", ignore_index=True)

    written = geopandas.read_file(scene.with_suffix(suffix))
    pandas.testing.assert_frame_equal(fields(written), fields(masks), check_dtype=False)
    assert written.in_caption.dtype == bool
    totals = geocap.cover(scene.with_suffix(suffix))
    pandas.testing.assert_frame_equal(totals, geocap.cover(scene.with_suffix(".gpkg")), atol=0.01)
    assert totals.nodata_pct[0] == pytest.approx(25, abs=0.01) and totals.water_m2[0] == 0


@pytest.mark.parametrize("suffix", [".fgb", ".geojson"])
def test_an_empty_result_is_written(write_scene, paint_model, suffix):
    scene = write_scene(np.zeros((300, 300, 3), np.uint8), nodata=0)
    geocap.run(scene, scene.with_suffix(suffix), model=paint_model)
    assert geopandas.read_file(scene.with_suffix(suffix)).empty
    assert geocap.cover(scene.with_suffix(suffix)).nodata_pct[0] == pytest.approx(100)


@pytest.mark.parametrize(
    ("crs", "west", "north"),
    [(3857, 20_037_448, 1e6), (3857, 20_037_408, 1e6), (3031, -100, 100), (3413, -30, 50)],
    ids=["a hole past 180", "a hole on 180", "a hole on a pole", "a shell round a pole"],
)
def test_geojson_at_the_ends_of_the_earth(write_scene, painting, paint_model, crs, west, north):
    transform = Affine(0.5, 0, west, 0, -0.5, north)
    scene = write_scene(painting[:330, 560:960][::-1], crs=f"EPSG:{crs}", transform=transform)
    masks, _ = geocap.run(scene, scene.with_suffix(".geojson"), model=paint_model)
    written = geopandas.read_file(scene.with_suffix(".geojson"))

    assert written.is_valid.all() and written.noun.tolist() == masks.noun.tolist()
    for noun, point in zip(masks.noun, masks.representative_point().to_crs(4326), strict=True):
        assert written.noun[written.intersects(point)].tolist() == [noun]
    totals = geocap.cover(scene.with_suffix(".geojson"))
    assert sorted(masks.noun) == ["building", "tree"]
    for mask in masks.itertuples():
        assert totals[f"{mask.noun}_m2"][0] == pytest.approx(mask.area_m2, rel=1e-3)


def test_a_raster_keeps_a_crs_that_geotiff_cannot_express(write_scene, painting, paint_model):
    crs = CRS("+proj=eqearth +lon_0=11 +datum=WGS84")
    scene = write_scene(painting[:200, :200], crs=crs.to_wkt())
    geocap.run(scene, model=paint_model, raster=scene.with_name("nouns.tif"))
    with rasterio.open(scene.with_name("nouns.tif")) as raster:
        assert crs.equals(raster.crs.to_wkt())
    assert "<Category>tree</Category>" in scene.with_name("nouns.tif.aux.xml").read_text()
