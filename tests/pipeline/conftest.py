"""A model that reads nouns off flat colours, so that a run's true result is known exactly."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
import torch
from affine import Affine

from geocap.model.lexicon import Lexicon
from geocap.model.reading import CELL_PX, Caption, Reading

PAINTS = {
    "building": (200, 60, 60),
    "road": (130, 130, 130),
    "tree": (30, 160, 40),
    "water": (30, 60, 200),
    None: (240, 240, 240),
}


class PaintModel:
    """Scores each cell by the paints in it. The caption names the tile's commonest noun."""

    nouns = tuple(filter(None, PAINTS))
    size_px, batch_tiles, default_beam = 224, 16, 1
    resolution_m, preferred_m = (0.25, 1.5), 0.5
    digest, path, device = "0" * 64, Path("paints"), torch.device("cpu")
    lexicon = Lexicon({noun: Lexicon.read().phrases[noun] for noun in filter(None, PAINTS)})

    def __init__(self):
        self.batches = []  # the number of tiles in each call

    def read(self, tiles, valid, *, beam, masks):
        self.batches.append(len(tiles))
        return [self._read(tile) for tile in tiles]

    def score(self, tiles, valid):
        return np.stack([self._read(tile).scores for tile in tiles])

    def _read(self, tile):
        cells = (self.size_px // CELL_PX,) * 2
        found = [cv2.inRange(tile, np.subtract(c, 14), np.add(c, 14)) for c in PAINTS.values()]
        planes = np.stack([cv2.resize(one, cells, interpolation=cv2.INTER_AREA) for one in found])
        scores = (0.02 + 0.9 * planes / 255).astype(np.float32)
        shares = scores[:-1].mean(axis=(1, 2))
        noun = self.nouns[shares.argmax()]
        caption = Caption(f"Mostly {noun}.", shares.max(), ("mostly", noun), (None, noun), None)
        return Reading((caption,), None, scores)


@pytest.fixture
def paint_model():
    return PaintModel()


@pytest.fixture(scope="session")
def painting():
    """1700 x 1000 px, 3 x 2 blocks: a wood with a road, a lake, a house, a shed and a cloud."""
    picture = np.empty((1000, 1700, 3), np.uint8)
    picture[:] = PAINTS["tree"]
    picture[480:520] = PAINTS["road"]
    cv2.circle(picture, (750, 780), 180, PAINTS["water"], -1)
    picture[100:160, 720:800] = PAINTS["building"]
    picture[300:308, 300:308] = PAINTS["building"]
    picture[100:200, 1300:1400] = PAINTS[None]
    return picture


@pytest.fixture
def write_scene(tmp_path):
    """Writes a picture at 0.5 m on UTM 33N's central meridian, `at` pixels from the origin."""

    def write(picture, name="scene.tif", at=(0, 0), **profile):
        transform = Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000) @ Affine.translation(*at)
        height, width, _ = picture.shape
        profile = {"crs": "EPSG:32633", "transform": transform, "dtype": "uint8"} | profile
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        with rasterio.open(path, "w", "GTiff", width, height, 3, **profile) as scene:
            scene.write(picture.transpose(2, 0, 1))
        return path

    return write
