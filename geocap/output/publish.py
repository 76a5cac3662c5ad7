"""An output appears whole or not at all: check it, lock it, build it aside, then publish it."""

import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from geocap.errors import OutputError
from geocap.output.geopackage import Layer
from geocap.output.replace_layers import check_replaceable, replace_layers

SAVED_SUFFIX = ".saved"  # files in the work folder that are worth keeping after a failure
_RESUME = "The work so far is saved: the same command goes on where it stopped."


@dataclass(frozen=True)
class Output:
    """An output path that this process alone may write."""

    path: Path
    work_dir: Path
    overwrite: bool
    layers: Sequence[Layer]

    @property
    def scratch(self) -> Path:
        """A folder for files that are of no use once this process has ended."""
        return self.work_dir / "scratch"

    @property
    def staged(self) -> Path:
        """Where to build the file. Some formats store the file's name, so it is the same."""
        return self.scratch / "staged" / self.path.name

    def publish(self) -> None:
        self.check()  # again: hours may have passed
        if _is_geopackage(self.path):
            replace_layers(self.staged, self.path)
            return
        # SQLite would play an earlier file's journal into this one, and GDAL trust its statistics.
        for stale in ("-wal", "-shm", "-journal", ".aux.xml", ".ovr"):
            Path(f"{self.path}{stale}").unlink(missing_ok=True)
        with self.staged.open("r+b") as file:
            os.fsync(file.fileno())
        if self.path.exists():
            shutil.copymode(self.path, self.staged)
        for sidecar in set(self.staged.parent.iterdir()) - {self.staged}:
            sidecar.replace(self.path.with_name(sidecar.name))
        self.staged.replace(self.path)

    def check(self) -> None:
        """Refuse what is at the path now, unless it may be replaced."""
        if not self.path.exists():
            return
        if not self.path.is_file():
            raise OutputError(f"{self.path} is a folder or a device. Give the name of a file.")
        if not self.overwrite:
            raise OutputError(f"{self.path} exists. Add --overwrite, or choose another name.")
        if not os.access(self.path, os.W_OK):
            raise OutputError(f"{self.path} is read-only. Choose another name.")
        if _is_geopackage(self.path):
            check_replaceable(self.path, self.layers)
        else:
            self.path.open("r+b").close()  # fails on Windows while another program holds it


@contextmanager
def claim(
    path: str | os.PathLike[str],
    *,
    overwrite: bool,
    inputs: Iterable[str | os.PathLike[str]] = (),
    layers: Sequence[Layer] = (),
) -> Iterator[Output]:
    """Check and lock an output before any work is done for it.

    `layers` are those that a GeoPackage will get. After a failure the work folder is kept if it
    holds saved work; otherwise nothing is left behind.
    """
    target = Path(os.path.realpath(Path(path).expanduser()))
    output = Output(target, target.parent / f".{target.name}.geocap", overwrite, layers)
    try:
        if not target.parent.is_dir():
            raise OutputError(f"The folder {target.parent} does not exist. Create it first.")
        if target.exists() and any(Path(one).exists() and target.samefile(one) for one in inputs):
            raise OutputError(f"{path} is also an input. Choose another name for the output.")
        with _locked(output):
            output.check()
            output.staged.parent.mkdir(parents=True)
            yield output
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or str(error)
        saved = f" {_RESUME}" if _holds_saved_work(output) else ""
        raise OutputError(
            f"Cannot write {path}: {reason}. Check the disk's free space and the folder's "
            f"permissions.{saved}"
        ) from error
    except KeyboardInterrupt as interruption:
        if _holds_saved_work(output):
            interruption.add_note(_RESUME)
        raise


@contextmanager
def _locked(output: Output) -> Iterator[None]:
    output.work_dir.mkdir(exist_ok=True)
    lock = FileLock(output.work_dir / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise OutputError(
            f"Another geocap is writing {output.path}. Wait for it, or choose another name."
        ) from error
    finished = False
    try:
        shutil.rmtree(output.scratch, ignore_errors=True)
        yield
        finished = True
    finally:
        keep = not finished and _holds_saved_work(output)
        shutil.rmtree(output.scratch if keep else output.work_dir, ignore_errors=True)
        lock.release()
        with suppress(OSError):  # Windows could not remove the folder while the lock was held
            output.work_dir.rmdir()


def _holds_saved_work(output: Output) -> bool:
    with suppress(OSError):
        return any(output.work_dir.glob(f"*{SAVED_SUFFIX}"))
    return False


def _is_geopackage(path: Path) -> bool:
    # QGIS and mkstemp reserve a name with an empty file, which holds nothing to keep.
    return path.suffix.lower() == ".gpkg" and path.exists() and path.stat().st_size > 0
