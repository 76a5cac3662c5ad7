"""The styles in a result, as QGIS reads them without the plugin's help."""

import rasterio
import shapely

from geocap.output.geopackage import GeoPackage
from geocap.output.layers import result_layers
from geocap.output.styles import masks_style, tiles_style


def test_map_tips_keep_text_as_text_and_labels_show_only_when_zoomed_in(qgis):
    noun, square = 'a "<b>" & c', shapely.box(0, 0, 80, 80)
    layers = result_layers(rasterio.CRS.from_epsg(3857).to_wkt())
    with GeoPackage(qgis.folder / "result.gpkg", layers, {}) as package:
        fields = {"noun": [noun], "caption": ["<img src=x> trees."], "area_m2": [64], "score": [1]}
        package.append("masks", [square], fields)
        package.append("tiles", [shapely.MultiPolygon([square])], {"caption": ["Many trees."]})
        package.set_style("masks", masks_style([noun]))
        package.set_style("tiles", tiles_style())

    def session(q):
        from qgis.PyQt.QtCore import QSize

        masks = q.core.QgsVectorLayer("result.gpkg|layername=masks")
        tiles = q.core.QgsVectorLayer("result.gpkg|layername=tiles")
        context = masks.createExpressionContext()
        context.setFeature(next(masks.getFeatures()))
        tip = q.core.QgsExpression.replaceExpressionText(masks.mapTipTemplate(), context)
        labels = []
        for metres in (150, 5000):
            view = q.core.QgsMapSettings()
            view.setLayers([tiles])
            view.setDestinationCrs(tiles.crs())
            view.setOutputSize(QSize(800, 800))
            view.setExtent(q.core.QgsRectangle(-metres, -metres, metres, metres))
            job = q.core.QgsMapRendererSequentialJob(view)
            job.start()
            job.waitForFinished()
            placed = job.takeLabelingResults()
            labels.append([each.labelText for each in placed.labelsWithinRect(view.extent())])
        return [each.value() for each in masks.renderer().categories()], tip, labels

    legend, tip, labels = qgis.call(session)
    assert legend == [noun]
    assert tip.endswith("64 m&sup2;, score 1.00<br>&lt;img src=x> trees.</div>")
    assert labels == [["Many trees."], []]
