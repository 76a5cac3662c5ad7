"""The window that shows an explanation."""

from __future__ import annotations

from qgis.PyQt.QtCore import Qt, QUrl
from qgis.PyQt.QtGui import QDesktopServices, QPixmap
from qgis.PyQt.QtWidgets import QDialog, QLabel, QScrollArea, QVBoxLayout, QWidget

_FRAME_PX = 60


def show_explanation(path: str, parent: QWidget) -> None:
    """A picture opens in a window of QGIS, and a page in the browser."""
    if not path.lower().endswith(".png"):
        QDesktopServices.openUrl(QUrl.fromLocalFile(path))
        return
    room = parent.screen().availableSize() * 0.85
    picture = QPixmap(path)
    if picture.width() > room.width():
        picture = picture.scaledToWidth(room.width(), Qt.TransformationMode.SmoothTransformation)
    canvas = QLabel()
    canvas.setPixmap(picture)
    scroll = QScrollArea()
    scroll.setWidget(canvas)

    window = QDialog(parent)
    window.setWindowTitle("geocap: where each word looked")
    window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    QVBoxLayout(window).addWidget(scroll)
    window.resize(picture.width() + _FRAME_PX, min(picture.height() + _FRAME_PX, room.height()))
    window.show()
