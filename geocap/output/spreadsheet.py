"""What a CSV needs, to be shown as it is by a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

ENCODING = "utf-8-sig"  # without the mark, Excel garbles accents
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def write_rows(file: TextIO, names: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """None is an empty cell."""
    csv.writer(file, lineterminator="\n").writerow(map(as_text, names))
    # All text is quoted, or where the separator is a semicolon a name could start a new cell.
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows((as_text(c) if isinstance(c, str) else c for c in row) for row in rows)


def as_text(cell: str) -> str:
    """Text that would be run as a formula gets an apostrophe in front."""
    runs = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs and not _NEGATIVE_NUMBER.fullmatch(cell) else cell
