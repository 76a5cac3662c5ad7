"""A second look at each block of tiles as a whole, which settles what one tile cannot.

Close up, a dark roof looks like water and a murky river like grass. From afar they do not.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from geocap.imagery.frame import Frame
from geocap.imagery.grid import BLOCK_TILES, OVERLAP_PX, Box, Tile, TileGrid
from geocap.model.lexicon import Lexicon
from geocap.model.reading import CELL_PX

if TYPE_CHECKING:
    from geocap.model.model import Model

# A wide view's pixels may be so many times the coarsest that the model was trained on.
_TOLERANCE = 1.5
# A tile's score is multiplied by (the wide view's / its own) ** _WEIGHT, so views that agree change
# nothing. Both are first raised by _DOUBT, or the wide view would erase a house that the tile is
# sure of, and that is too small to see from afar.
_WEIGHT = 1 / 3
_DOUBT = 0.05


def wide_windows(frame: Frame, tiles: Sequence[Tile], model: "Model") -> dict[Tile, Box]:
    """The square around each tile's block, if its size on the ground is known to suit the model."""
    grid = TileGrid(frame.width, frame.height, model.size_px)
    extent = grid.box.aligned()
    block_px = BLOCK_TILES * (model.size_px - OVERLAP_PX) + OVERLAP_PX
    side = min(block_px, max(extent.width, extent.height))
    pixel_m = frame.pixel_m * side / model.size_px
    if len(grid) == 1 or frame.crs is None or pixel_m > _TOLERANCE * model.resolution_m[1]:
        return {}
    windows = {}
    for tile in tiles:
        first = grid.first_of_block(tile).window
        left = max(min(first.left, extent.right - side), 0)
        top = max(min(first.top, extent.bottom - side), 0)
        windows[tile] = Box(left, top, left + side, top + side)
    return windows


def wide_scores(
    model: "Model", rgb: NDArray[np.uint8], valid: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """A window's scores from one look at all of it, as (planes, rows, columns) on its own cells.

    `rgb` is 0 where it is not valid. The scores sum to less than 1 beside nodata.
    """
    size, cells = (model.size_px,) * 2, (len(rgb) // CELL_PX,) * 2
    mean = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    share = cv2.resize(valid.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    small = np.asarray(cv2.convertScaleAbs(mean / np.maximum(share, 0.5)[..., None]), np.uint8)
    seen = share > 0.5
    (scores,) = model.score(small[None], seen[None])
    scores *= seen[CELL_PX // 2 :: CELL_PX, CELL_PX // 2 :: CELL_PX]
    return np.stack([cv2.resize(plane, cells) for plane in scores], dtype=np.float32)


def reweighed(
    scores: NDArray[np.float32], wide: NDArray[np.float32], lexicon: Lexicon
) -> NDArray[np.float32]:
    """A tile's scores joined with the wide view's, but for small nouns, unseen from afar."""
    large = ~np.array([*lexicon.is_small, False])
    before, result = scores[large] + 1e-12, scores.copy()
    second = wide[large] + before * (1 - wide.sum(0))
    odds = before * ((second + _DOUBT) / (before + _DOUBT)) ** _WEIGHT
    result[large] = odds * (before.sum(0) / odds.sum(0))
    return np.where(large[scores.argmax(0)], result, scores)
