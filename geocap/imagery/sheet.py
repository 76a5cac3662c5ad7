"""One raster, inspected once: all that is needed to read it later, in any process."""

import hashlib
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from geocap.errors import SceneError
from geocap.imagery import ground
from geocap.imagery.access import GDAL_ERRORS, Source, opened
from geocap.imagery.bands import Bands, choose_bands
from geocap.imagery.options import ReadOptions
from geocap.imagery.placement import Placement, read_placement
from geocap.imagery.remote import is_remote, retrying, without_secrets
from geocap.imagery.sidecars import PRJ, find_sidecar, with_prj, with_world_file, world_endings

TOO_LARGE_REMEDY = "Map it with `geocap run`, or see one place with `geocap explain --at`."
_RESULT_TAG = "GEOCAP_FORMAT_VERSION"
_PACKED = re.compile(r"/vsi(?:zip|tar|gzip)/(.*)")


@dataclass(frozen=True)
class Storage:
    """How the pixels lie in the file."""

    block: tuple[int, int]  # rows, columns
    overviews: tuple[float, ...]  # how many times smaller each is
    averaged: bool  # whether the overviews are the codec's own, and so never aliased
    striped: bool  # stored in whole rows
    sequential: bool  # and decodable only from the top down
    may_be_sparse: bool
    eight_bit: bool


@dataclass(frozen=True)
class Sheet:
    source: Source
    placement: Placement
    bands: Bands
    storage: Storage
    files: tuple[Path, ...]  # the local ones, sidecars and the sources of a VRT included
    version: str  # changes when any of the sheet's local data does
    remote: bool  # whether any of it is on a server
    is_result: bool  # whether it is a --raster or a --preview that geocap wrote


def inspect_sheet(source: Source, options: ReadOptions, max_side_px: int | None = None) -> Sheet:
    """`max_side_px` is for an image that must be one tile: a larger one is refused unread."""

    def attempt() -> Sheet:
        with opened(source) as dataset:
            _check(dataset, source, max_side_px)
            return _describe(dataset, source, options)

    try:
        return retrying(attempt)
    except (*GDAL_ERRORS, OSError, ValueError) as error:
        raise SceneError(
            f"{source.name} is damaged ({source.explain(error)}). Get a fresh copy of it."
        ) from None


def _check(dataset: Any, source: Source, max_side_px: int | None) -> None:
    if not dataset.count:
        inner = [without_secrets(name) for name in dataset.subdatasets]
        remedy = f"Name one of its parts, such as {inner[0]}" if inner else "Give a raster"
        raise SceneError(f"{source.name} has no bands of its own. {remedy}.")
    if source.drivers and dataset.tags(ns="OVERVIEWS"):
        raise SceneError(f"{source.name} takes its overviews from another file. Save it afresh.")
    # A small TIFF can claim blocks, or bands, that would take gigabytes to decode.
    block_values = math.prod(dataset.block_shapes[0]) * dataset.count
    if max_side_px and (max(dataset.shape) > max_side_px or block_values > 8 * max_side_px**2):
        raise SceneError(
            f"{source.name} is too large to be one tile, at {dataset.width:,} by "
            f"{dataset.height:,} pixels (the limit is {max_side_px:,} a side). "
            f"{TOO_LARGE_REMEDY}"
        )


def _describe(dataset: Any, source: Source, options: ReadOptions) -> Sheet:
    bands = choose_bands(dataset, source.name, options.bidx)
    parts = dict(_parts(dataset, {dataset.name}))
    remote = any(is_remote(part) for part in parts)
    files = [path for part in parts if (path := _local_file(part, source.name))]
    placement = _place(dataset, source, options, files)
    version = hashlib.sha256(source.data or source.name.encode())
    for path in files:
        status = path.stat()
        stamp = path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
        version.update(repr(stamp).encode())
    first = bands.colour[0]
    layouts = [layout for layout in parts.values() if layout]  # a VRT of one file is like that file
    storage = Storage(
        block=dataset.block_shapes[first - 1],
        overviews=tuple(dataset.overviews(first)),
        averaged=dataset.driver.startswith(("JPEG", "JP2")),
        striped=layouts in (["striped"], ["sequential"]),
        sequential=layouts == ["sequential"],
        may_be_sparse=dataset.driver == "GTiff" and not remote and layouts != ["sequential"],
        eight_bit=dataset.dtypes[first - 1] == "uint8" or bands.palette is not None,
    )
    is_result = _RESULT_TAG in dataset.tags()
    return Sheet(
        source, placement, bands, storage, tuple(files), version.hexdigest(), remote, is_result
    )


def _place(dataset: Any, source: Source, options: ReadOptions, files: list[Path]) -> Placement:
    """Where the sheet lies. The sidecars that GDAL left unread, and are used, join `files`."""

    def sidecar(ending: str) -> bytes | None:
        on_disk = files and source.address
        if on_disk and (path := find_sidecar(files[0].with_name(files[0].stem + ending))):
            files.extend({path}.difference(files))
            return path.read_bytes()
        return dict(source.sidecars).get(ending)

    placement = read_placement(dataset)
    endings = world_endings(PurePath(source.name).suffix)
    if placement.located:  # then only a world file that GDAL has read matters
        listed = [file.lower() for file in dataset.files[1:]]
        endings = tuple(end for end in endings if any(file.endswith(end) for file in listed))
    if world := next(filter(None, map(sidecar, endings)), None):
        placement = with_world_file(placement, world, source.name)
    if placement.located and placement.crs is None and (prj := sidecar(PRJ)):
        placement = with_prj(placement, prj)
    return placement.with_crs(ground.parse_crs(options.crs)) if options.crs else placement


def _local_file(part: str, name: str) -> Path | None:
    """The file on disk that holds a part of the sheet called `name`, if one does."""
    if packed := _PACKED.fullmatch(part):
        return next((path for path in Path(packed[1], "_").parents if path.is_file()), None)
    path = Path(part)
    if part.startswith("/vsi") or not (path.is_absolute() or path.exists()):
        return None
    if not path.exists():
        raise SceneError(f"{name} is made from {part}, which is missing. Put it back.")
    return path


def _parts(dataset: Any, seen: set[str]) -> Iterator[tuple[str, str]]:
    """Every file behind a dataset, with its layout if it holds pixels."""
    yield dataset.name, _layout(dataset)
    for name in dataset.files:
        if name not in seen:
            seen.add(name)
            yield name, ""
            if dataset.driver == "VRT" and not is_remote(name):
                with suppress(SceneError), opened(Source(name, name)) as part:
                    yield from _parts(part, seen)


def _layout(dataset: Any) -> str:
    if dataset.driver == "VRT" or not dataset.count:
        return ""
    tall, wide = dataset.block_shapes[0]
    if wide < dataset.width:
        return "tiled"
    if dataset.driver in ("JPEG", "PNG", "WEBP", "GIF") or tall >= dataset.height:
        return "sequential"
    if dataset.driver == "GTiff" and tall == 1:
        # GDAL shows a TIFF of one long strip as blocks of a row, and only the first has an offset.
        first, second = (dataset.get_tag_item(f"BLOCK_OFFSET_0_{y}", "TIFF", 1) for y in (0, 1))
        return "sequential" if first and not second else "striped"
    return "striped"
