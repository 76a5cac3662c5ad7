"""The nouns as a GeoTIFF with a colour table and class names."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, parse

import rasterio
from affine import Affine
from rasterio.windows import Window

from geocap.errors import SettingsError
from geocap.output.burn import burn
from geocap.output.colours import noun_colour
from geocap.output.stamp import STAMP
from geocap.vector.labels import FAILED, NODATA, UNMAPPED

MAX_PIXELS = 10**12  # beyond this the file's index of blocks alone is over 60 MB
_BLOCK_PX = 512
_WINDOW_PX = 4 * _BLOCK_PX
FAILED_COLOUR = (255, 0, 255)


@dataclass(frozen=True)
class RasterGrid:
    """A grid over all the mapped areas. Only the windows that they touch are stored."""

    transform: Affine
    width: int
    height: int
    windows: tuple[Window, ...]

    @classmethod
    def covering(cls, areas: Sequence[Any], transform: Affine) -> "RasterGrid":
        """On the pixels of the north-up `transform`, around geometries in its CRS."""
        boxes = []
        for area in areas:
            west, south, east, north = area.bounds
            starts, stops = ~transform @ (west, north), ~transform @ (east, south)
            boxes.append(
                [math.floor(round(one, 3)) for one in starts]
                + [math.ceil(round(one, 3)) for one in stops]
            )
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        x, y = min(lefts), min(tops)
        whole = Window(0, 0, max(max(rights) - x, 1), max(max(bottoms) - y, 1))
        if whole.width * whole.height > MAX_PIXELS:
            raise SettingsError(
                "The scenes lie too far apart for one --raster. Run each place on its own."
            )
        corners = {
            corner
            for left, top, right, bottom in boxes
            for corner in product(_steps(top - y, bottom - y), _steps(left - x, right - x))
        }
        windows = tuple(
            Window(column, row, _WINDOW_PX, _WINDOW_PX).intersection(whole)
            for row, column in sorted(corners)
        )
        return cls(transform @ Affine.translation(x, y), whole.width, whole.height, windows)


def write_raster(
    package: Path,
    path: Path,
    grid: RasterGrid,
    crs_wkt: str | None,
    nouns: Sequence[str],
    progress: Callable[[int, int], None],
) -> None:
    """Burn the result in `package` into a new GeoTIFF."""
    names = {UNMAPPED: "unmapped", **dict(enumerate(nouns, 1)), FAILED: "failed"}
    colours = {label: noun_colour(noun) for label, noun in enumerate(nouns, 1)}
    profile = {
        "driver": "GTiff",
        "dtype": "uint8",
        "count": 1,
        "nodata": NODATA,
        "tiled": True,
        "blockxsize": _BLOCK_PX,
        "blockysize": _BLOCK_PX,
        "compress": "deflate",
        "sparse_ok": True,
        "bigtiff": "if_safer",
    }
    place = {"width": grid.width, "height": grid.height, "transform": grid.transform}
    checksums = []
    with rasterio.Env(GDAL_CACHEMAX=4 * _WINDOW_PX**2):
        with rasterio.open(path, "w", crs=crs_wkt, **place, **profile) as raster:
            raster.write_colormap(1, {UNMAPPED: (255, 255, 255), FAILED: FAILED_COLOUR} | colours)
            raster.update_tags(**STAMP)
            raster.set_band_description(1, "noun")
            raster.update_tags(1, **{f"CLASS_{label}": name for label, name in names.items()})
            for done, window in enumerate(grid.windows, 1):
                transform = grid.transform @ Affine.translation(window.col_off, window.row_off)
                labels = burn(package, nouns, transform, (window.height, window.width))
                raster.write(labels, 1, window=window)
                checksums.append(zlib.crc32(labels.data))
                progress(done, len(grid.windows))
        # GDAL writes the last blocks on closing, where a full disk raises nothing.
        with rasterio.open(path) as raster:
            if checksums != [zlib.crc32(raster.read(1, window=one).data) for one in grid.windows]:
                raise OSError("only part of the raster was written")
    _write_class_names(path, names)


def _steps(start: int, stop: int) -> range:
    return range(start - start % _WINDOW_PX, stop, _WINDOW_PX)


def _write_class_names(path: Path, names: Mapping[int, str]) -> None:
    """GeoTIFF has no place for the names that QGIS shows; GDAL keeps them beside the file."""
    sidecar = Path(f"{path}.aux.xml")  # already holds the CRS, if GeoTIFF cannot express it
    root = parse(sidecar).getroot() if sidecar.exists() else Element("PAMDataset")
    categories = SubElement(SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
    for label in range(max(names) + 1):
        SubElement(categories, "Category").text = names.get(label, "")
    ElementTree(root).write(sidecar, encoding="utf-8")
