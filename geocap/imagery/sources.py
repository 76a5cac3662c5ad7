"""From what a user names (paths, folders, URLs, open datasets, arrays) to sources of pixels."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, TypeAlias

import numpy as np
import rasterio.shutil
from affine import Affine
from numpy.typing import NDArray
from rasterio.io import DatasetReaderBase, MemoryFile
from rasterio.vrt import WarpedVRT

from geocap.errors import SceneError
from geocap.imagery.access import Source, quietly
from geocap.imagery.ground import parse_crs
from geocap.imagery.remote import is_remote, without_secrets

IMAGE_SUFFIXES = frozenset({".tif", ".tiff", ".jpg", ".jpeg", ".png", ".webp", ".jp2", ".j2k"})
# ECW and MrSID are listed so that a folder's sheets are refused by name, and never just left out.
SHEET_SUFFIXES = IMAGE_SUFFIXES | {".vrt", ".img", ".ntf", ".bil", ".bsq", ".bip", ".ecw", ".sid"}


@dataclass(frozen=True, eq=False)
class ArrayScene:
    """Pixels in memory, with their place on the ground if they have one.

    `pixels` is (rows, columns), (rows, columns, bands) or (bands, rows, columns): the shorter of
    the first and last axes holds the bands. The masked pixels of a masked array are missing.
    """

    pixels: NDArray[Any]
    transform: Affine | None = None
    crs: object = None
    nodata: float | None = None
    name: str = "array"


Scene: TypeAlias = str | os.PathLike[str] | DatasetReaderBase | NDArray[Any] | ArrayScene


def as_list(scenes: Scene | Sequence[Scene]) -> list[Scene]:
    one = isinstance(scenes, str | np.ndarray) or not hasattr(scenes, "__iter__")
    return [scenes] if one else list(scenes)  # type: ignore[arg-type]


def is_folder(scene: Scene) -> bool:
    return isinstance(scene, str | os.PathLike) and os.path.isdir(Path(scene).expanduser())  # noqa: PTH112


def is_hidden(path: PurePath) -> bool:
    """Whether an operating system or a tool, and not the user, put the file there."""
    return any(part == "__MACOSX" or (part.startswith(".") and part != "..") for part in path.parts)


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts tile2 before tile10, whatever the locale."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files in and below a folder, in natural order, without the hidden ones."""
    if (real := folder.resolve()) in above:  # a link back to a parent
        return
    try:
        names = sorted(os.listdir(folder), key=natural_order)  # noqa: PTH208 (lighter than Paths)
    except OSError as error:
        raise SceneError(f"The folder {folder} cannot be listed: {error.strerror}.") from None
    for name in names:
        if not is_hidden(PurePath(name)):
            path = folder / name
            yield from walk(path, (*above, real)) if path.is_dir() else [path]


def sheets_in(folder: Path) -> list[Path]:
    paths = [path for path in walk(folder) if path.suffix.lower() in SHEET_SUFFIXES]
    if not paths:
        raise SceneError(
            f"The folder {folder} holds no imagery. geocap looks in it, and below it, for "
            "GeoTIFF, JPEG 2000, JPEG, PNG, WebP, VRT and IMG files; name any other file itself."
        )
    return paths


def source_of(scene: Scene) -> Source:
    """The source of any scene but a folder."""
    if isinstance(scene, np.ndarray):
        scene = ArrayScene(scene)
    if isinstance(scene, ArrayScene):
        return Source(scene.name, data=_encode(scene))
    if isinstance(scene, str | os.PathLike):
        return _named(os.fspath(scene))
    if isinstance(scene, DatasetReaderBase):
        return _reopenable(scene)
    raise SceneError(
        f"A {type(scene).__name__} is not a scene. Give a path, a URL, an open rasterio dataset, "
        "a NumPy array or an ArrayScene."
    )


def printable(name: str) -> str:
    """A file's name as valid text, even if its bytes are in no known encoding."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _named(text: str) -> Source:
    if is_remote(text):
        prefix = "/vsicurl/" if re.match(r"(?i)(https?|ftp)://", text) else ""
        return Source(without_secrets(text).partition("?")[0], prefix + text)
    path = Path(text).expanduser()
    if os.path.exists(path):  # noqa: PTH110 (never raises)
        address = str(path.absolute())
        if printable(address) != address:  # GDAL takes only UTF-8 names
            raise SceneError(f"The path of {printable(text)} is not valid text. Rename the file.")
        return Source(text, address)
    if re.match(r"/vsi|\w{2,}[:+]", text):  # GDAL's own forms, such as GPKG:file.gpkg:layer
        return Source(without_secrets(text), text)
    raise SceneError(f"{printable(text)} does not exist. Check the path.")


def _reopenable(dataset: Any) -> Source:
    """Workers open a scene for themselves, so a dataset with no file of its own is copied."""
    name = without_secrets(dataset.name)
    if dataset.closed:
        raise SceneError(f"The dataset {name} is closed. Pass it while open, or pass its path.")
    warped = isinstance(dataset, WarpedVRT)
    base = dataset.src_dataset if warped else dataset
    stored = base.mode == "r" and (is_remote(base.name) or Path(base.name).is_file())
    if stored and not warped and not dataset.options:
        return _named(dataset.name)
    with quietly(), MemoryFile() as copy:
        rasterio.shutil.copy(dataset, copy.name, driver="VRT" if stored and warped else "GTiff")
        return Source(without_secrets(base.name) if stored else "dataset", data=copy.read())


def _encode(scene: ArrayScene) -> bytes:
    pixels = scene.pixels
    if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "uif":
        raise SceneError(
            f"An array of shape {pixels.shape} and type {pixels.dtype} is not an image. "
            "Give numbers as (rows, columns, bands) or (bands, rows, columns)."
        )
    if pixels.ndim == 2:
        pixels = pixels[None]
    elif pixels.shape[2] <= pixels.shape[0]:
        pixels = pixels.transpose(2, 0, 1)
    if pixels.dtype not in (np.uint8, np.uint16, np.int16, np.float64):
        pixels = pixels.astype(np.float32)
    count, height, width = pixels.shape
    crs = None if scene.crs is None else parse_crs(str(scene.crs))
    with quietly(), MemoryFile() as file:
        with file.open(
            driver="GTiff", count=count, height=height, width=width, dtype=pixels.dtype,
            crs=crs, transform=scene.transform, nodata=scene.nodata, tiled=True,
        ) as dataset:  # fmt: skip
            dataset.write(np.ma.getdata(pixels))
            if (masked := np.ma.getmaskarray(pixels).all(axis=0)).any():
                dataset.write_mask(~masked)
        return bytes(file.read())
