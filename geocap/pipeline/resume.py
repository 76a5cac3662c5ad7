"""Finished work, kept on disk so that a broken job goes on where it stopped."""

import dataclasses
import hashlib
import json
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from geocap import __version__
from geocap.output.publish import SAVED_SUFFIX


def fingerprint(*parts: object) -> str:
    """A digest of everything that the saved work depends on."""
    text = json.dumps([__version__, *parts], default=_plain, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: Any) -> object:
    return vars(value) if dataclasses.is_dataclass(value) else str(value)


class SavedWork:
    """Bytes by key, for one fingerprint. What was saved under any other is dropped."""

    def __init__(self, work_dir: Path, fingerprint: str) -> None:
        self._path = work_dir / f"{fingerprint[:32]}{SAVED_SUFFIX}"
        for other in work_dir.glob(f"*{SAVED_SUFFIX}*"):
            if not other.name.startswith(self._path.name):
                other.unlink()
        is_new = not self._path.exists()
        try:
            self._open()
        except sqlite3.OperationalError:  # the disk's fault, not the file's
            if is_new:
                self._delete()
            raise
        except sqlite3.DatabaseError:
            self._delete()
            self._open()
        self.resumed = self._holds_work()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        empty = not self._holds_work()
        self._database.close()
        if empty:
            self._delete()

    def __contains__(self, key: str) -> bool:
        found = self._database.execute("SELECT 1 FROM work WHERE key = ?", (key,))
        return found.fetchone() is not None

    def get(self, key: str) -> bytes | None:
        found = self._database.execute("SELECT value FROM work WHERE key = ?", (key,)).fetchone()
        return bytes(found[0]) if found else None

    def put(self, items: Mapping[str, bytes]) -> None:
        """Save all of the items or none."""
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO work VALUES (?, ?)", items.items())

    def _open(self) -> None:
        self._database = sqlite3.connect(self._path)
        try:
            # With an exclusive lock the write-ahead log needs no shared memory, so it also works
            # on network drives. It survives a power cut without a flush at each commit.
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS work (key TEXT PRIMARY KEY, value BLOB NOT NULL)"
            )
            if self._database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("the saved work is damaged")
        except sqlite3.Error:
            self._database.close()
            raise

    def _holds_work(self) -> bool:
        return self._database.execute("SELECT 1 FROM work LIMIT 1").fetchone() is not None

    def _delete(self) -> None:
        for path in self._path.parent.glob(f"{self._path.name}*"):
            path.unlink()
