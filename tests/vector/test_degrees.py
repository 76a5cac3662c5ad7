import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from rasterio import Affine, features

from geocap.vector.degrees import in_degrees

HALF_WORLD_M = 20_037_508.342789244


def to_degrees(crs):
    return Transformer.from_crs(crs, "OGC:CRS84", always_xy=True).transform


@pytest.mark.parametrize(
    ("crs", "centre", "pixel"),
    [
        (3031, (0, 0), 30),  # the south pole is a corner of the pixels
        (3031, (0, 11), 30),  # it is on an edge
        (3413, (7, 11), 30),  # the north pole is inside one
        (3031, (0, -900_000), 30),
        (3857, (HALF_WORLD_M, -2e6), 30),
        (3857, (-HALF_WORLD_M + 7, 9e6), 30),
        (32760, (819_452, 8_117_998), 30),
        (4326, (180, -17), 3e-4),
        (4326, (250, 40), 3e-4),
    ],
)
@given(seed=st.integers(0, 10**6))
def test_every_point_stays_in_its_own_polygon(crs, centre, pixel, seed):
    random = np.random.default_rng(seed)
    labels = (random.random((8, 8)) < 0.7).astype(np.uint8)
    place = Affine.translation(*centre) @ Affine.scale(pixel, -pixel) @ Affine.translation(-4, -4)
    polygons = np.array(
        [shapely.geometry.shape(one) for one, _ in features.shapes(labels, transform=place)]
    )
    convert = to_degrees(crs)
    moved = in_degrees(polygons, convert)

    assert shapely.is_valid(moved).all()
    assert shapely.is_ccw(shapely.get_exterior_ring(shapely.get_parts(moved))).all()
    assert shapely.covers(shapely.box(-180, -90, 180, 90), moved).all()
    # In and around the scene, and 15 cm or more from any edge.
    x, y = place @ (random.integers(-1, 9, (2, 400)) + random.uniform(0.005, 0.995, (2, 400)))
    longitudes, latitudes = convert(x, y)
    found = shapely.contains_xy(moved[:, None], (longitudes + 180) % 360 - 180, latitudes)
    assert (found == shapely.contains_xy(polygons[:, None], x, y)).all()


def test_the_whole_world_stays_whole():
    world = shapely.box(-180, -90, 180, 90)
    assert in_degrees(np.array([world]), to_degrees(4326))[0].equals(world)


def test_short_edges_get_no_more_vertices():
    field = shapely.box(500_000, 5_000_000, 500_100, 5_000_100)
    assert shapely.get_num_coordinates(in_degrees(np.array([field]), to_degrees(32633))) == [5]
