"""What QGIS loads: the provider, and the entries in the Raster menu."""

from __future__ import annotations

from typing import Any

from qgis import processing
from qgis.core import QgsApplication, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QMenu

from . import settings
from .algorithms.base import ICON
from .algorithms.caption import Caption
from .algorithms.cover import Cover
from .algorithms.explain import Explain
from .algorithms.run import Run
from .algorithms.setup import Setup

ALGORITHMS = (Run, Cover, Explain, Caption, Setup)


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "geocap"

    def name(self) -> str:
        return "geocap"

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def svgIconPath(self) -> str:
        return ICON

    def load(self) -> bool:
        settings.register(self.name(), self.icon())
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        settings.unregister()

    def loadAlgorithms(self) -> None:
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())

    def supportsNonFileBasedOutput(self) -> bool:
        return False

    def defaultVectorFileExtension(self, hasGeometry: bool = True) -> str:
        return "gpkg"

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return list(dict.fromkeys(name for each in ALGORITHMS for name in each.extensions))

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif"]


class Plugin:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._provider = Provider()
        self._menu: QMenu | None = None

    def initProcessing(self) -> None:
        registry = QgsApplication.processingRegistry()
        if registry.providerById(self._provider.id()) is None:
            registry.addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()
        self._menu = self._iface.rasterMenu().addMenu(QIcon(ICON), "geocap")
        for algorithm in ALGORITHMS:
            action = self._menu.addAction(f"{algorithm.title}…")
            action.triggered.connect(
                lambda _, name=algorithm.command: processing.execAlgorithmDialog(f"geocap:{name}")
            )

    def unload(self) -> None:
        if self._menu is not None:
            self._iface.rasterMenu().removeAction(self._menu.menuAction())
            self._menu.deleteLater()
        QgsApplication.processingRegistry().removeProvider("geocap")
