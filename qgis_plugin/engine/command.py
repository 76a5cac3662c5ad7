"""Find the geocap command, run it, and show its stream of events."""

from __future__ import annotations

import json
import re
import shutil
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

from qgis.core import QgsMessageLog, QgsProcessingException, QgsProcessingFeedback

from .. import settings
from .child import run_child
from .environment import child_environment
from .private import PrivateEnvironment, bundled_wheel

_SET_UP = "Run “Set up geocap” (geocap:setup) from the Processing Toolbox"
_PARTLY_FAILED = 3


def find_command() -> list[str]:
    """The command from the setting, or else from the private environment, or else from PATH."""
    if chosen := settings.read(settings.COMMAND):
        if found := shutil.which(Path(chosen).expanduser().as_posix()):
            return [found]
        raise QgsProcessingException(
            f"The geocap command is set to {chosen}, which is not a program. {_SET_UP}, or "
            "correct it under Options > Processing > Providers > geocap."
        )
    folder = settings.read(settings.ENVIRONMENT)
    if folder and (private := PrivateEnvironment(Path(folder))).is_complete():
        wheel = bundled_wheel()
        if wheel and not private.holds(wheel):
            raise QgsProcessingException(
                f"The geocap engine is from another version of this plugin. {_SET_UP} to update it."
            )
        return private.geocap
    if found := shutil.which("geocap"):
        return [found]
    raise QgsProcessingException(f"The geocap engine is not installed yet. {_SET_UP}, once.")


def run_geocap(
    arguments: Sequence[str], feedback: QgsProcessingFeedback, wording: Mapping[str, str]
) -> str:
    """Give the command's standard output. `wording` puts its messages in the dialog's terms."""
    events = _Events(feedback, wording)
    status = run_child(arguments, child_environment(), feedback, events.output, events.message)
    if status not in (0, _PARTLY_FAILED):
        raise QgsProcessingException(events.failure(status))
    if status == _PARTLY_FAILED:
        feedback.pushWarning("Some of the imagery failed. The result's field “error” says why.")
    return "\n".join(events.printed)


class _Events:
    def __init__(self, feedback: QgsProcessingFeedback, wording: Mapping[str, str]) -> None:
        self.printed: list[str] = []
        self._feedback = feedback
        self._wording = wording
        self._stage = ""
        self._errors: list[str] = []
        self._last_stray: deque[str] = deque(maxlen=1)

    def output(self, line: str) -> None:
        self.printed.append(line)
        self._feedback.pushInfo(line)

    def message(self, line: str) -> None:
        if not line.startswith('{"event"'):
            # Libraries' own chatter, or a crash: too much for the dialog, but kept for a report.
            QgsMessageLog.logMessage(line, "geocap", notifyUser=False)
            self._last_stray.append(line)
            return
        event = json.JSONDecoder().raw_decode(line)[0]
        if event["event"] == "progress":
            self._progress(event["stage"], event["done"], event["total"])
        elif event["event"] == "error":
            self._errors.append(event["text"])
        elif event["event"] == "warning":
            self._feedback.pushWarning(self._reworded(event["text"]))
        else:  # the log is too narrow for a table's columns, and would close them up
            for row in self._reworded(event["text"]).splitlines():
                self._feedback.pushInfo(re.sub(" {2,}", " | ", row))

    def failure(self, status: int) -> str:
        if self._errors:
            return self._reworded("\n".join(self._errors))
        cause = self._reworded("".join(self._last_stray)) or "it may have run out of memory"
        return (
            f"geocap stopped with status {status}: {cause}\nIf running it again does not help, "
            f"{_SET_UP[0].lower()}{_SET_UP[1:]} to check the engine."
        )

    def _progress(self, stage: str, done: int, total: int | None) -> None:
        if stage != self._stage:
            self._stage = stage
            self._feedback.setProgressText(stage)
        if total:
            self._feedback.setProgress(100 * done / total)

    def _reworded(self, text: str) -> str:
        for theirs, ours in self._wording.items():
            text = re.sub(rf"{re.escape(theirs)}(?![\w-])", ours.replace("\\", r"\\"), text)
        return text
