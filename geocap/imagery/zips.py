"""A ZIP file as an archive of images."""

import bz2
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path

from geocap.errors import SceneError
from geocap.imagery.archives import (
    DAMAGE,
    MAX_IMAGE_BYTES,
    TOO_BIG,
    is_sidecar,
    is_wanted,
    unreadable,
)
from geocap.imagery.sources import natural_order


class Zip:
    damage: str | None = None

    def __init__(self, path: Path) -> None:
        self._path = path
        self.prefix = f"{path.as_posix()}/"
        try:
            with zipfile.ZipFile(path) as archive:
                members = [(_zip_name(member), member) for member in archive.infolist()]
        except DAMAGE as error:
            raise SceneError(f"{path} {unreadable(error)}") from None
        self._images = {name: member for name, member in members if is_wanted(name)}
        self._sidecars = {
            name.lower(): member for name, member in members if is_sidecar(name, member.file_size)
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
    except DAMAGE as error:
        return unreadable(error)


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
