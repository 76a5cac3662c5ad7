"""How much the tile grid shows in the map.

    python benchmarks/seams.py SCENE...

Each scene is mapped whole, and again with half a tile cut from every side, which moves the grid.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize

import geocap
from geocap.imagery.grid import OVERLAP_PX, TileGrid
from geocap.imagery.opening import open_mosaics
from geocap.model.model import Model

MAX_TILES = 8  # along each side
SHIFT_PX = 104  # not a whole number of the encoder's patches, which would flatter it


def labels_of(pixels: NDArray[np.uint8], model: Model, pixel_m: float) -> NDArray[Any]:
    """Run on pixels of the working grid, and burn the polygons back on to them."""
    height, width, _ = pixels.shape
    transform = Affine(pixel_m, 0, 500_000, 0, -pixel_m, 5_000_000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scene.tif")
        with rasterio.open(
            path, "w", "GTiff", width, height, 3, "EPSG:32633", transform, "uint8"
        ) as f:
            f.write(pixels.transpose(2, 0, 1))
        masks = geocap.run(path, model=model, tile_size=f"{model.size_px}px").masks
    codes = [model.nouns.index(noun) + 1 for noun in masks.noun]
    shapes = [(shapely.Point(0, 0), 0), *zip(masks.geometry, codes, strict=True)]
    return np.asarray(rasterize(shapes, (height, width), transform=transform))


def edges_on_borders(labels: NDArray[Any], grid: TileGrid) -> float:
    """How often the noun changes across a tile border, relative to any other line of pixels."""
    cores = [tile.core for tile in grid.tiles_in(grid.box)]
    changes = np.r_[(labels[:, 1:] != labels[:, :-1]).mean(0), (labels[1:] != labels[:-1]).mean(1)]
    is_border = np.r_[
        np.isin(range(1, grid.width), [core.left for core in cores]),
        np.isin(range(1, grid.height), [core.top for core in cores]),
    ]
    return float(changes[is_border].mean() / changes[~is_border].mean())


def main(scenes: list[str]) -> None:
    model = geocap.load_model()
    stride = model.size_px - OVERLAP_PX
    print(f"{'scene':<40} {'same noun':>9} {'edges on borders':>17}")
    for scene in scenes:
        (mosaic,) = open_mosaics(scene, model)
        frame = mosaic.frame
        # Whole strides, so that both runs have the least overlap that any run can have.
        counts = [
            min((side - OVERLAP_PX) // stride, MAX_TILES) for side in (frame.width, frame.height)
        ]
        if min(counts) < 2:
            print(f"{Path(scene).name:<40} too small")
            continue
        width, height = (count * stride + OVERLAP_PX for count in counts)
        pixels = mosaic.read(
            (frame.width - width) // 2, (frame.height - height) // 2, width, height
        ).rgb
        inner = np.s_[SHIFT_PX : SHIFT_PX - stride, SHIFT_PX : SHIFT_PX - stride]
        whole = labels_of(pixels, model, frame.pixel_m)
        same = (whole[inner] == labels_of(pixels[inner], model, frame.pixel_m)).mean()
        ratio = edges_on_borders(whole, TileGrid(width, height, model.size_px))
        print(f"{Path(scene).name:<40} {same:>9.1%} {ratio:>17.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
