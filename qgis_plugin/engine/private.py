"""The private Python environment that `geocap:setup` builds."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path


def bundled_wheel() -> Path | None:
    """The copy of geocap that `geocap qgis-plugin` put in the ZIP."""
    return max(Path(__file__).parent.glob("geocap-*.whl"), default=None)


@dataclass(frozen=True)
class PrivateEnvironment:
    chosen_folder: Path

    @property
    def folder(self) -> Path:
        # A folder of its own, so that set-up cannot touch anything else in the one chosen.
        return self.chosen_folder / "geocap-engine"

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    @property
    def geocap(self) -> list[str]:
        return [str(self.python), "-I", "-u", "-X", "utf8", "-m", "geocap"]

    @property
    def _receipt(self) -> Path:
        return self.folder / "installed-wheel.sha256"

    def is_complete(self) -> bool:
        return self._receipt.is_file() and self.python.exists()

    def holds(self, wheel: Path) -> bool:
        return self._receipt.read_text() == _digest(wheel)

    def mark_incomplete(self) -> None:
        self._receipt.unlink(missing_ok=True)

    def mark_complete(self, wheel: Path) -> None:
        self._receipt.write_text(_digest(wheel))


def _digest(wheel: Path) -> str:
    return hashlib.sha256(wheel.read_bytes()).hexdigest()
