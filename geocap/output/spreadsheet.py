"""What a CSV needs, to be shown as it is by a spreadsheet."""

ENCODING = "utf-8-sig"  # without the mark, Excel garbles accents


def as_text(cell: str) -> str:
    """Text that would be run as a formula gets an apostrophe in front."""
    runs = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs else cell
