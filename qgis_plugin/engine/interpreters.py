"""Choose the Python that the private environment is built on."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from .child import run_child

# Newer ones are tried last, because the libraries' wheels come late for them.
_USUAL = ("3.14", "3.13", "3.12", "3.11")
_PROBE = """
import json, sys
if sys.version_info < (3, 11):
    sys.exit("it is Python %d.%d" % sys.version_info[:2])
import ctypes, ensurepip, sqlite3, ssl, venv
print(json.dumps([sys.executable, "%d.%d" % sys.version_info[:2]]))
"""
_REMEDY = (
    "Install Python 3.12 from python.org (on Debian or Ubuntu, the package python3-venv) and run "
    "this again. If it is not found then, choose it under “Python to build on”."
)


def choose_python(
    chosen: str, environment: Mapping[str, str], feedback: QgsProcessingFeedback
) -> str:
    """The user's choice, or else QGIS's own Python, or else one that is installed."""
    usable: list[str] = []
    refusals: list[str] = []
    for candidate in [[chosen]] if chosen else _candidates():
        printed: list[str] = []
        complaints = ["it is not Python"]
        probe = [*candidate, "-I", "-c", _PROBE]
        if (
            run_child(probe, environment, feedback, printed.append, complaints.append)
            or not printed
        ):
            refusals.append(f"{' '.join(candidate)}: {complaints[-1]}")
            continue
        executable, version = json.loads(printed[-1])
        if version in _USUAL:
            return str(executable)
        usable.append(executable)
    if usable:
        feedback.pushWarning(
            f"The libraries may have no builds yet for a Python as new as {usable[0]}. If they "
            f"cannot be installed, install Python {_USUAL[0]} and choose it under "
            "“Python to build on”."
        )
        return usable[0]
    cause = "geocap needs Python 3.11 or newer, with its venv module."
    raise QgsProcessingException("\n".join([f"{cause} {_REMEDY}", *refusals]))


def _candidates() -> list[list[str]]:
    # Inside QGIS, sys.executable is QGIS itself on Windows and macOS.
    prefix, beside = Path(sys.base_prefix), Path(sys.executable).parent
    names = [prefix / "python.exe", prefix / "bin/python3", beside / "bin/python3"]
    for version in (*_USUAL, "3"):
        names.append(Path(f"python{version}"))
        # Programs started from the Dock have neither of these on their PATH.
        names.append(Path(f"/opt/homebrew/bin/python{version}"))
        names.append(Path(f"/usr/local/bin/python{version}"))
    found = [[path] for path in dict.fromkeys(shutil.which(str(name)) for name in names) if path]
    # QGIS resets PATH on Windows, where python.org's launcher may be in the user's own folder.
    for name in ("py", Path.home() / "AppData/Local/Programs/Python/Launcher/py.exe"):
        if launcher := shutil.which(str(name)):
            found += [[launcher, f"-{version}"] for version in (*_USUAL, "3")]
    return found
