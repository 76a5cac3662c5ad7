"""geocap:explain, the caption at a point and where each of its words looked."""

from __future__ import annotations

from typing import Any

from qgis import utils
from qgis.core import (
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputString,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterPoint,
    QgsProcessingParameterRasterLayer,
    QgsRasterLayer,
)

from ..engine.child import on_main_thread
from ..engine.command import find_command
from ..layers.export import Place
from ..layers.scenes import scenes_of
from ..viewer import show_explanation
from ..workspace import workspace
from . import options as shared
from .base import Values
from .on_imagery import OnImagery, likely_layers
from .options import Option, described

_SHOW = Option(
    "SHOW", "switch", "Show it when done", "Turn this off for a batch.", False, default=True
)


class Explain(OnImagery):
    command = "explain"
    title = "Explain a caption"
    summary = "The caption at a point of the map, and where each of its words looked."
    help = (
        "Choose the imagery, press … beside <b>Point</b>, and click on the map.\n"
        "A window shows that tile's caption, and for each word the part of the tile that the "
        "model looked at. Save it as <b>.html</b> for a page in which pointing at a word lights up "
        "its part, with the other captions that were weighed."
    )
    when_cancelled = "Cancelled."
    options = (*shared.READING, *shared.MODEL, shared.OVERWRITE)
    _to_show = ""

    def initAlgorithm(self, config: Any = None) -> None:
        point = QgsProcessingParameterPoint("POINT", "Point", optional=True)
        layer = QgsProcessingParameterRasterLayer("INPUT", "Imagery")
        layer.setGuiDefaultValueOverride(next(iter(likely_layers()), None))
        self.addParameter(layer)
        self.addParameter(described(point, "It may be left out if the imagery is a single tile."))
        self.addParameter(_SHOW.parameter())
        self.addParameter(shared.RESOLUTION.parameter())
        self.add_options()
        formats = "PNG (*.png);;Web page (*.html)"
        self.addParameter(QgsProcessingParameterFileDestination("OUTPUT", "Explanation", formats))
        self.addOutput(QgsProcessingOutputString("CAPTION", "Caption"))

    def input_layers(self, values: Values, context: QgsProcessingContext) -> list[QgsRasterLayer]:
        return [self.parameterAsRasterLayer(values, "INPUT", context)]

    def work(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        geocap = find_command()
        output = self.parameterAsFileOutput(values, "OUTPUT", context)
        options = [*self.option_arguments(values, context), f"--out={output}"]
        place = None
        if values.get("POINT"):
            crs = self.imagery[0].crs
            point = self.parameterAsPoint(values, "POINT", context, crs)
            place = Place(QgsGeometry.fromPointXY(point), crs)
            options.append(f"--at={point.x()!r},{point.y()!r}")
        exporter = self.exporter(place, values, context, feedback)
        with workspace((self.command, self.imagery[0].identity, exporter.identity)) as folder:
            scenes = scenes_of(self.imagery, exporter, folder, feedback)
            options += scenes.options
            caption = self.call(geocap, options, scenes.paths, feedback, {"--at": "“Point”"})
        if _SHOW.value(self, values, context):
            self._to_show = output
        return {"OUTPUT": output, "CAPTION": caption}

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        if self._to_show and utils.iface and on_main_thread():
            show_explanation(self._to_show, utils.iface.mainWindow())
        return {}
