import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocap.model.config import DecoderConfig
from geocap.model.regions import region_weights, selective_search
from geocap.model.segmentation import segment


def test_segmentation_agrees_with_opencvs(samples):
    image = cv2.GaussianBlur(cv2.imread(str(samples / "tiles/road.jpg")).astype("f4"), (0, 0), 0.8)
    mine = segment(image, 100.0, 100)
    theirs = cv2.ximgproc.segmentation.createGraphSegmentation(0.01, 100, 100).processImage(image)
    joined = [labels[:, 1:] == labels[:, :-1] for labels in (mine, theirs)]
    assert mine.max() == pytest.approx(theirs.max(), rel=0.1)
    # Equal weights are met in another order, which moves some edges.
    assert (~joined[0] & ~joined[1]).sum() / (~joined[1]).sum() > 0.8


def test_the_two_alike_stripes_merge_first():
    tile = np.zeros((224, 224, 3), np.uint8)
    tile[:, :72], tile[:, 72:148], tile[:, 148:] = (200, 20, 20), (200, 20, 140), (20, 220, 250)
    coarse = selective_search(tile, DecoderConfig(regions=2, region_px=224, size_weight=1)).coarse
    assert coarse[100, 30] == coarse[100, 110] != coarse[100, 190]


def test_a_flat_tile_is_one_region():
    assert not selective_search(np.full((224, 224, 3), 90, np.uint8), DecoderConfig()).coarse.any()


@given(st.integers(0, 10_000), st.integers(1, 16))
def test_regions_are_n_connected_unions_of_fine_ones(seed, wanted):
    blocks = np.random.default_rng(seed).integers(0, 256, (7, 7, 3), np.uint8)
    regions = selective_search(blocks.repeat(32, 0).repeat(32, 1), DecoderConfig(regions=wanted))
    assert set(regions.coarse.ravel()) == set(range(wanted))
    pairs = set(zip(regions.fine.ravel(), regions.coarse.ravel(), strict=True))
    assert len(pairs) == regions.fine.max() + 1
    for region in range(wanted):
        inside = (regions.coarse == region).astype(np.uint8)
        assert cv2.connectedComponents(inside, connectivity=4)[0] == 2


def test_weights_are_each_regions_share_of_each_cell():
    coarse = np.zeros((4, 4), np.uint8)
    coarse[0, 0] = coarse[2:, 2:] = 1
    assert region_weights(coarse, 3, 2).tolist() == [[0.75, 1, 1, 0], [0.25, 0, 0, 1], [0] * 4]
