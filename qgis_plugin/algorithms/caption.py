"""geocap:caption, a table of captions for images, folders and archives."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingContext, QgsProcessingException, QgsProcessingFeedback

from ..engine.command import find_command
from ..layers.results import layer_source, load_instead
from ..workspace import workspace
from . import options as shared
from .base import Algorithm, Values
from .options import Option, VectorOutput

_INPUTS = (
    Option("INPUT", "file", "Image or archive", "An image, .zip, .tar or .mbtiles.", False),
    Option("FOLDER", "folder", "Folder of images", "Its subfolders are read too.", False),
)


class Caption(Algorithm):
    command = "caption"
    title = "Caption tiles"
    summary = "A row for each image in a folder or archive, with its caption and what it holds."
    help = (
        "Choose an image, an archive (.zip, .tar, .mbtiles) or a folder of tiles.\n"
        "Each image gets a row with its caption and the share of it that each noun covers, so the "
        "table can be filtered by what the tiles hold. Georeferenced tiles get their footprints.\n"
        "For a large scene, use <b>Map and caption imagery</b>."
    )
    extensions = ("gpkg", "csv")
    options = (
        Option("TOP", "count", "Captions for each image", "If empty, one."),
        Option("ZOOM", "count", "Zoom level of a pyramid", "If empty, the one that suits."),
        *shared.READING,
        *shared.MODEL,
        *shared.WORKERS,
        shared.OVERWRITE,
    )

    def initAlgorithm(self, config: Any = None) -> None:
        for each in _INPUTS:
            self.addParameter(each.parameter())
        self.add_options()
        self.addParameter(VectorOutput("OUTPUT", "Captions"))

    def work(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        geocap = find_command()
        inputs = [path for each in _INPUTS if (path := each.value(self, values, context))]
        if not inputs:
            raise QgsProcessingException("Choose an image, an archive or a folder.")
        output, destination = self.destination(values, context)
        with workspace((self.command, inputs, destination.identity)) as folder:
            written = destination.written_in(folder)
            options = [*self.option_arguments(values, context), f"--out={written}"]
            self.call(geocap, options, inputs, feedback, {str(written): output})
            destination.deliver(folder)
        title = f"{Path(inputs[0]).stem} captions"
        load_instead(context, output, {title: layer_source(destination.path, "captions")})
        return {"OUTPUT": output}
