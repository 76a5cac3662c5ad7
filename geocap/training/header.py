"""The header of a table, as a spreadsheet saves it."""

import csv
from collections.abc import Callable, Iterator


def read_header(
    lines: Iterator[str], fits: Callable[[list[str]], bool], wanted: str
) -> tuple[int, str, list[str]]:
    """Read past any title to the header. Gives its line's number, its separator and its names."""
    for number, line in enumerate(lines, 1):
        # Captions are full of commas, so only the header can say what separates the columns.
        separator = max(",;\t|", key=line.count)
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        names = [cell.strip().lower() for cell in cells]
        if fits(names):
            return number, separator, names
    raise ValueError(f"it needs a header that names the columns {wanted}")
