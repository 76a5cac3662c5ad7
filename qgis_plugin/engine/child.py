"""Run a child process without freezing QGIS, and stop all of it on Cancel."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO

from qgis.core import QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QCoreApplication, QThread

Listener = Callable[[str], None]

_POLL_S = 0.05


class Cancelled(Exception):
    """The user pressed Cancel."""


def on_main_thread() -> bool:
    return bool(QThread.currentThread() == QCoreApplication.instance().thread())


def check_cancel(feedback: QgsProcessingFeedback) -> None:
    # Batch mode and qgis_process run on the main thread, where Cancel arrives only as an event.
    if on_main_thread():
        QCoreApplication.processEvents()
    if feedback.isCanceled():
        raise Cancelled


def run_child(
    arguments: Sequence[str],
    environment: Mapping[str, str],
    feedback: QgsProcessingFeedback,
    on_output: Listener,
    on_message: Listener,
) -> int:
    """Hand each line of standard output and of standard error on, and give the exit status."""
    child = _start(arguments, environment)
    lines: SimpleQueue[tuple[Listener, str]] = SimpleQueue()

    def pump(stream: IO[str], listener: Listener) -> None:
        with stream:
            for line in stream:
                if line.strip():
                    lines.put((listener, line.rstrip()))

    pumps = [
        Thread(target=pump, args=pair, daemon=True)
        for pair in ((child.stdout, on_output), (child.stderr, on_message))
    ]
    for thread in pumps:
        thread.start()
    try:
        while child.poll() is None or any(each.is_alive() for each in pumps) or not lines.empty():
            check_cancel(feedback)
            with suppress(Empty):
                listener, line = lines.get(timeout=_POLL_S)
                listener(line)
    except BaseException:
        _kill_tree(child)
        raise
    return child.returncode


def _start(arguments: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            arguments,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise QgsProcessingException(
            f"{arguments[0]} could not be started: {error.strerror}."
        ) from None


def _kill_tree(child: subprocess.Popen[str]) -> None:
    if sys.platform == "win32":
        taskkill = os.environ["SYSTEMROOT"] + r"\System32\taskkill.exe"
        subprocess.run(
            [taskkill, "/T", "/F", "/PID", str(child.pid)],
            capture_output=True,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )
    else:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()
