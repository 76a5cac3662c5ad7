"""The plugin's settings, shown under Options > Processing > Providers > geocap."""

from __future__ import annotations

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsSettings
from qgis.PyQt.QtGui import QIcon

COMMAND = "GEOCAP_COMMAND"
ENVIRONMENT = "GEOCAP_ENVIRONMENT"
BACKBONE = "GEOCAP_BACKBONE"

_LABELS = {
    COMMAND: "The geocap command (empty: the one from Set up geocap, or on the PATH)",
    ENVIRONMENT: "Folder that Set up geocap installed in",
    BACKBONE: "Folder of the backbone's weights (empty: download them)",
}


def register(group: str, icon: QIcon) -> None:
    ProcessingConfig.settingIcons[group] = icon
    for name, label in _LABELS.items():
        kind = Setting.FILE if name == COMMAND else Setting.FOLDER
        # QGIS's own check would block its whole Options dialog once a folder had been deleted.
        setting = Setting(group, name, label, "", valuetype=kind, validator=lambda _: True)
        ProcessingConfig.addSetting(setting)
        setting.read()


def unregister() -> None:
    for name in _LABELS:
        ProcessingConfig.removeSetting(name)


def read(name: str) -> str:
    # Windows's "Copy as path" adds the quotes.
    return str(ProcessingConfig.getSetting(name) or "").strip().strip('"')


def write(name: str, value: str) -> None:
    ProcessingConfig.setSettingValue(name, value)
    QgsSettings().sync()
