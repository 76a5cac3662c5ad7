"""All the images that `caption` is given, counted first and then streamed in a stable order."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path, PurePosixPath

import numpy as np

from geocap.errors import SceneError
from geocap.imagery.access import Source
from geocap.imagery.archives import Archive, Files, is_image
from geocap.imagery.mbtiles import MBTiles
from geocap.imagery.opening import refuse
from geocap.imagery.pyramid import WebTile, ZoomChoice, select_tiles
from geocap.imagery.remote import is_remote
from geocap.imagery.sidecars import PRJ, world_endings
from geocap.imagery.sources import ArrayScene, Scene, as_list, printable, source_of, walk
from geocap.imagery.tars import TAR_ENDINGS, Tar
from geocap.imagery.zips import Zip

# A file's name does not decide how it is read, and some formats, such as VRT, can point at other
# files. An image from an archive must not.
_DRIVERS = ("JPEG", "PNG", "GTiff", "WEBP", "JP2OpenJPEG")
_ARCHIVE_ENDINGS = (".zip", ".mbtiles", *TAR_ENDINGS)


@dataclass(frozen=True)
class Image:
    """An image with all that is needed to read it anywhere, or why it cannot be read."""

    source: Source
    web_tile: WebTile | None = None
    problem: str | None = None


@dataclass
class Catalogue:
    count: int = 0
    files: list[Path] = field(default_factory=list)  # those that the user named
    notes: list[str] = field(default_factory=list)  # one for each pyramid
    warnings: list[str] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)  # named, but not images or archives
    _streams: list[Callable[[], Iterator[Image]]] = field(default_factory=list)

    def __iter__(self) -> Iterator[Image]:
        for stream in self._streams:
            yield from stream()

    def _add(self, count: int, stream: Callable[[], Iterator[Image]]) -> None:
        self.count += count
        self._streams.append(stream)

    def add_scene(self, scene: Scene) -> None:
        self._add(1, lambda: iter([Image(source_of(scene))]))

    def add_archive(self, archive: Archive, choice: ZoomChoice) -> None:
        tiles, notes = select_tiles(archive.names, archive.prefix, archive.sidecar, choice)
        names = [name for name in archive.names if tiles.get(name, True)]
        self.notes += notes
        self._add(len(names) + bool(archive.damage), partial(_unpack, archive, names, tiles))

    def add_path(self, path: Path, choice: ZoomChoice) -> None:
        """Anything but a single image."""
        name = path.name.lower()
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            raise SceneError(f"{printable(str(path))} does not exist. Check the path.")
        if path.is_dir():
            self._add_folder(path, choice)
        elif name.endswith(".mbtiles"):
            pyramid = MBTiles(path, choice)
            self.notes.append(pyramid.note)
            self._add(pyramid.count, partial(_web_tiles, path, pyramid))
        elif name.endswith(_ARCHIVE_ENDINGS):
            self.add_archive(Zip(path) if name.endswith(".zip") else Tar(path), choice)
        else:
            self.passed_over.append(path)

    def _add_folder(self, folder: Path, choice: ZoomChoice) -> None:
        packed: list[Path] = []

        def images() -> Iterator[Path]:
            for path in walk(folder):
                if is_image(path.name):
                    yield path
                elif path.name.lower().endswith(_ARCHIVE_ENDINGS):
                    packed.append(path)

        self.add_archive(Files(images()), choice)
        if packed:
            self.warnings.append(
                f"Archives inside a folder, such as {packed[0]}, are not opened. Name them too."
            )


def list_images(inputs: Scene | Sequence[Scene], choice: ZoomChoice) -> Catalogue:
    """Check and count the inputs, listing every problem at once."""
    stacked = isinstance(inputs, np.ndarray) and inputs.ndim == 4
    given = list(np.asanyarray(inputs)) if stacked else as_list(inputs)
    items = [_identify(item, i) for i, item in enumerate(given)]
    catalogue = Catalogue(files=[item for item in items if isinstance(item, Path)])
    problems = []
    for loose, group in groupby(items, key=_is_image_file):
        if loose:  # together, so that tiles/*/*/*.png is a pyramid too
            catalogue.add_archive(Files(Path(str(item)) for item in group), choice)
            continue
        for item in group:
            try:
                if isinstance(item, Path):
                    catalogue.add_path(item, choice)
                else:
                    catalogue.add_scene(item)
            except SceneError as error:
                problems.append(str(error))
    refuse(problems)
    if others := catalogue.passed_over:
        more = f" and {len(others) - 1:,} more" if others[1:] else ""
        catalogue.warnings.append(f"Not an image or an archive, so passed over: {others[0]}{more}.")
    if choice.zoom is not None and not catalogue.notes:
        catalogue.warnings.append("--zoom has no effect: there is no z/x/y tree or MBTiles file.")
    if not catalogue.count:
        advice = (
            "geocap caption reads JPEG, PNG, TIFF, WebP and JPEG 2000 files, on their own or in "
            "folders, .zip and .tar archives and MBTiles."
        )
        raise SceneError(" ".join(["No images were found.", *catalogue.warnings[:1], advice]))
    return catalogue


def _identify(item: Scene, position: int) -> Scene:
    if isinstance(item, np.ndarray):
        return ArrayScene(item, name=f"array {position}")
    if isinstance(item, str | os.PathLike) and not is_remote(os.fspath(item)):
        return Path(item).expanduser()
    return item


def _is_image_file(item: Scene) -> bool:
    return isinstance(item, Path) and is_image(item.name) and os.path.isfile(item)  # noqa: PTH113


def _image(
    name: str,
    data: bytes | str,
    tile: WebTile | None = None,
    sidecars: tuple[tuple[str, bytes], ...] = (),
) -> Image:
    name = printable(name)
    if isinstance(data, str) or not data:
        problem = data or "is empty. Get a fresh copy of it."
        return Image(Source(name), tile, f"{name} {problem!s}")
    return Image(Source(name, data=data, drivers=_DRIVERS, sidecars=sidecars), tile)


def _unpack(
    archive: Archive, names: list[str], tiles: dict[str, WebTile | None]
) -> Iterator[Image]:
    for name, data in zip(names, archive.read(names), strict=True):
        tile = tiles.get(name)
        yield _image(archive.prefix + name, data, tile, () if tile else _sidecars(archive, name))
    if archive.damage:
        yield _image(archive.prefix.rstrip("/"), archive.damage)


def _sidecars(archive: Archive, name: str) -> tuple[tuple[str, bytes], ...]:
    """The files that georeference or mask an image, by the endings that GDAL looks for."""
    suffix = PurePosixPath(name).suffix
    stem = name.removesuffix(suffix)
    endings = (*world_endings(suffix), PRJ, f"{suffix}.aux.xml", f"{suffix}.msk")
    return tuple((end.lower(), data) for end in endings if (data := archive.sidecar(stem + end)))


def _web_tiles(path: Path, pyramid: MBTiles) -> Iterator[Image]:
    for tile, data in pyramid.read():
        inner = f"/{tile.zoom}/{tile.x}/{tile.y}{pyramid.suffix}" if tile else ""
        yield _image(path.as_posix() + inner, data, tile)
