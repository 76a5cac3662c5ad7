"""What a test's function has at hand inside QGIS's own Python."""

import json
import os
import sys
import traceback
from pathlib import Path

from qgis import core
from qgis.PyQt.QtCore import QCoreApplication, QEventLoop, QSettings

PROFILE = Path(os.environ["QGIS_CUSTOM_CONFIG_PATH"], "profiles", "default")


class Log(core.QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.lines = []

    def pushInfo(self, text):
        self.lines.append(text)

    pushConsoleInfo = pushWarning = pushInfo


def add(layer):
    assert layer.isValid(), layer.source()
    return core.QgsProject.instance().addMapLayer(layer)


def run(algorithm, feedback=None, **values):
    import processing

    return processing.run(f"geocap:{algorithm}", values, feedback=feedback)


def run_and_load(algorithm, **values):
    """The layers that the toolbox would add to the project, by name."""
    import processing

    before = set(core.QgsProject.instance().mapLayers())
    processing.runAndLoadResults(f"geocap:{algorithm}", values, feedback=Log())
    layers = core.QgsProject.instance().mapLayers()
    return {layer.name(): layer for key, layer in layers.items() if key not in before}


def run_as_task(algorithm, **values):
    """On another thread, as from the toolbox. Gives whether it worked."""
    context, log, loop = core.QgsProcessingContext(), Log(), QEventLoop()
    context.setProject(core.QgsProject.instance())
    found = core.QgsApplication.processingRegistry().algorithmById(f"geocap:{algorithm}")
    task = core.QgsProcessingAlgRunnerTask(found, values, context, log)
    task.executed.connect(lambda worked, _: loop.exit(int(worked)))
    core.QgsApplication.taskManager().addTask(task)
    return bool(loop.exec())


def failure(algorithm, feedback=None, **values):
    try:
        run(algorithm, feedback, **values)
    except core.QgsProcessingException as error:
        return str(error)
    raise AssertionError(f"{algorithm} did not fail")


def main(function):
    QCoreApplication.setOrganizationName("QGIS")
    QCoreApplication.setApplicationName("QGIS3")
    QSettings.setDefaultFormat(QSettings.Format.IniFormat)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(PROFILE))
    application = core.QgsApplication([], True, str(PROFILE))
    application.initQgis()
    sys.path.append(str(PROFILE / "python" / "plugins"))
    import geocap_qgis
    from processing.core.Processing import Processing

    Processing.initialize()
    plugin = geocap_qgis.classFactory(None)
    plugin.initProcessing()
    try:
        returned = function(sys.modules[__name__], *json.loads(sys.argv[1]))
        Path("returned.json").write_text(json.dumps(returned))
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # QGIS can crash when Python frees its objects in no particular order
