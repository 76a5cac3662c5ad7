import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rasterio import features
from shapely.geometry import shape

from geocap.vector.labels import NODATA
from geocap.vector.patches import Patches, sieve

rasters = arrays(np.uint8, (14, 17), elements=st.sampled_from([0, 1, 2, NODATA]))


@given(rasters)
def test_patches_are_gdals(labels):
    patches = Patches.of(labels)
    expected = sorted((value, shape(outline).area) for outline, value in features.shapes(labels))
    assert sorted(zip(patches.labels, patches.sizes_px, strict=True)) == expected
    assert (patches.labels[patches.ids] == labels).all()


@given(rasters, st.integers(0, 20))
def test_sieving_leaves_no_small_noun_and_changes_nothing_else(labels, min_px):
    labels = np.pad(labels, 1, constant_values=NODATA)
    before, sieved = Patches.of(labels), labels.copy()
    sieve(sieved, min_px)

    after = Patches.of(sieved)
    assert (after.sizes_px[np.isin(after.labels, [1, 2])] >= min_px).all()
    assert (before.sizes_px[before.ids[sieved != labels]] < min_px).all()
    assert ((sieved == NODATA) == (labels == NODATA)).all()


def test_a_small_patch_goes_to_its_longest_border_unless_it_may_go_on():
    labels = np.array([[1, 1, 2, 2, 4], [1, 3, 3, 2, 2], [1, 1, 1, 2, 2]], np.uint8)
    sieve(labels, 3)
    assert labels.tolist() == [[1, 1, 2, 2, 4], [1, 1, 1, 2, 2], [1, 1, 1, 2, 2]]


def test_the_commonest_value_of_each_patch():
    patches = Patches.of(np.array([[1, 1, 1, 2, 2, 2]], np.uint8))
    assert patches.commonest(np.array([[7, 5, 5, 5, 9, 9]], np.int32)).tolist() == [5, 9]
