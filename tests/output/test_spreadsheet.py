import pytest

from geocap.output.spreadsheet import as_text


@pytest.mark.parametrize("cell", ["=1+1", " @SUM(A1)", "-2+3", "+31 20", "-1.png", "\tx"])
def test_a_formula_is_marked_as_text(cell):
    assert as_text(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["-123.25", "-7", "007", "a=b", ""])
def test_numbers_and_plain_text_are_left_alone(cell):
    assert as_text(cell) == cell
