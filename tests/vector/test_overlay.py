import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from geocap.vector.overlay import Overlay, subdivided


def blob(rng, vertices):
    """A ragged polygon with a hole."""
    angles = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    centre, radii = rng.uniform(0, 30, 2), rng.uniform(8, 10, vertices)
    outline = shapely.Polygon(centre + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)])
    return outline.difference(shapely.Point(centre).buffer(2))


@given(st.integers(0, 2**32))
def test_areas_equal_those_of_plain_intersections(seed):
    rng = np.random.default_rng(seed)
    zones = np.array([blob(rng, 6), blob(rng, 900), shapely.box(0, 0, 40, 40), shapely.Polygon()])
    polygons = np.array([blob(rng, 1500), blob(rng, 5), shapely.box(-20, -20, 60, 60)])
    plain = shapely.area(shapely.intersection(zones[:, None], polygons))
    found = Overlay(zones).areas(polygons, np.array([0, 0, 1]), 2)
    assert found == pytest.approx(np.c_[plain[:, 0] + plain[:, 1], plain[:, 2]], abs=1e-8)


def test_a_large_polygon_is_cut_into_small_ones():
    wood = blob(np.random.default_rng(0), 20_000)
    pieces, owners = subdivided(np.array([shapely.Polygon(), wood]))
    assert shapely.get_num_coordinates(pieces).max() < 1000
    assert shapely.area(pieces).sum() == pytest.approx(wood.area)
    assert set(owners) == {1}
