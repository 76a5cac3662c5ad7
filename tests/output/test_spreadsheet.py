import io

import pytest

from geocap.output.spreadsheet import as_text, write_rows


@pytest.mark.parametrize("cell", ["=1+1", " @SUM(A1)", "-2+3", "+31 20", "-1.png", "\tx"])
def test_a_formula_is_marked_as_text(cell):
    assert as_text(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["-123.25", "-7", "007", "a=b", ""])
def test_numbers_and_plain_text_are_left_alone(cell):
    assert as_text(cell) == cell


def test_rows_have_their_text_quoted_and_their_numbers_bare():
    write_rows(file := io.StringIO(), ["=name", "n"], [["a;=b", -1.5], ["=c", None]])
    assert file.getvalue() == '\'=name,n\n"a;=b",-1.5\n"\'=c",""\n'
