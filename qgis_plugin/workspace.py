"""A folder for one job's own files, the same each time, so that a cancelled job resumes."""

from __future__ import annotations

import hashlib
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qgis.core import QgsProcessingException
from qgis.PyQt.QtCore import QLockFile, QStandardPaths

_KEPT_S = 14 * 24 * 3600


def digest(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]


@contextmanager
def workspace(job: object) -> Iterator[Path]:
    """The folder for the job so described. It goes when the job succeeds, or two weeks later."""
    cache = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericCacheLocation)
    folder = Path(cache, "geocap", "qgis-jobs", digest(job))
    folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    lock = QLockFile(f"{folder}.lock")
    lock.setStaleLockTime(0)
    if not lock.tryLock(0):
        raise QgsProcessingException("The same job is running already. Wait for it, or cancel it.")
    try:
        folder.mkdir(exist_ok=True)
        folder.touch()
        for other in folder.parent.iterdir():
            if other.is_dir() and time.time() - other.stat().st_mtime > _KEPT_S:
                shutil.rmtree(other, ignore_errors=True)
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        lock.unlock()
