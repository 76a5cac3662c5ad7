"""What the command is given for the layers, bands, CRSs and places that the user chose."""

import io
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.merge import merge
from rasterio.transform import from_origin


def write(path, crs="EPSG:32632", count=4, width=64, driver="GTiff"):
    pixels = np.random.default_rng(0).integers(1, 2000, (count, 64, width), dtype=np.uint16)
    transform = from_origin(500_000, 5_000_000, 0.5, 0.5)
    with rasterio.open(
        path, "w", driver, width, 64, count, crs, transform, "uint16", nodata=0
    ) as file:
        file.write(pixels)
    return pixels


def test_bands_and_crs_are_those_set_on_the_layers(qgis, recorder):
    pixels = write(qgis.folder / "bare.tif", crs=None)
    write(qgis.folder / "wrong.tif")
    write(qgis.folder / "plain.tif")

    def session(q):
        bare, wrong, plain = (
            q.add(q.core.QgsRasterLayer(f"{name}.tif", name)) for name in ("bare", "wrong", "plain")
        )
        for layer, bands in ((bare, (3, 2, 1)), (wrong, (4, 1, 2))):
            layer.setRenderer(q.core.QgsMultiBandColorRenderer(layer.dataProvider(), *bands))
            layer.setCrs(q.core.QgsCoordinateReferenceSystem("EPSG:32633"))
        q.run("run", INPUT=[bare.id()], OUTPUT="out.gpkg", MASKS="decoder", DEVICE=1, BEAM=2)
        q.run("run", INPUT=[bare.id()], OUTPUT="out.gpkg", BIDX="2,3,4")
        q.run("run", INPUT=[wrong.id(), plain.id()], OUTPUT="out.gpkg")

    qgis.call(session)
    alone, typed, mixed = recorder()
    assert alone["inputs"] == [str(qgis.folder / "bare.tif")]
    wanted = {
        "bidx": "3,2,1",
        "crs": "EPSG:32633",
        "masks": "decoder",
        "device": "cpu",
        "beam": "2",
    }
    assert {name: alone["options"][f"--{name}"] for name in wanted} == wanted
    assert typed["options"]["--bidx"] == "2,3,4"
    assert not {"--bidx", "--crs"} & mixed["options"].keys()
    assert mixed["inputs"][1] == str(qgis.folder / "plain.tif")
    with rasterio.open(mixed["inputs"][0]) as wrapped:
        assert wrapped.crs.to_epsg() == 32633
        assert np.array_equal(wrapped.read(), pixels[[3, 0, 1]])


def test_an_extent_and_the_selected_polygons_limit_the_run(qgis, recorder):
    write(qgis.folder / "scene.tif")

    def session(q):
        areas = q.add(q.core.QgsVectorLayer("Polygon?crs=EPSG:32632", "areas", "memory"))
        for ring in ("0 0, 20 0, 20 20, 0 20, 0 0", "0 0, 20 20, 20 0, 0 20, 0 0"):
            feature = q.core.QgsFeature()
            shape = q.core.QgsGeometry.fromWkt(f"POLYGON(({ring}))")
            shape.translate(500_000, 4_999_970)
            feature.setGeometry(shape)
            areas.dataProvider().addFeature(feature)
        bow_tie = q.core.QgsProcessingFeatureSourceDefinition(areas.id(), True)
        values = {"INPUT": ["scene.tif"], "OUTPUT": "out.gpkg"}
        left = "500000,500010,4999970,4999990"
        areas.selectByIds([2])
        q.run("run", BOUNDS=left, **values)
        q.run("run", BOUNDS=f"{left} [EPSG:32632]", AOI=bow_tie, **values)
        areas.removeSelection()
        return q.failure("run", AOI=bow_tie, **values)

    message = qgis.call(session)
    box, both = (call["options"] for call in recorder())
    assert box["--bounds"] == "500000.0,4999970.0,500010.0,4999990.0"
    assert geopandas.read_file(both["--aoi"]).area.sum() == pytest.approx(100)
    assert "nothing to map" in message


def test_a_format_that_is_not_geocaps_is_exported_in_pieces_pixel_for_pixel(qgis, recorder):
    pixels = write(qgis.folder / "scene.pix", width=2100, driver="PCIDSK")
    done = qgis.process("geocap:run", INPUT="scene.pix", OUTPUT="out.gpkg")
    assert "0.50 m a pixel, in 2 piece(s)" in done.stdout
    (folder,) = recorder()[0]["inputs"]
    joined, transform = merge(sorted(Path(folder).glob("*.tif")))
    assert transform.almost_equals(from_origin(500_000, 5_000_000, 0.5, 0.5))
    assert np.array_equal(joined, pixels)

    qgis.process("geocap:run", INPUT="scene.pix", OUTPUT="out.gpkg", RESOLUTION=2)
    (piece,) = recorder()[1]["inputs"]
    with rasterio.open(piece) as file:
        assert file.res == pytest.approx((2, 2), rel=1e-3)
        reduced = file.read(masked=True)
    assert reduced.mean() == pytest.approx(pixels.mean(), rel=0.01)
    assert reduced.std() < pixels.std() / 2  # averaged, where picking pixels would alias


class Tiles(BaseHTTPRequestHandler):
    """Shows the zoom level as green, and is down for the southern hemisphere."""

    def do_GET(self):
        _, zoom, _, row = self.path.removesuffix(".png").split("/")
        if int(row) >= 2 ** (int(zoom) - 1):
            return self.send_error(503)
        picture = io.BytesIO()
        Image.new("RGB", (256, 256), (200, 10 * int(zoom), 0)).save(picture, "PNG")
        self.send_response(200)
        self.send_header("Content-Type", "image/png")
        self.end_headers()
        self.wfile.write(picture.getvalue())

    def log_message(self, *_):
        pass


def test_an_xyz_layer_is_exported_at_the_stated_ground_resolution(qgis, recorder, serve):
    def session(q, port):
        source = f"type=xyz&zmax=20&url=http://127.0.0.1:{port}/%7Bz%7D/%7Bx%7D/%7By%7D.png"
        layer = q.add(q.core.QgsRasterLayer(source, "web", "wms"))
        values = {"INPUT": [layer.id()], "OUTPUT": "out.gpkg", "RESOLUTION": 0.6}
        assert q.run_as_task("run", BOUNDS="10,10.002,60,60.001 [EPSG:4326]", **values)
        assert not q.run_as_task("run", BOUNDS="10,10.002,-50.001,-50 [EPSG:4326]", **values)
        refused = q.failure("run", BOUNDS="10,10.002,-60.001,-60 [EPSG:4326]", **values)
        return q.failure("run", **values), refused

    whole_world, refused = qgis.call(session, serve(Tiles))
    assert "Choose a smaller extent" in whole_world
    assert "web could not be exported" in refused
    assert "status 503" in refused
    (piece,) = recorder()[0]["inputs"]
    with rasterio.open(piece) as file:
        assert file.res == pytest.approx((1.2, 1.2), rel=0.01)  # Mercator doubles at 60°
        assert file.read()[:, 50, 50].tolist() == [200, 170, 0, 255]  # zoom 17 is 1.19 m


def test_the_dialog_starts_with_every_selected_sheet_and_the_result_goes_above_them(qgis):
    write(qgis.folder / "sheet.tif")

    def session(q):
        from types import SimpleNamespace

        from geocap_qgis.algorithms.on_imagery import load_above_imagery
        from qgis import gui, utils

        project = q.core.QgsProject.instance()
        tree = project.layerTreeRoot()
        survey = tree.addGroup("survey")
        for parent, name in ((survey, "west"), (survey, "east"), (tree, "base")):
            parent.addLayer(project.addMapLayer(q.core.QgsRasterLayer("sheet.tif", name), False))
        survey.children()[0].setItemVisibilityChecked(False)
        view, model = gui.QgsLayerTreeView(), q.core.QgsLayerTreeModel(tree)
        view.setModel(model)
        utils.iface = SimpleNamespace(layerTreeView=lambda: view)

        def offered():
            run = q.core.QgsApplication.processingRegistry().createAlgorithmById("geocap:run")
            ids = run.parameterDefinition("INPUT").defaultValueForGui()
            return [project.mapLayer(each).name() for each in ids]

        unselected = offered()
        view.setCurrentIndex(view.node2index(survey))
        of_group = offered()
        view.setCurrentLayer(tree.children()[-1].layer())
        load_above_imagery()
        return unselected, of_group, view.currentLayer().name()

    assert qgis.call(session) == [["east"], ["west", "east"], "east"]
