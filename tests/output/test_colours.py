import itertools
import math

from hypothesis import given
from hypothesis import strategies as st

from geocap.output.colours import noun_colour


def test_the_default_nouns_can_be_told_apart(model):
    for first, second in itertools.combinations(model.nouns, 2):
        assert math.dist(noun_colour(first), noun_colour(second)) > 25, (first, second)


@given(st.text())
def test_any_noun_has_a_colour(noun):
    assert all(0 <= channel <= 255 for channel in noun_colour(noun))
