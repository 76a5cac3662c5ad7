"""One raster, inspected once: all that is needed to read it later, in any process."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocap.errors import SceneError
from geocap.imagery import ground
from geocap.imagery.access import GDAL_ERRORS, Source, is_remote, opened, without_secrets
from geocap.imagery.bands import Bands, choose_bands
from geocap.imagery.options import ReadOptions
from geocap.imagery.placement import Placement, prj_beside, read_placement, read_prj
from geocap.imagery.sample import sample_pixels

# Formats that can only be decoded from the top down.
_SEQUENTIAL = ("JPEG", "PNG")
_LOSSY = ("JPEG", "WEBP", "JP2", "JXL")
_REMOTE_SAMPLE = 1 << 12
# A sample with fewer valid pixels than this share is taken again, more evenly.
_SPARSE = 0.02


@dataclass(frozen=True)
class Storage:
    """How the pixels lie in the file."""

    block: tuple[int, int]  # rows, columns
    overviews: tuple[float, ...]  # how many times smaller each is
    averaged: bool  # whether the overviews are the codec's own, and so never aliased
    sequential: bool
    lossy: bool
    eight_bit: bool


@dataclass(frozen=True)
class Sheet:
    source: Source
    placement: Placement
    bands: Bands
    storage: Storage
    files: tuple[Path, ...]  # the local ones, sidecars and the sources of a VRT included
    version: str  # changes when any of the sheet's data does
    remote: bool  # whether any of it is on a server


def inspect_sheet(source: Source, options: ReadOptions) -> Sheet:
    try:
        with opened(source) as dataset:
            return describe(dataset, source, options)
    except GDAL_ERRORS as error:
        raise SceneError(
            f"{source.name} is damaged ({source.explain(error)}). Get a fresh copy of it."
        ) from None


def describe(dataset: Any, source: Source, options: ReadOptions) -> Sheet:
    if not dataset.count:
        inner = [without_secrets(name) for name in dataset.subdatasets]
        remedy = f"Name one of its parts, such as {inner[0]}" if inner else "Give a raster"
        raise SceneError(f"{source.name} has no bands of its own. {remedy}.")
    bands = choose_bands(dataset, source.name, options.bidx)
    parts = dict(_parts(dataset, {dataset.name}))
    remote = source.remote or any(is_remote(part) for part in parts)
    files = [Path(part) for part in parts if not is_remote(part) and Path(part).is_file()]
    placement = read_placement(dataset)
    if placement.located and placement.crs is None:
        prj = prj_beside(Path(source.address)) if files and source.address else None
        if prj:
            files.append(prj)
            try:
                placement = placement.with_crs(read_prj(prj))
            except SceneError:
                if not options.crs:
                    raise
        if options.crs:
            placement = placement.with_crs(ground.parse_crs(options.crs))
    version = hashlib.sha256(source.data or source.name.encode())
    for path in files:
        status = path.stat()
        stamp = path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
        version.update(repr(stamp).encode())
    if remote:  # GDAL does not pass on the server's ETag, so the pixels have to stand for it
        version.update(sample_pixels(dataset, bands.indexes, _REMOTE_SAMPLE).tobytes())
    first = bands.colour[0]
    storage = Storage(
        block=dataset.block_shapes[first - 1],
        overviews=tuple(dataset.overviews(first)),
        averaged=dataset.driver.startswith(("JPEG", "JP2")),
        sequential=any(codec.startswith(_SEQUENTIAL) for codec in parts.values())
        and len([codec for codec in parts.values() if codec]) == 1,
        lossy=any(word in codec for codec in parts.values() for word in _LOSSY),
        eight_bit=dataset.dtypes[first - 1] == "uint8" or bands.palette is not None,
    )
    return Sheet(source, placement, bands, storage, tuple(files), version.hexdigest(), remote)


def _parts(dataset: Any, seen: set[str]) -> Iterator[tuple[str, str]]:
    """Every file behind a dataset, with its format and compression if it holds pixels."""
    compression = dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
    virtual = dataset.driver == "VRT"
    yield dataset.name, "" if virtual else f"{dataset.driver} {compression}"
    for name in dataset.files:
        if name not in seen:
            seen.add(name)
            yield name, ""
            if virtual and not is_remote(name):
                with suppress(SceneError), opened(Source(name, name)) as part:
                    yield from _parts(part, seen)


def sample_colours(dataset: Any, bands: Bands, size: int) -> NDArray[np.float32]:
    """A sample of the valid pixels that are not black, (3, pixels)."""
    asked = min(size, dataset.width * dataset.height)
    for spread in (False, True):
        values = sample_pixels(dataset, bands.indexes, size, masked=bands.masked, spread=spread)
        colour, valid = bands.split(values)
        colour = colour[:, valid & colour.any(axis=0)].astype(np.float32)
        if colour.shape[1] >= _SPARSE * asked:
            break
    return np.broadcast_to(colour, (3, colour.shape[1]))
