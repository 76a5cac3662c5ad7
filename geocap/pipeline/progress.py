"""How a job tells its caller what it is doing."""

import logging
from collections.abc import Callable

# Called with the work done so far and the whole of it, or None while that is unknown.
ProgressCallback = Callable[[int, int | None], object]

_log = logging.getLogger("geocap")


class Reporter:
    """Sends the first stage's progress to a callback, and messages to the `geocap` logger."""

    def __init__(self, callback: ProgressCallback | None = None) -> None:
        self._callback = callback
        self._first_stage: str | None = None

    def progress(self, stage: str, done: int, total: int | None) -> None:
        self._first_stage = self._first_stage or stage
        if self._callback and stage == self._first_stage:
            self._callback(done, total)

    def note(self, text: str) -> None:
        _log.info(text)

    def warn(self, text: str) -> None:
        _log.warning(text)
