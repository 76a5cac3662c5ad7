"""geocap:cover, the area and share of each noun in each zone."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterVectorLayer,
    QgsProviderRegistry,
)

from ..engine.command import find_command
from ..layers.features import features_of, write_polygons
from ..layers.results import layer_source, load_instead
from ..workspace import workspace
from . import options as shared
from .base import Algorithm, Values
from .options import VectorOutput, described

_POLYGONS = [QgsProcessing.SourceType.TypeVectorPolygon]


class Cover(Algorithm):
    command = "cover"
    title = "Cover per zone"
    summary = "The square metres and the percentage of each noun in each parcel or district."
    help = (
        "Choose a layer that <b>Map and caption imagery</b> made, and the zones.\n"
        "Each zone keeps its fields, and gets the true ground area and the percentage of each "
        "noun. Ground that is unmapped, has no imagery, or failed is given apart, so the parts "
        "add up to the zone. Zones may overlap, and may be in any CRS.\n"
        "With no zones, it gives the totals."
    )
    when_cancelled = "Cancelled."
    extensions = ("gpkg", "csv")
    options = (shared.OVERWRITE,)

    def initAlgorithm(self, config: Any = None) -> None:
        result = QgsProcessingParameterVectorLayer("INPUT", "Map made by geocap", _POLYGONS)
        zones = QgsProcessingParameterFeatureSource("ZONES", "Zones", _POLYGONS, optional=True)
        self.addParameter(described(result, "Its masks or its tiles. The whole file is read."))
        self.addParameter(described(zones, "Parcels or districts, or the selected ones."))
        self.add_options()
        self.addParameter(VectorOutput("OUTPUT", "Cover"))

    def prepareAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        layer = self.parameterAsVectorLayer(values, "INPUT", context)
        if layer is None or layer.providerType() != "ogr":
            raise QgsProcessingException("Choose a layer that “Map and caption imagery” made.")
        if layer.isModified():
            raise QgsProcessingException(f"Save your edits of {layer.name()} first.")
        self._result = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())["path"]
        return True

    def work(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        geocap = find_command()
        output, destination = self.destination(values, context)
        options = [*self.option_arguments(values, context), f"--out={destination.path}"]
        zones = self.parameterAsSource(values, "ZONES", context)
        with workspace((self.command, output)) as folder:
            path, renamed = folder / "zones.gpkg", {}
            if zones is not None:
                write_polygons(path, features_of(zones), zones.fields(), zones.sourceCrs())
                options.append(f"--zones={path}")
                renamed[str(path)] = zones.sourceName()
            self.call(geocap, options, [self._result], feedback, renamed)
        title = "Total cover" if zones is None else f"{zones.sourceName()} cover"
        load_instead(context, output, {title: layer_source(destination.path, "cover")})
        return {"OUTPUT": output}
