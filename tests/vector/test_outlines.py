import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import features

from geocap.vector.labels import NODATA
from geocap.vector.outlines import outline


def blobs(seed, size=48):
    """Four labels in blobs, from single pixels up, with some nodata."""
    random = np.random.default_rng(seed)
    noise = random.random((size, size, 4)).astype(np.float32)
    labels = cv2.GaussianBlur(noise, (0, 0), random.uniform(0.3, 4)).argmax(axis=2).astype(np.uint8)
    if seed % 2:
        labels[labels == 3] = NODATA
    return labels


def padded(labels):
    return np.pad(labels, 1, constant_values=NODATA)


@given(st.integers(0, 10**6))
def test_exact_outlines_are_gdals(seed):
    labels = blobs(seed)
    patches, polygons = outline(padded(labels))

    def keys(pairs):
        return sorted((int(v), shapely.simplify(p.normalize(), 0).wkt) for p, v in pairs)

    expected = [(shapely.geometry.shape(shape), v) for shape, v in features.shapes(labels)]
    assert keys(zip(polygons, patches.labels, strict=True)) == keys(expected)


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.sampled_from([0.8, 1.5, 4, 50]))
def test_simplified_outlines_are_valid_and_leave_no_gap_or_overlap(seed, tolerance):
    labels = blobs(seed)
    patches, exact = outline(padded(labels))
    _, polygons = outline(padded(labels), tolerance, min_px=12)

    assert shapely.is_valid(polygons).all()
    assert shapely.coverage_is_valid(polygons)
    assert shapely.area(polygons).sum() == labels.size
    assert shapely.union_all(polygons).equals(shapely.box(0, 0, 48, 48))
    assert (shapely.hausdorff_distance(exact, polygons) <= tolerance + 1e-9).all()
    assert (shapely.area(polygons) >= np.minimum(patches.sizes_px, 12)).all()
    missing = patches.labels == NODATA
    assert shapely.equals(exact[missing], polygons[missing]).all()


def test_a_staircase_becomes_a_line():
    rows, columns = np.mgrid[:90, :90]
    labels = (3 * rows > columns + 60).astype(np.uint8)
    _, polygons = outline(padded(labels), 1.5)
    assert shapely.get_num_coordinates(polygons).max() <= 6
    assert polygons[1].area == pytest.approx(labels.sum(), rel=0.01)


def test_a_vertex_is_kept_where_the_ground_beyond_the_edge_changes():
    labels = np.ones((6, 6), np.uint8)
    labels[0, 3:] = 2
    _, (polygon,) = outline(labels, 1.5)
    assert (2, 0) in polygon.exterior.coords
