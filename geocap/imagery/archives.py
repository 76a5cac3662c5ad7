"""Folders, ZIP files and TAR files as lists of named images, read without unpacking."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Protocol

from geocap.errors import SceneError
from geocap.imagery.sidecars import MAX_SIDECAR_BYTES, find_sidecar
from geocap.imagery.sources import IMAGE_SUFFIXES, is_hidden, natural_order, printable

MAX_IMAGE_BYTES = 128 << 20
# A TAR file cannot be searched, so its sidecars are held in memory, compressed.
MAX_TAR_SIDECAR_BYTES = 256 << 20
TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

_DAMAGE = (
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


def _wanted(name: str) -> bool:
    return is_image(name) and not is_hidden(PurePosixPath(name))


def _is_sidecar(name: str, size: int) -> bool:
    return name.lower().endswith(_SIDECAR_ENDINGS) and size <= MAX_SIDECAR_BYTES


def _unreadable(error: BaseException) -> str:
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
                yield _unreadable(error)

    def sidecar(self, name: str) -> bytes | None:
        with suppress(OSError):
            if path := find_sidecar(Path(name)):
                return path.read_bytes()
        return None


class Zip:
    damage: str | None = None

    def __init__(self, path: Path) -> None:
        self._path = path
        self.prefix = f"{path.as_posix()}/"
        try:
            with zipfile.ZipFile(path) as archive:
                members = [(_zip_name(member), member) for member in archive.infolist()]
        except _DAMAGE as error:
            raise SceneError(f"{path} {_unreadable(error)}") from None
        self._images = {name: member for name, member in members if _wanted(name)}
        self._sidecars = {
            name.lower(): member for name, member in members if _is_sidecar(name, member.file_size)
        }
        self.names = sorted(self._images, key=lambda name: [*map(natural_order, name.split("/"))])
        self._open: zipfile.ZipFile | None = None

    def read(self, names: Sequence[str]) -> Iterator[bytes | str]:
        with zipfile.ZipFile(self._path) as self._open:
            for name in names:
                yield _unzip(self._open, self._images[name])
        self._open = None

    def sidecar(self, name: str) -> bytes | None:
        member = self._sidecars.get(name.lower())
        if member is None:
            return None
        if self._open:
            data = _unzip(self._open, member)
        else:
            with zipfile.ZipFile(self._path) as archive:
                data = _unzip(archive, member)
        return data if isinstance(data, bytes) else None


def _zip_name(member: zipfile.ZipInfo) -> str:
    name = member.filename.replace("\\", "/")
    if not member.flag_bits & 0x800:  # macOS and Linux write UTF-8 without setting this flag
        with suppress(UnicodeError):
            return name.encode("cp437").decode()
    return name


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes | str:
    if member.file_size > MAX_IMAGE_BYTES:
        return TOO_BIG
    if member.flag_bits & 1:
        return "is encrypted. Unpack the archive, and give the folder."
    # Python cannot bound what the other methods expand to.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "is not packed with Deflate. Unpack the archive, and give the folder."
    try:
        with archive.open(member) as file:
            return file.read(member.file_size + 1)
    except _DAMAGE as error:
        return _unreadable(error)


class Tar:
    """Read twice from end to end: for the names and the sidecars, then for the images."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.prefix = f"{path.as_posix()}/"
        self.names: list[str] = []
        self.damage: str | None = None
        self._sidecars: dict[str, bytes] = {}
        held = 0
        try:
            for archive, member, name in self._members():
                if _wanted(name):
                    self.names.append(name)
                elif _is_sidecar(name, member.size) and isinstance(
                    data := _untar(archive, member), bytes
                ):
                    self._sidecars[name.lower()] = zlib.compress(data)
                    held += len(self._sidecars[name.lower()])
                if held > MAX_TAR_SIDECAR_BYTES:
                    raise SceneError(
                        f"{path} holds over {MAX_TAR_SIDECAR_BYTES >> 20} MiB of sidecar files. "
                        "Unpack it, and give the folder."
                    )
        except _DAMAGE as error:
            if not self.names:
                reason = "not a TAR file" if "\n" in str(error) else error
                raise SceneError(f"{path} {_unreadable(Exception(reason))}") from None
            self.damage = f"is cut short or damaged ({error}), so images may be missing from it."

    def _members(self) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo, str]]:
        with tarfile.open(self._path, encoding="utf-8") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # or it remembers them all
                if not member.isdir():
                    yield archive, member, printable(member.name).removeprefix("./")
            # tarfile takes any bad header for the end. The true end is a run of zeros.
            rest = archive.fileobj.read(MAX_SIDECAR_BYTES)
            if not rest or any(rest[: tarfile.BLOCKSIZE]):
                raise tarfile.ReadError("its end is missing")

    def read(self, names: Sequence[str]) -> Iterator[bytes | str]:
        done = 0
        try:
            for archive, member, name in self._members():
                if done < len(names) and name == names[done]:
                    yield _untar(archive, member)
                    done += 1
        except _DAMAGE as error:
            yield from [_unreadable(error)] * (len(names) - done)

    def sidecar(self, name: str) -> bytes | None:
        packed = self._sidecars.get(name.lower())
        return zlib.decompress(packed) if packed else None


def _untar(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes | str:
    if member.size > MAX_IMAGE_BYTES:
        return TOO_BIG
    file = archive.extractfile(member) if member.isfile() else None
    if file is None:
        return "is a link, not a file. Unpack the archive, and give the folder."
    with file:
        return file.read()
