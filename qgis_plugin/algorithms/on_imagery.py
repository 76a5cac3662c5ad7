"""The part that `run` and `explain` share: from raster layers to a call of the command."""

from __future__ import annotations

from qgis import utils
from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsRasterLayer,
)

from ..engine.child import on_main_thread
from ..layers.export import Exporter, Place
from ..layers.imagery import Imagery
from .base import Algorithm, Values
from .options import BIDX, CRS, RESOLUTION


def likely_layer() -> str | None:
    """The id of the raster that a dialog starts with: the selected one, or the top one in view."""
    if not utils.iface or not on_main_thread():
        return None
    layers = [utils.iface.activeLayer(), *utils.iface.mapCanvas().layers()]
    return next((each.id() for each in layers if isinstance(each, QgsRasterLayer)), None)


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
