import numpy as np
import pytest

from geocap.imagery.grid import ALIGN_PX, OVERLAP_PX, TileGrid
from geocap.model.lexicon import Lexicon
from geocap.model.reading import CELL_PX
from geocap.pipeline.labelling import label_box
from geocap.pipeline.rules import Rules, Selection
from geocap.pipeline.tiles import TileRecord
from geocap.vector.scores import top_scores

LEXICON = Lexicon({"road": [], "tree": []})


def test_tiles_start_on_whole_cells():
    assert ALIGN_PX % CELL_PX == 0 == OVERLAP_PX % ALIGN_PX


def test_where_tiles_disagree_the_surer_one_reaches_past_the_cut():
    grid = TileGrid(2 * 224 - OVERLAP_PX, 224, 224)
    cells = np.ones((224 // CELL_PX,) * 2, np.float32)
    records = [
        TileRecord(
            tile,
            np.zeros((224, tile.core.width), np.int32),
            scores=top_scores(np.stack([road * cells, (1 - road) * cells, 0 * cells])),
        )
        for tile, road in zip(grid.tiles_in(grid.box), (1.0, 0.4), strict=True)
    ]
    rules = Rules(Selection(frozenset(LEXICON.nouns), False), 0, 0)
    labels, scores = label_box(grid.box, records, grid.box, LEXICON, rules)

    # Road leads while w + 0.4 (1 - w) > 0.5: until the first tile's weight w falls to a sixth.
    assert (labels == 1).sum(axis=1) == pytest.approx(224 - OVERLAP_PX / 6, abs=1)
    assert scores[0, [0, -1]] == pytest.approx([1, 0.6], abs=0.01)
