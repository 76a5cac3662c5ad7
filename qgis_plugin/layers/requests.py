"""Notice the requests that a web layer loses, which QGIS would only draw as transparent."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from qgis.core import QgsNetworkAccessManager, QgsNetworkReplyContent
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtNetwork import QNetworkReply, QNetworkRequest

_Error = QNetworkReply.NetworkError
# How tile servers say that they have nothing at a place.
_NO_IMAGERY = (400, 403, 404, 410)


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


@contextmanager
def watched_requests() -> Iterator[Requests]:
    requests = Requests()
    finished = QgsNetworkAccessManager.instance().finished[QgsNetworkReplyContent]
    finished.connect(requests.note, Qt.ConnectionType.DirectConnection)
    try:
        yield requests
    finally:
        finished.disconnect(requests.note)
