"""The part that `run` and `explain` share: from raster layers to a call of the command."""

from __future__ import annotations

from qgis import utils
from qgis.core import (
    QgsLayerTreeLayer,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
)

from ..engine.child import on_main_thread
from ..layers.export import Exporter, Place
from ..layers.imagery import Imagery
from .base import Algorithm, Values
from .options import BIDX, CRS, RESOLUTION


def likely_layers() -> list[str]:
    """The ids of the rasters that a dialog starts with: those selected, or the top one in view."""
    if not utils.iface or not on_main_thread():
        return []
    selected = utils.iface.layerTreeView().selectedLayersRecursive()
    nodes = [node for node in _raster_nodes() if node.layer() in selected] or _top_in_view()
    return [node.layerId() for node in nodes]


def load_above_imagery() -> None:
    """Processing puts a result just above the current layer, where other sheets would hide it."""
    for node in _top_in_view():
        utils.iface.layerTreeView().setCurrentLayer(node.layer())


def _raster_nodes() -> list[QgsLayerTreeLayer]:
    nodes = QgsProject.instance().layerTreeRoot().findLayers()
    return [node for node in nodes if isinstance(node.layer(), QgsRasterLayer)]


def _top_in_view() -> list[QgsLayerTreeLayer]:
    return [node for node in _raster_nodes() if node.isVisible()][:1]


class OnImagery(Algorithm):
    imagery: list[Imagery]

    def input_layers(self, values: Values, context: QgsProcessingContext) -> list[QgsRasterLayer]:
        raise NotImplementedError

    def prepareAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        # Layers may be touched only here, on the thread that owns them.
        layers = self.input_layers(values, context)
        if not layers or not all(isinstance(layer, QgsRasterLayer) for layer in layers):
            raise QgsProcessingException("Choose a raster layer as the imagery.")
        typed_bands = bool(BIDX.value(self, values, context))
        typed_crs = self.parameterAsCrs(values, CRS.name, context)
        self.imagery = [Imagery.of(layer, typed_bands, typed_crs) for layer in layers]
        return True

    def exporter(
        self,
        place: Place | None,
        values: Values,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> Exporter:
        resolution_m = self.parameterAsDouble(values, RESOLUTION.name, context)
        if not resolution_m > 0:
            raise QgsProcessingException("The export resolution must be above 0 metres.")
        return Exporter(place, resolution_m, context.transformContext(), feedback)
