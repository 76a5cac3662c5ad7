import pytest

from geocap.errors import VectorError
from geocap.output.stamp import as_description, read_tags

LATER = {"GEOCAP_FORMAT_VERSION": "2"}


@pytest.mark.parametrize("metadata", [LATER, {"DESCRIPTION": as_description(LATER)}])
def test_a_later_format_is_refused(metadata):
    with pytest.raises(VectorError, match="Upgrade"):
        read_tags(metadata)


@pytest.mark.parametrize("words", ["Made by geocap", "2024", '"quoted"', "[1]"])
def test_a_description_in_words_adds_no_tags(words):
    assert read_tags({"DESCRIPTION": words}) == {"DESCRIPTION": words}
