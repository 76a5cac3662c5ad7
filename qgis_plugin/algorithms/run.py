"""geocap:run, from imagery to styled polygons."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis import utils
from qgis.core import (
    QgsFeature,
    QgsFields,
    QgsGeometry,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterRasterDestination,
    QgsRasterLayer,
)

from ..engine.child import on_main_thread
from ..engine.command import find_command
from ..layers.export import Place
from ..layers.features import features_of, write_polygons
from ..layers.results import layer_source, load_instead
from ..layers.scenes import geocap_reads, scenes_of
from ..workspace import workspace
from . import options as shared
from .base import Values
from .on_imagery import OnImagery, likely_layers, load_above_imagery
from .options import Option, VectorOutput, described

_Kind = QgsProcessing.SourceType


class Run(OnImagery):
    command = "run"
    title = "Map and caption imagery"
    summary = "Polygons of trees, buildings, water, roads and more, each with a caption."
    help = (
        "Choose imagery of 3 m a pixel or finer, and press Run. The first time, run "
        "<b>Set up geocap</b> before this.\n"
        "The layer <b>masks</b> has a polygon for each patch of a noun. Point at one to read its "
        "caption. The layer <b>tiles</b> shows every caption once you zoom in.\n"
        "Sheets that touch or overlap are mapped as one. The bands and CRS are those set on the "
        "layer. For XYZ and WMS layers, choose an extent or an area.\n"
        "After Cancel, Run goes on from where it stopped."
    )
    extensions = ("gpkg",)
    options = (
        Option(
            "NOUNS",
            "text",
            "Only these nouns (tree,water)",
            "If empty, all. “caption” maps only the nouns that each tile's caption names.",
            advanced=False,
        ),
        Option("MIN_AREA", "number", "Smallest polygon (m²)", "If empty, it suits the imagery."),
        Option("SIMPLIFY", "number", "Simplify outlines (m)", "If empty, it suits the imagery."),
        *shared.READING,
        Option(
            "MASKS",
            "choice",
            "Source of the masks",
            "grounded: noun attention. decoder: the caption's own attention, which is far coarser.",
            choices=("grounded", "decoder"),
        ),
        *shared.MODEL,
        *shared.WORKERS,
        shared.OVERWRITE,
        Option("DRY_RUN", "switch", "Only say what would be done", "Nothing is written."),
    )

    def initAlgorithm(self, config: Any = None) -> None:
        layers = QgsProcessingParameterMultipleLayers("INPUT", "Imagery", _Kind.TypeRaster)
        if likely := likely_layers():
            layers.setGuiDefaultValueOverride(likely)
        bounds = QgsProcessingParameterExtent("BOUNDS", "Extent", optional=True)
        area = QgsProcessingParameterFeatureSource(
            "AOI", "Area of interest", [_Kind.TypeVectorPolygon], optional=True
        )
        self.addParameter(described(layers, "Where layers overlap, the first wins."))
        self.addParameter(described(bounds, "Map only this part."))
        self.addParameter(described(area, "Map only inside these polygons, or the selected ones."))
        self.addParameter(shared.RESOLUTION.parameter())
        self.add_options()
        self.addParameter(VectorOutput("OUTPUT", "Map", _Kind.TypeVectorPolygon))
        self.addParameter(
            QgsProcessingParameterRasterDestination(
                "RASTER", "Nouns as a raster", None, True, False
            )
        )
        self.addParameter(
            QgsProcessingParameterFileDestination(
                "PREVIEW", "Preview picture", "PNG (*.png)", None, True, False
            )
        )
        self.addOutput(QgsProcessingOutputVectorLayer("MASKS_LAYER", "Masks"))
        self.addOutput(QgsProcessingOutputVectorLayer("TILES_LAYER", "Tiles"))

    def input_layers(self, values: Values, context: QgsProcessingContext) -> list[QgsRasterLayer]:
        return list(self.parameterAsLayerList(values, "INPUT", context))

    def work(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        geocap = find_command()
        place = self._place(values, context)
        exporter = self.exporter(place, values, context, feedback)
        options = self.option_arguments(values, context)
        dry_run = "--dry-run" in options
        if dry_run and (exported := [each for each in self.imagery if not geocap_reads(each)]):
            for layer in exported:
                exporter.plan(layer)
            return {}
        output, destination = self.destination(values, context)
        extras = {
            "RASTER": self.parameterAsOutputLayer(values, "RASTER", context),
            "PREVIEW": self.parameterAsFileOutput(values, "PREVIEW", context),
        }
        extras = {name: path for name, path in extras.items() if path}
        # geocap itself knows which options make saved work stale.
        job = [each.identity for each in self.imagery], exporter.identity, destination.identity
        with workspace((job, dry_run)) as folder:
            scenes = scenes_of(self.imagery, exporter, folder, feedback)
            written = destination.written_in(folder)
            options += [*scenes.options, *self._place_options(place, folder), f"--out={written}"]
            options += [f"{shared.flag_of(name)}={path}" for name, path in extras.items()]
            self.call(geocap, options, scenes.paths, feedback, {str(written): output})
            if dry_run:
                self.forget_outputs(context)
                return {}
            destination.deliver(folder)

        masks, tiles = (layer_source(destination.path, name) for name in ("masks", "tiles"))
        name = self.imagery[0].name if len(self.imagery) == 1 else f"{len(self.imagery)} scenes"
        load_instead(context, output, {f"{name} tiles": tiles, f"{name} masks": masks})
        return {"OUTPUT": output, "MASKS_LAYER": masks, "TILES_LAYER": tiles, **extras}

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        if utils.iface and on_main_thread() and context.layersToLoadOnCompletion():
            load_above_imagery()
            tips = utils.iface.actionMapTips()
            if not tips.isChecked():  # the captions are there, and QGIS starts with them off
                tips.trigger()
        return {}

    def _place(self, values: Values, context: QgsProcessingContext) -> Place | None:
        """The extent, the area, or what they share."""
        area = self.parameterAsSource(values, "AOI", context)
        has_own_crs = area is not None and area.sourceCrs().isValid()
        crs = area.sourceCrs() if has_own_crs else self.imagery[0].crs
        parts = []
        if not self.parameterAsExtent(values, "BOUNDS", context).isNull():
            parts.append(self.parameterAsExtentGeometry(values, "BOUNDS", context, crs))
        if area is not None:
            found = features_of(area)
            parts.append(QgsGeometry.unaryUnion([each.geometry().makeValid() for each in found]))
        if not parts:
            return None
        geometry = parts[0].intersection(parts[1]) if len(parts) == 2 else parts[0]
        if not geometry.area() > 0:
            raise QgsProcessingException(
                "The extent and the area of interest leave nothing to map. Select some polygons "
                "within the extent, or clear these fields."
            )
        return Place(geometry, crs)

    def _place_options(self, place: Place | None, folder: Path) -> list[str]:
        if place is None:
            return []
        box = place.geometry.boundingBox()
        if place.crs == self.imagery[0].crs and place.geometry.isGeosEqual(
            QgsGeometry.fromRect(box)
        ):
            corners = box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
            return ["--bounds=" + ",".join(map(repr, corners))]
        path = folder / "area.gpkg"
        feature = QgsFeature()
        feature.setGeometry(place.geometry)
        write_polygons(path, [feature], QgsFields(), place.crs)
        return [f"--aoi={path}"]
