"""The algorithms in real QGIS, driving the real command."""

import shutil

import geopandas
import pandas
import pytest
from geopandas.testing import assert_geodataframe_equal
from PIL import Image

import geocap
from geocap.output.colours import noun_colour


@pytest.fixture
def scene(qgis, samples):
    return shutil.copy(samples / "scene.tif", qgis.folder / "forêt 2024.tif")


def test_qgis_process_gives_the_same_features_as_geocap_itself(qgis, scene, model):
    out = qgis.folder / "résultat 1.gpkg"
    done = qgis.process("geocap:run", INPUT=scene, OUTPUT=out)
    assert done.returncode == 0, done.stdout
    expected = geocap.run(scene, model=model)
    assert len(expected.masks) > 0
    assert_geodataframe_equal(geopandas.read_file(out, layer="masks"), expected.masks)
    assert_geodataframe_equal(geopandas.read_file(out, layer="tiles"), expected.tiles)


def test_results_load_styled_and_feed_cover_for_the_selected_zones(qgis, scene):
    def session(q, scene):
        import sys

        layer = q.add(q.core.QgsRasterLayer(scene, "forest"))
        loaded = q.run_and_load(
            "run", INPUT=[layer.id()], OUTPUT="TEMPORARY_OUTPUT", RASTER="TEMPORARY_OUTPUT"
        )
        masks, tiles = loaded["forest masks"], loaded["forest tiles"]
        zones = q.add(q.core.QgsVectorLayer("Polygon?field=name:string", "plots", "memory"))
        zones.setCrs(layer.crs())
        for name in ("left out", "=chosen"):
            feature = q.core.QgsFeature(zones.fields())
            feature["name"] = name
            feature.setGeometry(q.core.QgsGeometry.fromRect(layer.extent()))
            zones.dataProvider().addFeature(feature)
        zones.selectByIds([2])
        selected = q.core.QgsProcessingFeatureSourceDefinition(zones.id(), True)
        cover = q.run_and_load("cover", INPUT=masks.id(), ZONES=selected, OUTPUT="TEMPORARY_OUTPUT")
        areas = {}
        for feature in masks.getFeatures():
            areas[feature["noun"]] = areas.get(feature["noun"], 0) + feature["area_m2"]
        table = cover["plots cover"]
        return {
            "layers": len(loaded),
            "legend": {
                each.label(): each.symbol().color().getRgb()[:3]
                for each in masks.renderer().categories()
            },
            "areas": areas,
            "labelled": tiles.labelsEnabled(),
            "cover": [dict(zip(table.fields().names(), row)) for row in table.getFeatures()],  # noqa: B905
            "imported": sorted({"torch", "geocap"} & set(sys.modules)),
        }

    seen = qgis.call(session, scene)
    assert seen["layers"] == 3
    assert seen["legend"] == {noun: list(noun_colour(noun)) for noun in seen["areas"]}
    assert seen["labelled"]
    assert seen["imported"] == []
    (row,) = seen["cover"]
    assert row["name"] == "=chosen"
    for noun, area in seen["areas"].items():
        assert row[noun.replace(" ", "_") + "_m2"] == pytest.approx(area, rel=1e-3)
    assert not list((qgis.folder / "cache/geocap/qgis-jobs").iterdir())


def test_explain_gives_the_caption_of_the_tile_at_a_point_in_another_crs(qgis, scene, model):
    tiles = geocap.run(scene, model=model).tiles
    point = tiles.representative_point().to_crs(4326).iloc[-1]
    out = qgis.folder / "why.png"
    at = f"{point.x},{point.y} [EPSG:4326]"
    done = qgis.process("geocap:explain", INPUT=scene, POINT=at, OUTPUT=out)
    assert f"CAPTION:\t{tiles.caption.iloc[-1]}\n" in done.stdout
    assert Image.open(out).format == "PNG"


def test_caption_gives_a_row_for_each_image_in_a_folder(qgis, samples):
    out = qgis.folder / "captions.csv"
    done = qgis.process("geocap:caption", FOLDER=samples / "tiles", OUTPUT=out)
    assert done.returncode == 0, done.stdout
    names = [source.rpartition("/")[2] for source in pandas.read_csv(out).source]
    assert sorted(names) == sorted(path.name for path in (samples / "tiles").iterdir())


def test_an_error_names_the_dialogs_field_and_has_no_traceback(qgis, scene):
    done = qgis.process("geocap:run", INPUT=scene, OUTPUT="out.gpkg", TILE_SIZE="big")
    assert done.returncode != 0
    assert "“Tile size”" in done.stdout
    assert "Traceback" not in done.stdout


def test_a_saved_model_passes_the_masks_to_another_algorithm(qgis, scene):
    def session(q, scene):
        import processing

        Source = q.core.QgsProcessingModelChildParameterSource
        first = q.core.QgsProcessingModelChildAlgorithm("geocap:run")
        first.setChildId("map")
        first.addParameterSources("INPUT", [Source.fromStaticValue([scene])])
        second = q.core.QgsProcessingModelChildAlgorithm("native:centroids")
        second.setChildId("centres")
        second.addParameterSources("INPUT", [Source.fromChildOutput("map", "MASKS_LAYER")])
        output = q.core.QgsProcessingModelOutput("points")
        output.setChildOutputName("OUTPUT")
        second.setModelOutputs({"points": output})
        model = q.core.QgsProcessingModelAlgorithm("chain")
        model.addChildAlgorithm(first)
        model.addChildAlgorithm(second)
        model.updateDestinationParameters()
        model.toFile("chain.model3")
        saved = q.core.QgsProcessingModelAlgorithm()
        saved.fromFile("chain.model3")
        name = saved.destinationParameterDefinitions()[0].name()
        points = processing.run(saved, {name: "memory:"})[name]
        return points.fields().names(), points.featureCount()

    fields, count = qgis.call(session, scene)
    assert "noun" in fields
    assert count > 0
