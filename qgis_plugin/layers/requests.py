"""Notice the requests that a web layer loses, which QGIS would only draw as transparent."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event

from qgis.core import QgsNetworkAccessManager, QgsNetworkReplyContent
from qgis.PyQt.QtCore import QCoreApplication, QObject, Qt, pyqtSignal, pyqtSlot
from qgis.PyQt.QtNetwork import QNetworkReply, QNetworkRequest

_Error = QNetworkReply.NetworkError
# How tile servers say that they have nothing at a place.
_NO_IMAGERY = (400, 403, 404, 410)
_PATIENCE_S = 5


@dataclass
class Requests:
    """The last answer for each address, since QGIS tries again by itself."""

    refused: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)

    def note(self, reply: QgsNetworkReplyContent) -> None:
        url = reply.request().url()
        status = reply.attribute(QNetworkRequest.Attribute.HttpStatusCodeAttribute)
        self.refused.discard(url.toString())
        self.failed.pop(url.toString(), None)
        if status in _NO_IMAGERY or reply.error() == _Error.ContentNotFoundError:
            self.refused.add(url.toString())
        elif reply.error() != _Error.NoError:
            # Not Qt's own message, which would put the address's key in the log.
            answer = f"answered with status {status}" if status else "did not answer"
            self.failed[url.toString()] = f"{url.host()} {answer}."


class _MainThread(QObject):
    """Newer QGIS fetches tiles on a thread of its own, and reports them only to the main one."""

    _asked = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.manager = QgsNetworkAccessManager.instance()
        self._answered = Event()
        self.moveToThread(QCoreApplication.instance().thread())
        self._asked.connect(self._answer)

    def catch_up(self) -> None:
        """Wait for the reports that are on their way, but never for a thread that is stuck."""
        self._answered.clear()
        self._asked.emit()
        self._answered.wait(_PATIENCE_S)

    @pyqtSlot()  # type: ignore[untyped-decorator]
    def _answer(self) -> None:
        self.manager = QgsNetworkAccessManager.instance()
        self._answered.set()


@contextmanager
def watched_requests() -> Iterator[Requests]:
    """All of QGIS's requests meanwhile, which may include the map canvas's."""
    requests, main = Requests(), _MainThread()
    main.catch_up()
    finished = main.manager.finished[QgsNetworkReplyContent]
    finished.connect(requests.note, Qt.ConnectionType.DirectConnection)
    try:
        yield requests
        main.catch_up()
    finally:
        finished.disconnect(requests.note)
        main.deleteLater()
