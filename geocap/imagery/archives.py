"""Folders, ZIP files and TAR files as lists of named images, read without unpacking."""

import bz2
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path, PurePosixPath
from typing import Protocol

from geocap.errors import SceneError
from geocap.imagery.sidecars import MAX_SIDECAR_BYTES, find_sidecar
from geocap.imagery.sources import IMAGE_SUFFIXES, is_hidden, natural_order, printable

MAX_IMAGE_BYTES = 128 << 20
# A TAR file cannot be searched, so its sidecars and what its links lead to are held in memory.
MAX_TAR_HELD_BYTES = 256 << 20
TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

_DAMAGE = (
    OSError, EOFError, ValueError, RuntimeError,
    zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError,
)  # fmt: skip
_SIDECAR_ENDINGS = ("w", ".wld", ".prj", ".xml", ".msk", "metadata.json")
_MOST_HOPS = 8  # from link to link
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
    try:
        if member.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
            return _expand(archive, member)
        with archive.open(member) as file:
            return file.read(member.file_size + 1)
    except NotImplementedError:
        return "is packed by a method that geocap lacks. Unpack the archive, and give the folder."
    except _DAMAGE as error:
        return _unreadable(error)


def _expand(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """A bzip2 or LZMA member, up to its stated size. zipfile would expand it without a bound."""
    raw = copy(member)
    raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
    del raw.CRC  # it is that of the expanded bytes
    with archive.open(raw) as file:
        packed = file.read(2 * MAX_IMAGE_BYTES)
    if member.compress_type == zipfile.ZIP_BZIP2:
        data = bz2.BZ2Decompressor().decompress(packed, member.file_size)
    else:  # as a .lzma file: five bytes of properties, then "size unknown"
        packed = packed[4:9] + b"\xff" * 8 + packed[9:]
        data = lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(packed, member.file_size)
    if zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile("its checksum is wrong")
    return data


class Tar:
    """Read from end to end: for the names and sidecars, for what links lead to, and for images."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.prefix = f"{path.as_posix()}/"
        self.names: list[str] = []
        self.damage: str | None = None
        self._sidecars: dict[str, bytes] = {}
        self._linked: dict[str, bytes] = {}  # images, by the link's name
        self._held_bytes = 0
        links: dict[str, str] = {}
        try:
            for archive, member, name in self._members():
                if member.islnk() or member.issym():
                    folder = posixpath.dirname(name) if member.issym() else ""
                    links[name] = posixpath.join(folder, printable(member.linkname))
                if _wanted(name):
                    self.names.append(name)
                elif _is_sidecar(name, member.size):
                    self._hold(archive, member, [name])
        except _DAMAGE as error:
            if not self.names:
                reason = "not a TAR file" if "\n" in str(error) else error
                raise SceneError(f"{path} {_unreadable(Exception(reason))}") from None
            self.damage = f"is cut short or damaged ({error}), so images may be missing from it."
        if targets := _targets(links):
            with suppress(*_DAMAGE):  # it has been noted above
                for archive, member, name in self._members():
                    self._hold(archive, member, targets.get(posixpath.normpath(name), []))

    def _hold(self, archive: tarfile.TarFile, member: tarfile.TarInfo, names: list[str]) -> None:
        """Keep a member's bytes, as those of the sidecars and images of these names."""
        if not names or isinstance(data := _untar(archive, member), str):
            return
        packed = zlib.compress(data)
        self._held_bytes += len(packed)
        if self._held_bytes > MAX_TAR_HELD_BYTES:
            raise SceneError(
                f"{self._path} holds over {MAX_TAR_HELD_BYTES >> 20} MiB of sidecar files and of "
                "images that links lead to. Unpack it, and give the folder."
            )
        for name in names:
            if _is_sidecar(name, member.size):
                self._sidecars[name.lower()] = packed
            else:
                self._linked[name] = packed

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
                    linked = None if member.isfile() else self._linked.get(name)
                    yield zlib.decompress(linked) if linked else _untar(archive, member)
                    done += 1
        except _DAMAGE as error:
            yield from [_unreadable(error)] * (len(names) - done)

    def sidecar(self, name: str) -> bytes | None:
        packed = self._sidecars.get(name.lower())
        return zlib.decompress(packed) if packed else None


def _targets(links: dict[str, str]) -> dict[str, list[str]]:
    """The links that are images or sidecars, by the member that they lead to in the end."""
    leads_to = {posixpath.normpath(name): posixpath.normpath(to) for name, to in links.items()}
    targets = defaultdict(list)
    for name in links:
        if _wanted(name) or _is_sidecar(name, 0):
            target = posixpath.normpath(name)
            for _ in range(_MOST_HOPS):
                target = leads_to.get(target, target)
            targets[target].append(name)
    return targets


def _untar(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes | str:
    if member.size > MAX_IMAGE_BYTES:
        return TOO_BIG
    file = archive.extractfile(member) if member.isfile() else None
    if file is None:
        return "is not a file, or a link to one in the archive. Unpack it, and give the folder."
    with file:
        return file.read()
