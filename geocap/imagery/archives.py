"""Archives: lists of named images, read without unpacking. Files on disk are the plainest."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Protocol

from geocap.imagery.sidecars import MAX_SIDECAR_BYTES, find_sidecar
from geocap.imagery.sources import IMAGE_SUFFIXES, is_hidden

MAX_IMAGE_BYTES = 128 << 20

DAMAGE = (
    OSError, EOFError, ValueError, RuntimeError,
    zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError,
)  # fmt: skip
_SIDECAR_ENDINGS = ("w", ".wld", ".prj", ".xml", ".msk", "metadata.json")
TOO_BIG = (
    f"is over the limit of {MAX_IMAGE_BYTES >> 20} MiB for a tile. "
    "If it is a scene, map it with `geocap run`."
)


class Archive(Protocol):
    prefix: str  # what comes before a name, in `source`
    names: list[str]  # of the images, with forward slashes, in the order that they are read
    damage: str | None  # why the list may be incomplete

    def read(self, names: Sequence[str]) -> Iterator[bytes | str]:
        """Each image's bytes, or the end of a sentence on why not. Names keep their order."""

    def sidecar(self, name: str) -> bytes | None: ...


def is_image(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES


def is_wanted(name: str) -> bool:
    return is_image(name) and not is_hidden(PurePosixPath(name))


def is_sidecar(name: str, size: int) -> bool:
    return name.lower().endswith(_SIDECAR_ENDINGS) and size <= MAX_SIDECAR_BYTES


def unreadable(error: BaseException) -> str:
    reason = getattr(error, "strerror", None) or str(error)
    return f"cannot be read ({reason.rstrip('.')}). Get a fresh copy of it."


class Files:
    """Images on disk."""

    prefix = ""
    damage: str | None = None

    def __init__(self, paths: Iterable[Path]) -> None:
        self.names = [path.as_posix() for path in paths]

    def read(self, names: Sequence[str]) -> Iterator[bytes | str]:
        for path in map(Path, names):
            try:
                if path.stat().st_size > MAX_IMAGE_BYTES:
                    yield TOO_BIG
                else:
                    yield path.read_bytes() if path.is_file() else "is not an ordinary file."
            except OSError as error:
                yield unreadable(error)

    def sidecar(self, name: str) -> bytes | None:
        with suppress(OSError):
            if path := find_sidecar(Path(name)):
                return path.read_bytes()
        return None
