"""A TAR file as an archive of images."""

import posixpath
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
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
from geocap.imagery.sidecars import MAX_SIDECAR_BYTES
from geocap.imagery.sources import printable

TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
# A TAR file cannot be searched, so its sidecars and what its links lead to are held in memory.
MAX_TAR_HELD_BYTES = 256 << 20
_MOST_HOPS = 8  # from link to link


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
                if is_wanted(name):
                    self.names.append(name)
                elif is_sidecar(name, member.size):
                    self._hold(archive, member, [name])
        except DAMAGE as error:
            if not self.names:
                reason = "not a TAR file" if "\n" in str(error) else error
                raise SceneError(f"{path} {unreadable(Exception(reason))}") from None
            self.damage = f"is cut short or damaged ({error}), so images may be missing from it."
        if targets := _targets(links):
            with suppress(*DAMAGE):  # it has been noted above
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
            if is_sidecar(name, member.size):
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
        except DAMAGE as error:
            yield from [unreadable(error)] * (len(names) - done)

    def sidecar(self, name: str) -> bytes | None:
        packed = self._sidecars.get(name.lower())
        return zlib.decompress(packed) if packed else None


def _targets(links: dict[str, str]) -> dict[str, list[str]]:
    """The links that are images or sidecars, by the member that they lead to in the end."""
    leads_to = {posixpath.normpath(name): posixpath.normpath(to) for name, to in links.items()}
    targets = defaultdict(list)
    for name in links:
        if is_wanted(name) or is_sidecar(name, 0):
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
