"""What a CSV needs, to be shown as it is by a spreadsheet."""

import re

ENCODING = "utf-8-sig"  # without the mark, Excel garbles accents
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def as_text(cell: str) -> str:
    """Text that would be run as a formula gets an apostrophe in front."""
    runs = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs and not _NEGATIVE_NUMBER.fullmatch(cell) else cell
