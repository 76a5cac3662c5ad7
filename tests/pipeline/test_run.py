import json
import logging

import cv2
import geopandas
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image
from rasterio.features import rasterize

import geocap
from geocap.errors import OutputError, SceneError, SettingsError, VectorError
from geocap.pipeline.labelling import label_image

WEST, NORTH = 500_000, 5_000_000
TRUE_AREA = 1 / 0.9996**2  # of a square metre of UTM on its central meridian


def ground(left, top, right, bottom):
    return shapely.box(WEST + left / 2, NORTH - bottom / 2, WEST + right / 2, NORTH - top / 2)


def by_noun(masks):
    return masks.dissolve("noun").geometry.to_dict()


def assert_same_map(masks, expected, within=0.002):
    assert by_noun(masks).keys() == expected.keys()
    wrong = sum((shape ^ expected[noun]).area for noun, shape in by_noun(masks).items())
    assert wrong <= within * sum(shape.area for shape in expected.values())


@pytest.fixture
def scene(write_scene, painting):
    return write_scene(painting)


def test_things_are_whole_features_where_they_were_painted(scene, paint_model):
    masks, _ = geocap.run(scene, model=paint_model)

    assert masks.noun.value_counts().to_dict() == {"tree": 2, "building": 2, "road": 1, "water": 1}
    assert masks.is_valid.all() and shapely.coverage_is_valid(masks.geometry)
    found = by_noun(masks)
    assert found["road"].equals(ground(0, 480, 1700, 520))
    lake = shapely.Point(WEST + 750.5 / 2, NORTH - 780.5 / 2).buffer(90)
    assert found["water"].hausdorff_distance(lake) < 1.5
    houses = ground(720, 100, 800, 160) | ground(300, 300, 308, 308)
    assert found["building"].hausdorff_distance(houses) < 1
    assert not masks.intersects(ground(1305, 105, 1395, 195)).any()
    assert masks.area_m2.to_numpy() == pytest.approx(masks.area * TRUE_AREA, rel=1e-5)
    assert masks.score[masks.noun == "road"].item() == pytest.approx(0.92, abs=0.01)


def test_each_tile_is_read_once_and_the_footprints_partition_the_scene(scene, paint_model):
    masks, tiles = geocap.run(scene, model=paint_model)

    assert sum(paint_model.batches) == len(tiles) == tiles.tile_id.nunique()
    assert tiles.union_all().equals(ground(0, 0, 1700, 1000))
    assert tiles.area.sum() == 850 * 500
    for tile in tiles.itertuples():
        areas = masks.intersection(tile.geometry).area.groupby(masks.noun).sum()
        assert tile.nouns.split(",") == list(areas[areas > 0].sort_values(ascending=False).index)


def test_a_polygon_carries_the_best_caption_that_names_it(scene, paint_model):
    masks, tiles = geocap.run(scene, model=paint_model)

    assert set(masks.in_caption) == {True, False}
    for mask in masks.itertuples():
        under = tiles.assign(common=tiles.intersection(mask.geometry).area).query("common > 0")
        naming = under[under.caption == f"Mostly {mask.noun}."]
        own = under.set_index("tile_id").loc[mask.tile_id]
        assert (mask.in_caption, mask.caption) == (len(naming) > 0, own.caption)
        assert own.score == naming.score.max() if len(naming) else own.common == under.common.max()


@pytest.mark.parametrize("shape", [(3, 5), (224, 224), (225, 427), (50, 1001)])
def test_any_shape_is_covered_to_its_edges(write_scene, painting, paint_model, shape):
    scene = write_scene(np.tile(painting[:1, :1], (*shape, 1)))
    masks, tiles = geocap.run(scene, model=paint_model, tile_size="224px", min_area=0)
    assert masks.geometry.item().equals(ground(0, 0, shape[1], shape[0]))
    assert tiles.union_all().equals(masks.geometry.item())


def test_nothing_lies_on_nodata(write_scene, painting, paint_model):
    rows, columns = np.mgrid[:1000, :1700]
    valid = rows + columns > 900
    scene = write_scene(painting * valid[..., None], nodata=0)
    masks, tiles = geocap.run(scene, model=paint_model)

    assert tiles.area.sum() == valid.sum() / 4
    assert masks.within(tiles.union_all()).all()
    assert 0 < tiles.valid_fraction.min() < 1 == tiles.valid_fraction.max()


def test_an_all_nodata_scene_gives_empty_layers_and_says_why(write_scene, paint_model, caplog):
    scene = write_scene(np.zeros((500, 500, 3), np.uint8), nodata=0)
    extras = {"raster": scene.with_name("n.tif"), "preview": scene.with_name("n.png")}
    masks, tiles = geocap.run(scene, scene.with_name("n.fgb"), model=paint_model, **extras)
    assert masks.empty and tiles.empty and not paint_model.batches
    assert "nodata" in caplog.text


def test_small_patches_go_to_their_neighbours(scene, paint_model):
    masks, _ = geocap.run(scene, model=paint_model, min_area=100)
    assert masks.area_m2.min() >= 100
    assert by_noun(masks)["tree"].contains(ground(296, 296, 312, 312))


def test_a_list_of_nouns_filters_after_all_have_competed(scene, paint_model, caplog):
    caplog.set_level(logging.INFO, "geocap")
    everything = by_noun(geocap.run(scene, model=paint_model).masks)
    masks, tiles = geocap.run(scene, model=paint_model, nouns="Rivers, road")

    assert_same_map(masks, {noun: everything[noun] for noun in ("road", "water")}, within=0)
    assert "'rivers' selects the noun 'water'" in caplog.text
    assert not tiles.nouns.str.contains("tree").any()


@pytest.mark.parametrize("settings", [{"nouns": "caption"}, {"masks": "decoder"}])
def test_only_the_captions_nouns(scene, paint_model, settings):
    masks, tiles = geocap.run(scene, model=paint_model, **settings)
    assert masks.in_caption.all() and set(masks.noun) == {"tree", "water"}
    assert by_noun(masks)["water"].within(tiles[tiles.caption == "Mostly water."].union_all())


def test_an_area_of_interest_gives_the_whole_runs_nouns_there(scene, paint_model):
    whole = by_noun(geocap.run(scene, model=paint_model).masks)
    read_for_whole = sum(paint_model.batches)
    ring = ground(740, 640, 741, 641).buffer(100) - ground(740, 640, 741, 641).buffer(30)
    aoi = scene.with_name("aoi.shp")
    geopandas.GeoSeries([ring], crs=32633).to_crs(4326).to_file(aoi)
    masks, tiles = geocap.run(scene, model=paint_model, aoi=aoi)

    assert_same_map(masks, {noun: whole[noun] & ring for noun in ("road", "tree", "water")}, 0.01)
    assert (masks.noun == "water").sum() == 1
    assert (tiles.union_all() ^ ring).area < 0.1
    assert sum(paint_model.batches) - read_for_whole < 0.7 * read_for_whole


def test_bounds_clip_exactly(scene, paint_model):
    box = ground(306, 305, 903, 555)  # which leaves a corner of the shed
    masks, tiles = geocap.run(scene, model=paint_model, bounds=box.bounds)
    assert masks.union_all().equals(box) and tiles.union_all().equals(box)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"bounds": "15,45,16,46"}, SceneError, "spans 500000,4999500,500850,5000000"),
        ({"bounds": "3,2,1"}, SettingsError, "xmin,ymin,xmax,ymax"),
        ({"nouns": "unicorn"}, SettingsError, "building, road, tree, water"),
        ({"nouns": [7]}, SettingsError, "no noun for '7'"),
        ({"nouns": " , "}, SettingsError, "--nouns is empty"),
        ({"min_area": float("nan")}, SettingsError, "--min-area"),
        ({"jobs": 0}, SettingsError, "--jobs"),
        ({"out": "masks.shp"}, SettingsError, ".gpkg or .fgb or .geojson"),
        ({"aoi": "missing.gpkg"}, VectorError, "does not exist"),
        ({"aoi": geopandas.GeoSeries([ground(0, 0, 9, 9)])}, VectorError, "no CRS"),
        ({"aoi": geopandas.GeoSeries([shapely.Point(15, 45)], crs=4326)}, VectorError, "points"),
    ],
)
def test_a_mistake_is_named_before_any_work(scene, paint_model, settings, error, words):
    with pytest.raises(error, match=words):
        geocap.run(scene, model=paint_model, **settings)
    assert not paint_model.batches


def test_a_scene_is_never_overwritten_named_or_in_a_folder(scene, paint_model):
    for scenes in (scene, scene.parent):
        with pytest.raises(OutputError, match="also an input"):
            geocap.run(scenes, model=paint_model, raster=scene, overwrite=True)


def test_earlier_outputs_in_the_folder_are_not_taken_for_scenes(scene, paint_model):
    extras = {"raster": scene.with_name("a.tif"), "preview": scene.with_name("a.png")}
    for _ in range(2):
        _, tiles = geocap.run(scene.parent, model=paint_model, overwrite=True, **extras)
        assert set(tiles.source) == {str(scene)}
    with pytest.raises(OutputError, match="also an input"):
        geocap.run(scene.parent, raster=scene, overwrite=True, model=paint_model)


def test_overlapping_sheets_are_one_map_and_keep_their_names(
    scene, write_scene, painting, paint_model
):
    whole = geocap.run(scene, model=paint_model).masks
    write_scene(painting[:, :600], "sheets/a.tif")
    folder = write_scene(painting[:, 500:], "sheets/b.tif", at=(500, 0)).parent
    masks, tiles = geocap.run(folder, model=paint_model)

    assert masks.geometry.geom_equals(whole.geometry).all()
    houses = masks[masks.noun == "building"].sort_values("area_m2")
    assert [source[-5:] for source in houses.source] == ["a.tif", "b.tif"]
    assert {source[-5:] for source in tiles.source} == {"a.tif", "b.tif"}


def test_scenes_apart_and_in_another_crs_share_one_output(write_scene, painting, paint_model):
    near = write_scene(painting[:400, :400], "near.tif")
    transform = Affine(0.5, 0, 972_000, 0, -0.5, 5_017_000)
    far = write_scene(painting[600:, 600:900], "far.tif", crs="EPSG:32632", transform=transform)
    extras = {"raster": near.with_name("n.tif"), "preview": near.with_name("n.png")}
    masks, tiles = geocap.run([near, far], model=paint_model, **extras)

    assert masks.crs == "EPSG:32633" and tiles.tile_id.is_unique
    there = tiles[tiles.source == str(far)].to_crs(32632)
    assert there.total_bounds == pytest.approx([972_000, 5_016_800, 972_150, 5_017_000], abs=0.01)
    with rasterio.open(extras["raster"]) as raster:
        (sampled,) = raster.sample(by_noun(masks)["water"].centroid.coords)
    assert paint_model.nouns[sampled[0] - 1] == "water"


def test_a_corrupt_part_is_recorded_and_the_rest_is_mapped(write_scene, painting, paint_model):
    scene = write_scene(painting, tiled=True, compress="deflate")
    with rasterio.open(scene) as opened:
        offset = int(opened.get_tag_item("BLOCK_OFFSET_1_1", "TIFF", bidx=1))
    with scene.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 64)
    masks, tiles = geocap.run(scene, model=paint_model)

    failed = tiles[tiles.error.notna()]
    assert failed.union_all().contains(ground(256, 256, 512, 512)) and len(failed) <= 9
    assert masks.intersection(failed.union_all()).area.sum() == 0
    assert tiles.area.sum() == 850 * 500 and "water" in set(masks.noun)


def test_the_raster_and_the_preview_show_the_polygons(scene, paint_model):
    extras = {"raster": scene.with_name("n.tif"), "preview": scene.with_name("n.png")}
    masks, _ = geocap.run(scene, model=paint_model, **extras)

    with rasterio.open(extras["raster"]) as raster:
        codes = {name: int(key[6:]) for key, name in raster.tags(1).items()}
        shapes = zip(masks.geometry, masks.noun.map(codes), strict=True)
        assert (raster.read(1) == rasterize(shapes, (1000, 1700), transform=raster.transform)).all()
        assert raster.profile["tiled"] and raster.compression and raster.nodata == 255
        red, _, blue, _ = raster.colormap(1)[codes["water"]]
    assert blue > 2 * red
    assert "<Category>water</Category>" in scene.with_name("n.tif.aux.xml").read_text()
    with Image.open(extras["preview"]) as preview:
        red, green, blue = preview.getpixel((894, 930))  # the lake
        assert preview.width > 2000 and blue > green > red


@pytest.mark.parametrize(("suffix", "crs"), [(".fgb", 32633), (".geojson", 4326)])
def test_other_formats_hold_the_same_features(scene, paint_model, suffix, crs):
    result = geocap.run(scene, scene.with_name(f"a.b{suffix}"), model=paint_model)
    for name, expected in ((f"a.b{suffix}", result.masks), (f"a.b.tiles{suffix}", result.tiles)):
        written = geopandas.read_file(scene.with_name(name))
        assert written.crs == crs and list(written) == list(expected)
        assert sorted(written.to_crs(32633).area) == pytest.approx(sorted(expected.area), rel=1e-4)
    assert len(list(scene.parent.iterdir())) == 3


def test_the_geopackage_describes_itself(scene, paint_model):
    out = scene.with_name("masks.gpkg")
    for _ in ("new", "replaced"):
        geocap.run(scene, out, model=paint_model, overwrite=True, min_area=7)
        tags = pyogrio.read_info(out, layer="masks")["layer_metadata"]
        assert (tags["GEOCAP_FORMAT_VERSION"], tags["GEOCAP_MODEL_SHA256"]) == ("1", "0" * 64)
        assert json.loads(tags["GEOCAP_SETTINGS"])["min_area"] == 7
        assert float(tags["GEOCAP_NODATA_M2"]) < 1


def test_arrays_and_open_datasets(scene, painting, paint_model):
    paint_model.resolution_m = 0.25, 0.5  # so that neither has a wide view
    with rasterio.open(scene) as dataset:
        placed = geocap.run(dataset, model=paint_model).masks
    masks, _ = geocap.run(painting, model=paint_model, tile_size="224px")
    assert masks.crs is None and masks.area_m2.isna().all()
    assert list(masks.area) == list(placed.area * 4)


@pytest.mark.parametrize("seed", range(3))
def test_blocks_and_threads_give_the_map_of_the_whole_image(
    write_scene, painting, paint_model, seed
):
    noise = np.random.default_rng(seed).random((900, 1000, 4), np.float32)
    paints = painting[[0, 490, 780, 110], [0, 0, 750, 730]]
    scene = write_scene(paints[cv2.GaussianBlur(noise, (0, 0), 5 + 4 * seed).argmax(axis=2)])
    labels = label_image(scene, paint_model).labels
    masks, _ = geocap.run(scene, model=paint_model, simplify=0, jobs=3)

    shapes = [
        (mask.geometry, paint_model.nouns.index(mask.noun) + 1) for mask in masks.itertuples()
    ]
    with rasterio.open(scene) as opened:
        assert (rasterize(shapes, labels.shape, transform=opened.transform) == labels).all()
    assert len(masks) == len(list(rasterio.features.shapes(labels, labels > 0)))
    simplified, _ = geocap.run(scene, model=paint_model, jobs=1)
    assert simplified.is_valid.all() and shapely.coverage_is_valid(simplified.geometry)
    assert (len(simplified), simplified.area.sum()) == (len(masks), masks.area.sum())


def test_a_scene_that_leaves_the_earth_has_no_geojson_or_cover(write_scene, painting, paint_model):
    full_disc = {
        "crs": "+proj=geos +h=35785831",
        "transform": Affine(110_000, 0, -5_500_000, 0, -110_000, 5_500_000),
    }
    scene = write_scene(painting[:100, :100], **full_disc)
    with pytest.raises(SettingsError, match="off the Earth"):
        geocap.run(scene, scene.with_suffix(".geojson"), model=paint_model, tile_size="100px")
    assert not paint_model.batches
    geocap.run(scene, scene.with_suffix(".gpkg"), model=paint_model, tile_size="100px")
    with pytest.raises(VectorError, match="off the Earth"):
        geocap.cover(scene.with_suffix(".gpkg"))


def test_an_aoi_that_was_cut_short_is_warned_of(scene, paint_model, caplog):
    aoi = scene.with_name("aoi.shp")
    geopandas.GeoSeries([ground(0, 0, 90, 90), ground(99, 0, 190, 90)], crs=32633).to_file(aoi)
    aoi.write_bytes(aoi.read_bytes()[:-60])
    geocap.run(scene, model=paint_model, aoi=aoi)
    assert "1 of the 2 features of --aoi" in caplog.text
