from itertools import product

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio import features

from geocap.vector.joining import Joiner
from geocap.vector.pieces import Piece, TileCaption, areas_in

TILE = TileCaption(0, "A tile.", 0.5, ())


def shapes(labels, left=0, top=0):
    found = features.shapes(labels, labels > 0)
    return [
        (shapely.affinity.translate(shapely.geometry.shape(shape), left, top), str(value))
        for shape, value in found
    ]


def join(labels, joiner):
    """The features given after each block of 6 x 6, and then at the end."""
    for top, left in product(range(0, labels.shape[0], 6), range(0, labels.shape[1], 6)):
        found = shapes(labels[top : top + 6, left : left + 6].copy(), left, top)
        pieces = [Piece(shape, noun, left, {TILE: shape.area}, 0) for shape, noun in found]
        if pieces:
            yield joiner.add((left, top, left + 6, top + 6), pieces)
    yield list(joiner.finish())


@given(st.integers(0, 10**6))
def test_joined_blocks_are_the_polygons_of_the_whole(seed):
    random = np.random.default_rng(seed)
    labels = random.choice(3, (24, 24), p=[0.1, 0.65, 0.25]).astype(np.uint8)
    labels *= (random.random((4, 4)) > 0.2).repeat(6, 0).repeat(6, 1)
    joined = [piece for pieces in join(labels, Joiner()) for piece in pieces]

    expected = shapes(labels)
    assert len(joined) == len(expected)
    for piece in joined:
        assert piece.polygon.is_valid and piece.area_px == piece.polygon.area
        assert any(noun == piece.noun and shape.equals(piece.polygon) for shape, noun in expected)


def test_a_feature_is_given_once_whole_with_its_mean_score():
    labels = np.zeros((6, 18), np.uint8)
    labels[2, 3:7] = labels[4, 14] = 1
    first, (feature,), *_ = join(labels, Joiner())
    assert first == [] and feature.score == (3 * 0 + 1 * 6) / 4


def test_features_stop_growing_at_the_limit():
    labels = np.ones((30, 30), np.uint8)
    joined = [piece.polygon for pieces in join(labels, Joiner(20)) for piece in pieces]
    assert len(joined) > 1 and shapely.get_num_coordinates(joined).max() <= 20
    assert shapely.area(joined).sum() == shapely.union_all(joined).area == 900


@given(st.integers(0, 10**6))
def test_areas_in_boxes_are_geoss(seed):
    points = np.random.default_rng(seed).uniform(0, 20, (5, 12, 2))
    polygons = shapely.concave_hull(shapely.multipoints(points), 0.3).tolist()
    polygons = np.array([*polygons, shapely.Point(9, 9).buffer(8) - shapely.box(7, 7, 12, 12)])
    boxes = [(0, 0, 10, 10), (10, 3, 15, 20), (30, 0, 40, 20)]
    expected = shapely.area(
        shapely.intersection(polygons[:, None], shapely.box(*np.array(boxes).T))
    )
    assert areas_in(polygons, boxes) == pytest.approx(expected)
