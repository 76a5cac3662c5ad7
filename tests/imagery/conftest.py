import warnings
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine

from geocap.imagery.opening import open_mosaics
from geocap.imagery.options import ReadOptions

# On the zone's central meridian, so that grid north is true north.
HALF_METRE = Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)


@pytest.fixture(scope="session")
def scale():
    return SimpleNamespace(size_px=224, resolution_m=(0.25, 1.5), preferred_m=0.35)


@pytest.fixture(scope="session")
def photo():
    """A smooth random picture, (3, rows, columns), with no black and no white."""

    def make(height=400, width=480, seed=0):
        coarse = np.random.default_rng(seed).uniform(
            60, 200, (height // 10 + 2, width // 10 + 2, 3)
        )
        smooth = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
        return np.ascontiguousarray(smooth.clip(30, 240).astype(np.uint8).transpose(2, 0, 1))

    return make


@pytest.fixture
def write(tmp_path):
    def save(pixels, name="scene.tif", *, edit=None, **profile):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        count, height, width = pixels.shape
        profile = {"crs": "EPSG:32633", "transform": HALF_METRE} | profile
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.open(
                path, "w", count=count, height=height, width=width, dtype=pixels.dtype, **profile
            ) as dataset,
        ):
            if edit:
                edit(dataset)
            dataset.write(pixels)
        return path

    return save


@pytest.fixture(scope="session")
def mosaic_of(scale):
    def open_one(scenes, **options):
        (mosaic,) = open_mosaics(scenes, scale, ReadOptions.parse(**options))
        return mosaic

    return open_one


@pytest.fixture(scope="session")
def read(mosaic_of):
    """The whole of a scene's working grid, with `planes` in the order that files have."""

    def whole(scenes, **options):
        mosaic = mosaic_of(scenes, **options)
        pixels = mosaic.read(0, 0, mosaic.frame.width, mosaic.frame.height)
        mosaic.close()
        return SimpleNamespace(**vars(pixels), planes=pixels.rgb.transpose(2, 0, 1), mosaic=mosaic)

    return whole
