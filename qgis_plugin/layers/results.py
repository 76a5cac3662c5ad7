"""Where a command writes, and how its layers reach the project."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from qgis.core import QgsProcessingContext, QgsProcessingUtils, QgsVectorLayer


@dataclass(frozen=True)
class Destination:
    """A temporary output has a new name at each run, so it is made in the job's folder first."""

    path: Path

    @property
    def is_temporary(self) -> bool:
        return Path(QgsProcessingUtils.tempFolder()) in self.path.parents

    @property
    def identity(self) -> str:
        return self.path.suffix if self.is_temporary else str(self.path)

    def written_in(self, folder: Path) -> Path:
        return folder / f"result{self.path.suffix}" if self.is_temporary else self.path

    def deliver(self, folder: Path) -> None:
        if self.is_temporary:
            shutil.move(self.written_in(folder), self.path)


def layer_source(path: Path, layer: str) -> str:
    if path.suffix.lower() == ".gpkg":
        return f"{path}|layername={layer}"
    return str(path.with_suffix(f".tiles{path.suffix}") if layer == "tiles" else path)


def load_instead(context: QgsProcessingContext, output: str, sources: Mapping[str, str]) -> None:
    """If the user asked to open `output`, open these instead, the last on top. Keys are titles."""
    waiting = context.layersToLoadOnCompletion()
    asked = waiting.pop(output, None)
    if asked is None:
        return
    waiting.pop("", None)  # batch mode asks for the optional outputs that were left empty
    context.setLayersToLoadOnCompletion(waiting)
    for position, (title, source) in enumerate(sources.items()):
        # Processing opens layers without their stored styles, and in the order of their ids,
        # which begin with the name given here.
        layer = QgsVectorLayer(source, f"geocap{position}", "ogr")
        details = QgsProcessingContext.LayerDetails(title, asked.project, asked.outputName)
        details.forceName = True
        details.layerSortKey = position
        context.temporaryLayerStore().addMapLayer(layer)
        context.addLayerToLoadOnCompletion(layer.id(), details)
