"""The command's options as Processing parameters. One left empty keeps the command's default."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
)

from ..layers.imagery import crs_text

_Number = QgsProcessingParameterNumber.Type
_Behaviour = QgsProcessingParameterFile.Behavior


def flag_of(name: str) -> str:
    return "--" + name.lower().replace("_", "-")


def described(
    parameter: QgsProcessingParameterDefinition, help: str, *, advanced: bool = False
) -> QgsProcessingParameterDefinition:
    parameter.setHelp(help)
    if advanced:
        parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
    return parameter


@dataclass(frozen=True)
class Option:
    name: str
    kind: Literal["text", "count", "number", "switch", "choice", "file", "folder", "crs"]
    label: str
    help: str
    advanced: bool = True
    choices: tuple[str, ...] = ()  # the first is the default
    default: bool | float | None = None

    def parameter(self) -> QgsProcessingParameterDefinition:
        name, label, kind = self.name, self.label, self.kind
        if kind == "text":
            made = QgsProcessingParameterString(name, label, optional=True)
        elif kind == "count":
            made = QgsProcessingParameterNumber(name, label, _Number.Integer, None, True, 0)
        elif kind == "number":
            made = QgsProcessingParameterNumber(name, label, _Number.Double, self.default, True, 0)
            made.setMetadata({"widget_wrapper": {"decimals": 2}})
        elif kind == "switch":
            made = QgsProcessingParameterBoolean(name, label, bool(self.default))
        elif kind == "choice":
            made = _Choice(name, label, list(self.choices), defaultValue=0)
        elif kind == "crs":
            made = QgsProcessingParameterCrs(name, label, optional=True)
        else:
            behaviour = _Behaviour.File if kind == "file" else _Behaviour.Folder
            made = QgsProcessingParameterFile(name, label, behaviour, optional=True)
            made.setFileFilter("All files (*)")  # QGIS's own *.* refuses a name such as python3
        return described(made, self.help, advanced=self.advanced)

    def value(
        self, owner: QgsProcessingAlgorithm, values: dict[str, Any], context: QgsProcessingContext
    ) -> str:
        """As the command line writes it, or empty."""
        asked = values, self.name, context
        text = str(owner.parameterAsString(*asked)).strip()
        if self.kind == "crs":
            crs = owner.parameterAsCrs(*asked)
            return crs_text(crs) if crs.isValid() else text
        if self.kind == "switch":
            return "yes" if owner.parameterAsBoolean(*asked) else ""
        if self.kind == "choice" and text not in self.choices:
            return self.choices[int(owner.parameterAsEnum(*asked))]
        if self.kind == "count" and text:
            return str(owner.parameterAsInt(*asked))
        return text

    def arguments(
        self, owner: QgsProcessingAlgorithm, values: dict[str, Any], context: QgsProcessingContext
    ) -> list[str]:
        value, flag = self.value(owner, values, context), flag_of(self.name)
        if not value:
            return []
        return [flag if self.kind == "switch" else f"{flag}={value}"]


class _Choice(QgsProcessingParameterEnum):
    """Scripts may give the word, as on the command line, or its position, as is usual in QGIS."""

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return value in self.options() or bool(super().checkValueIsAcceptable(value, context))


class VectorOutput(QgsProcessingParameterVectorDestination):
    """The file dialog offers only what the command writes."""

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return list(getattr(self.algorithm(), "extensions", ["gpkg"]))


BIDX = Option(
    "BIDX",
    "text",
    "Red, green, blue bands (3,2,1)",
    "Counted from 1. If empty, the bands chosen in the layer's symbology, or the file's own.",
)
CRS = Option("CRS", "crs", "CRS of imagery that has none", "Or set it in the layer's properties.")
TILE_SIZE = Option(
    "TILE_SIZE",
    "text",
    "Tile size (80m or 256px)",
    "If empty, it follows from the imagery's resolution and what the model was trained on.",
)
READING = (BIDX, CRS, TILE_SIZE)
MODEL = (
    Option("MODEL", "file", "Model", "One from `geocap train`. If empty, the one in the engine."),
    Option("BEAM", "count", "Beam width", "How many captions are weighed for each tile."),
    Option(
        "DEVICE",
        "choice",
        "Device",
        "auto takes a graphics card if there is one.",
        choices=("auto", "cpu", "cuda", "mps"),
    ),
)
WORKERS = (
    Option("JOBS", "count", "Processor cores", "If empty, all of them."),
    Option("SCHEDULER", "text", "Dask scheduler", "A cluster's address, such as 127.0.0.1:8786."),
)
OVERWRITE = Option(
    "OVERWRITE",
    "switch",
    "Replace an earlier result",
    "In a GeoPackage only geocap's layers are replaced, and your own are kept.",
    default=True,
)
RESOLUTION = Option(
    "RESOLUTION",
    "number",
    "Export resolution (m) of XYZ, WMS, ECW",
    "What only QGIS can read is exported first. A tile service gives its nearest zoom level.",
    default=0.4,
)
