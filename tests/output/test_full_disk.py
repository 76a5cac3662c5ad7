"""A limit on file size stands in for a full disk, which GDAL's drivers can pass over in silence."""

import resource
from functools import partial

import numpy as np
import pytest
import shapely
from affine import Affine
from pyproj import CRS

from geocap.output.formats import convert
from geocap.output.geopackage import GeoPackage
from geocap.output.layers import result_layers
from geocap.output.raster import RasterGrid, write_raster

WKT = CRS(32633).to_wkt()


@pytest.fixture
def package(tmp_path):
    discs = shapely.buffer(shapely.points(np.random.default_rng(0).uniform(0, 900, (200, 2))), 9)
    with GeoPackage(tmp_path / "result.gpkg", result_layers(WKT), {}) as written:
        written.append("masks", discs, {"noun": ["tree"] * len(discs)})
    return tmp_path / "result.gpkg"


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
@pytest.mark.parametrize("suffix", [".fgb", ".geojson", ".tif"])
def test_a_file_cut_short_is_an_error(package, suffix, share):
    grid = RasterGrid.covering([shapely.box(0, 0, 900, 900)], Affine.scale(1, -1))
    write = (
        partial(write_raster, package, grid=grid, crs_wkt=WKT, nouns=["tree"], progress=max)
        if suffix == ".tif"
        else partial(convert, package, result_layers(WKT)[0])
    )
    write(path=(whole := package.with_suffix(suffix)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(whole.stat().st_size * share), limits[1]))
    try:
        with pytest.raises(OSError):
            write(path=whole.with_stem("cut"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
