"""Drive both stages over the workers, saving the first so that a broken run can go on."""

from collections import deque
from collections.abc import Iterator, Sequence

from geocap.pipeline.blocks import Block, MappedBlock, map_block
from geocap.pipeline.plan import Plan
from geocap.pipeline.progress import Reporter
from geocap.pipeline.resume import SavedWork
from geocap.pipeline.settings import RunSettings
from geocap.pipeline.tiles import Batch, read_packed
from geocap.pipeline.workers import Workers

# How far the reading has come: all tiles of earlier plans, and of this plan above this pixel row.
Frontier = tuple[int, int]


def map_plans(
    plans: Sequence[Plan],
    settings: RunSettings,
    workers: Workers,
    saved: SavedWork,
    reporter: Reporter,
) -> Iterator[MappedBlock]:
    """The blocks that have data, in reading order. Each is mapped once its tiles are read."""
    frontiers = _read(plans, settings, workers, saved, reporter)
    return workers.map(map_block, _blocks(plans, frontiers, saved))


def _key(plan: Plan, tile_index: int) -> str:
    return str(plan.first_tile_id + tile_index)


def _checksum_key(plan: Plan, tile_index: int) -> str:
    return f"{_key(plan, tile_index)} checksum"


def _read(
    plans: Sequence[Plan],
    settings: RunSettings,
    workers: Workers,
    saved: SavedWork,
    reporter: Reporter,
) -> Iterator[Frontier]:
    total = sum(plan.tile_count for plan in plans)
    found = [
        sum(_key(plan, tile.index) in saved for _, tiles in plan.batches() for tile in tiles)
        if saved.resumed
        else 0
        for plan in plans
    ]
    if any(found):
        reporter.note(f"Resuming: {sum(found):,} of {total:,} tiles were read by an earlier run.")
    done = sum(count for count, plan in zip(found, plans, strict=True) if not plan.mosaic.remote)
    reporter.progress("Tiles", done, total)
    under_way: deque[tuple[int, int, int]] = deque()  # the frontier, and the number of tiles

    def batches() -> Iterator[Batch]:
        for number, plan in enumerate(plans):
            for box, tiles in plan.batches():
                # GDAL does not pass on a server's ETag, so only the pixels show a change there.
                if not plan.mosaic.remote:
                    tiles = [tile for tile in tiles if _key(plan, tile.index) not in saved]
                if tiles:
                    under_way.append((number, box.top, len(tiles)))
                    sums = {one.index: saved.get(_checksum_key(plan, one.index)) for one in tiles}
                    yield Batch(plan.mosaic, tuple(tiles), settings.beam, settings.masks, sums)

    for packed in workers.map(read_packed, batches()):
        number, top, count = under_way.popleft()
        saved.put(
            {_key(plans[number], tile.index): tile.record for tile in packed}
            | {_checksum_key(plans[number], tile.index): tile.checksum for tile in packed}
        )
        done += count
        reporter.progress("Tiles", done, total)
        yield number, top
    yield len(plans), 0


def _blocks(
    plans: Sequence[Plan], frontiers: Iterator[Frontier], saved: SavedWork
) -> Iterator[Block]:
    frontier = (0, 0)
    for number, plan in enumerate(plans):
        for box in plan.blocks():
            near = box.grown(plan.rules.reach_px)
            while frontier < (number, near.bottom):
                frontier = next(frontiers)
            found = ((tile, saved.get(_key(plan, tile.index))) for tile in plan.grid.tiles_in(near))
            records = tuple((tile, packed) for tile, packed in found if packed)
            if any(box.holds(tile.core) for tile, _ in records):
                yield Block(number, box, plan.grid.box, records, plan.rules, plan.area_near(box))
                # A row of blocks is ready all at once. Keep reading meanwhile, or the workers
                # would wait for the writer.
                frontier = next(frontiers, frontier)
    for _ in frontiers:  # tiles beside the last block, so that progress reaches its total
        pass
