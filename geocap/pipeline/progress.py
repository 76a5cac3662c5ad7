"""How a job tells its caller what it is doing."""

import logging
from collections.abc import Callable

# Called with the work done so far and the whole of it, or None while that is unknown.
ProgressCallback = Callable[[int, int | None], object]

_log = logging.getLogger("geocap")


class Reporter:
    """Sends progress to a callback, and messages to the `geocap` logger."""

    def __init__(self, callback: ProgressCallback | None = None) -> None:
        self._callback = callback

    def progress(self, stage: str, done: int, total: int | None) -> None:
        if self._callback:
            self._callback(done, total)

    def note(self, text: str) -> None:
        _log.info(text)

    def warn(self, text: str) -> None:
        _log.warning(text)
