"""What the user can say about how imagery is read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from geocap.errors import SettingsError
from geocap.imagery.scale import TileSize, parse_tile_size


def parse_bidx(bidx: str | int | Sequence[int]) -> tuple[int, int, int]:
    """Red, green and blue band numbers. One number means that band, as grey."""
    text = bidx if isinstance(bidx, str) else str(bidx).strip("[]()")
    parts = [part for part in re.split(r"[\s,;]+", text) if part]
    if len(parts) not in (1, 3) or not all(re.fullmatch(r"0*[1-9][0-9]{0,4}", p) for p in parts):
        raise SettingsError(
            f"--bidx {text!r} does not name the red, green and blue bands. Give three numbers "
            "counted from 1, as in 3,2,1, or one for a grey picture."
        )
    red, green, blue = (int(part) for part in parts * (3 // len(parts)))
    return red, green, blue


@dataclass(frozen=True)
class ReadOptions:
    bidx: tuple[int, int, int] | None = None
    crs: str | None = None  # for scenes that carry none
    tile_size: TileSize | None = None

    @classmethod
    def parse(
        cls,
        bidx: str | int | Sequence[int] | None = None,
        crs: object = None,
        tile_size: str | TileSize | None = None,
    ) -> Self:
        """From what a user typed, or passed in Python."""
        return cls(
            None if bidx is None else parse_bidx(bidx),
            None if crs is None else str(crs).strip(),
            None if tile_size is None else parse_tile_size(str(tile_size)),
        )
