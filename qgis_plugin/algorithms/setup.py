"""geocap:setup, which installs the engine outside QGIS's own Python."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputFolder,
)
from qgis.PyQt.QtCore import QStandardPaths

from .. import settings
from ..engine.child import run_child
from ..engine.environment import child_environment
from ..engine.installer import Sources, install
from ..engine.private import PrivateEnvironment
from .base import Algorithm, Values
from .options import Option

_TORCH_FOR_PROCESSORS = "https://download.pytorch.org/whl/cpu"
# On Windows and macOS the ordinary build has no CUDA in it.
_CUDA_WOULD_BE_WASTED = sys.platform == "linux" and shutil.which("nvidia-smi") is None


class Setup(Algorithm):
    command = "setup"
    title = "Set up geocap"
    summary = "Install the engine, once, in a folder of its own, and check it."
    help = (
        "Press Run. This downloads the engine's libraries and the model's backbone, and takes some "
        "minutes. It needs no administrator's rights, and does not touch the Python of QGIS. It "
        "ends with a check of the engine.\n"
        "It uses the proxy and the certificates of QGIS and of the system. With no network, give "
        "a folder of wheels and one of the backbone under Advanced.\n"
        "It builds on the Python of QGIS if that is 3.11 or newer, and otherwise on one that you "
        "install from python.org.\n"
        "Run it again after updating the plugin, or to check the engine."
    )
    options = (
        Option(
            "FOLDER",
            "folder",
            "Folder to install in",
            "A folder named geocap-engine is made in it. Delete that to uninstall.",
            advanced=False,
        ),
        Option("PYTHON", "file", "Python to build on", "3.11 or newer. If empty, one is found."),
        Option("WHEELS", "folder", "Folder of wheels", "Install from here, with no network."),
        Option("BACKBONE", "folder", "Folder of the backbone", "Its weights, in place of the hub."),
        Option(
            "SMALL_TORCH",
            "switch",
            "Small PyTorch, without CUDA",
            "For Linux with no NVIDIA card, where it saves about 4 GB.",
            default=_CUDA_WOULD_BE_WASTED,
        ),
        Option("TORCH_INDEX", "text", "Mirror of PyTorch's index", "If empty, PyTorch's own."),
    )

    def initAlgorithm(self, config: Any = None) -> None:
        self.add_options()
        self.addOutput(QgsProcessingOutputFolder("ENGINE", "Folder of the engine"))

    def work(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        given = {option.name: option.value(self, values, context) for option in self.options}
        for name in ("WHEELS", "BACKBONE"):
            if given[name] and not Path(given[name]).is_dir():
                raise QgsProcessingException(f"There is no folder {given[name]}. Choose another.")
        folder = Path(given["FOLDER"] or settings.read(settings.ENVIRONMENT) or _usual_folder())
        private = PrivateEnvironment(folder.expanduser().absolute())
        index = given["TORCH_INDEX"] or (_TORCH_FOR_PROCESSORS if given["SMALL_TORCH"] else "")
        install(private, Sources(given["PYTHON"], given["WHEELS"], index), feedback)

        settings.write(settings.ENVIRONMENT, str(private.chosen_folder))
        if given["BACKBONE"]:
            settings.write(settings.BACKBONE, str(Path(given["BACKBONE"]).absolute()))
        if command := settings.read(settings.COMMAND):
            settings.write(settings.COMMAND, "")
            feedback.pushWarning(f"The plugin now uses this engine, in place of {command}.")
        _check(private, feedback)
        return {"ENGINE": str(private.folder)}


def _usual_folder() -> Path:
    # Not QGIS's profile, which on Windows roams, and whose path is too long for PyTorch's files.
    data = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(data, "geocap")


def _check(private: PrivateEnvironment, feedback: QgsProcessingFeedback) -> None:
    feedback.setProgressText("Checking the engine, and fetching the model's backbone")
    feedback.setProgress(85)
    doctor = [*private.geocap, "doctor"]
    if run_child(
        doctor, child_environment(), feedback, feedback.pushInfo, feedback.pushConsoleInfo
    ):
        raise QgsProcessingException(
            "The engine's check found a problem: see the lines above. If it is the backbone, "
            "choose one under “Folder of the backbone”; if it is a library, delete "
            f"{private.folder} and run this again."
        )
    feedback.pushInfo("geocap is ready. Now run “Map and caption imagery”.")
