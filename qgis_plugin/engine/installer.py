"""Build the private environment with venv and pip."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from .child import run_child
from .environment import child_environment
from .interpreters import choose_python
from .private import PrivateEnvironment, bundled_wheel


@dataclass(frozen=True)
class Sources:
    """Where the parts come from. Each is empty for the usual place."""

    python: str
    wheels: str
    torch_index: str


def install(private: PrivateEnvironment, sources: Sources, feedback: QgsProcessingFeedback) -> None:
    """Install the bundled geocap and all that it needs. What is there already is kept."""
    wheel = bundled_wheel()
    if wheel is None:
        raise QgsProcessingException(
            "This copy of the plugin holds no engine. Install the ZIP that `geocap qgis-plugin` "
            "writes."
        )
    steps = _Steps(private, feedback)
    steps.begin("Making the Python environment", 0)
    steps.make_environment(sources.python)
    private.mark_incomplete()
    if sources.torch_index and not sources.wheels:
        steps.begin("Installing PyTorch for the processor", 5)
        if not steps.install_torch(sources.torch_index, _torch_requirement(wheel)):
            feedback.pushWarning(
                "PyTorch's build for the processor could not be had, so the ordinary build is "
                "installed. It works the same, but takes about 4 GB more."
            )
    steps.begin("Installing geocap and its libraries. This takes some minutes", 25)
    offline = ("--no-index", f"--find-links={sources.wheels}") if sources.wheels else ()
    # pip would keep an installed geocap that has the same version number.
    failure = steps.pip_install("--force-reinstall", "--no-deps", "--no-index", str(wheel))
    if failure := failure or steps.pip_install(*offline, str(wheel)):
        remedy = (
            f"Check that {sources.wheels} holds wheels of every library, for this system and Python"
            if sources.wheels
            else "Check the free disk space and Options > Network, or give a folder of wheels"
        )
        raise QgsProcessingException(f"The libraries could not be installed. {remedy}.\n{failure}")
    private.mark_complete(wheel)


def _torch_requirement(wheel: Path) -> str:
    """Any other version would be replaced in the next step, by the ordinary build."""
    with ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        metadata = archive.read(name).decode()
    return str(re.findall(r"^Requires-Dist: (torch\b\S*)", metadata, re.MULTILINE)[0])


class _Steps:
    def __init__(self, private: PrivateEnvironment, feedback: QgsProcessingFeedback) -> None:
        self._private = private
        self._feedback = feedback
        self._environment = child_environment()

    def begin(self, step: str, percent: int) -> None:
        self._feedback.setProgressText(step)
        self._feedback.setProgress(percent)

    def make_environment(self, chosen_python: str) -> None:
        python, folder = self._private.python, self._private.folder
        if not chosen_python and python.exists() and not self._run(python, "-m", "pip", "-V"):
            return
        base = choose_python(chosen_python, self._environment, self._feedback)
        self._feedback.pushInfo(f"Building {folder} on {base}")
        if failure := self._run(Path(base), "-m", "venv", "--clear", str(folder)):
            raise QgsProcessingException(
                f"No environment could be made in {folder}. Choose another folder.\n{failure}"
            )

    def install_torch(self, index: str, torch: str) -> bool:
        python, source = self._private.python, f"--index-url={index}"
        if self.pip_install(source, "--retries=1", "--timeout=30", torch, "torchvision"):
            return False
        # Where pip has a second index, it can take one of the pair from each, and they then clash.
        if self._run(python, "-c", "import sys; sys.tracebacklimit = 0; import torchvision"):
            self._run(python, "-m", "pip", "uninstall", "--yes", "torch", "torchvision")
            return False
        return True

    def pip_install(self, *arguments: str) -> str:
        # Nothing is compiled, and a machine's rule to install for the user cannot hold here.
        always = ("--only-binary=:all:", "--no-user", "--no-input", "--disable-pip-version-check")
        return self._run(self._private.python, "-m", "pip", "install", *always, *arguments)

    def _run(self, python: Path, *arguments: str) -> str:
        """The last complaint if it failed, and nothing if it worked."""
        complaints = [f"{python} failed."]

        def complain(line: str) -> None:
            complaints.append(line)
            self._feedback.pushConsoleInfo(line)

        command = [str(python), "-I", "-u", "-X", "utf8", *arguments]
        show = self._feedback.pushConsoleInfo
        failed = run_child(command, self._environment, self._feedback, show, complain)
        return complaints[-1] if failed else ""
