from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from geocap.imagery.grid import ALIGN_PX, OVERLAP_PX, Box, TileGrid

sides = st.integers(1, 1500)


@given(sides, sides)
def test_cores_partition_the_grid_and_lie_in_their_windows(width, height):
    grid = TileGrid(width, height, 224)
    owners = np.zeros((height, width), int)
    tiles = grid.tiles_in(grid.box)
    for tile in tiles:
        owners[tile.core.within(grid.box)] += 1
        assert tile.window.holds(tile.core.grown(OVERLAP_PX // 2).overlap(grid.box))
        assert tile == grid.tile_at(tile.core.left, tile.core.bottom - 0.5)
    assert (owners == 1).all()
    assert [tile.index for tile in tiles] == list(range(len(grid)))


@given(st.integers(224, 50_000))
def test_the_fewest_tiles_end_flush_with_the_edge(width):
    grid = TileGrid(width, 1, 224)
    windows = [tile.window for tile in grid.tiles_in(grid.box)]
    assert 0 <= windows[-1].right - width < ALIGN_PX
    assert all(one.right - other.left >= OVERLAP_PX for one, other in pairwise(windows))
    assert (len(windows) - 1) * (224 - OVERLAP_PX) + OVERLAP_PX < width


@given(sides, sides, sides, sides)
def test_a_part_has_the_blocks_of_the_whole_that_it_overlaps(left, top, width, height):
    grid, part = TileGrid(2000, 1400, 224), Box(left, top, left + width, top + height)
    overlaps = {block: block.overlap(part) for block in grid.blocks(3, grid.box)}
    expected = [block for block, common in overlaps.items() if common.width and common.height]
    assert list(grid.blocks(3, part)) == expected
