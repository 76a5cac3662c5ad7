"""Views with their frozen features and regions, kept on disk so that each is encoded once."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geocap.model.cache import cache_dir, caching
from geocap.model.config import SIZE_PX, DecoderConfig, EncoderConfig
from geocap.model.reading import CELL_PX
from geocap.model.regions import region_weights, selective_search
from geocap.model.runtime import Forward
from geocap.pipeline.progress import Reporter
from geocap.training.dataset import Dataset
from geocap.training.views import VIEWS_VERSION, WHOLE_KINDS, Kind, draw_view

_SHARD_VIEWS = 64
_CELLS = SIZE_PX // CELL_PX
# A byte a feature. Its rounding is about as coarse as the int8 encoder's own.
_STORED = torch.float8_e4m3fn
_DECODED = torch.arange(256, dtype=torch.uint8).view(_STORED).float().numpy()


@dataclass(frozen=True)
class Views:
    """One view of each of some examples of a data set."""

    dataset: Dataset
    kind: Kind
    records: Sequence[np.void]  # mapped from the cache, not read


def stack(records: Sequence[np.void], field: str) -> Tensor:
    values = np.stack([record[field] for record in records])
    return torch.from_numpy(_DECODED.take(values) if field == "features" else values)


@dataclass(frozen=True)
class FeatureCache:
    encode: Forward
    key: str  # of the encoder's weights and arithmetic
    encoder: EncoderConfig
    decoder: DecoderConfig
    jobs: int

    def all_views(
        self, plan: Sequence[tuple[Dataset, Kind, int]], reporter: Reporter
    ) -> list[Views]:
        total, done = sum(len(_chosen(dataset, kind)) for dataset, kind, _ in plan), 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            reporter.progress("features", done, total)

        return [self.views(dataset, kind, draw, advance) for dataset, kind, draw in plan]

    def views(
        self, dataset: Dataset, kind: Kind, draw: int, advance: Callable[[int], None]
    ) -> Views:
        """The `draw`-th view of that kind of each example."""
        chosen = _chosen(dataset, kind)
        search = self.decoder.regions, self.decoder.region_px, self.decoder.size_weight
        recipe = VIEWS_VERSION, self.key, search, dataset.classes, dataset.stamps()
        folder = cache_dir() / "features" / hashlib.sha256(repr(recipe).encode()).hexdigest()[:24]
        parts = [chosen[i : i + _SHARD_VIEWS] for i in range(0, len(chosen), _SHARD_VIEWS)]
        records: list[np.void] = []
        with ThreadPoolExecutor(self.jobs) as pool:
            for shard in pool.map(partial(self._shard, folder, dataset, kind, draw), parts):
                records.extend(shard)
                advance(len(shard))
        return Views(dataset, kind, records)

    def _shard(
        self, folder: Path, dataset: Dataset, kind: Kind, draw: int, indices: Sequence[int]
    ) -> NDArray[np.void]:
        path = folder / f"{kind}-{draw}-{indices[0]}.npy"
        if not path.exists():
            records = np.zeros(len(indices), self._layout())
            for record, index in zip(records, indices, strict=True):
                random = np.random.default_rng([zlib.crc32(kind.encode()), draw, index])
                view = draw_view(dataset, index, kind, random)
                record["example"] = index
                record["pixels"] = np.rint(view.picture * 255)
                regions = selective_search(record["pixels"], self.decoder)
                grid = self.encoder.grid
                record["weights"] = region_weights(regions.coarse, self.decoder.regions, grid)
                record["fine"] = _at_cells(regions.fine)
                record["coarse"] = _at_cells(regions.coarse)
                record["values"] = _at_cells(view.values)
                record["sources"] = _at_cells(view.sources)
            features = self.encode(torch.from_numpy(records["pixels"].copy())).cpu()
            limit = torch.finfo(_STORED).max
            records["features"] = features.clamp(-limit, limit).to(_STORED).view(torch.uint8)
            with caching(path) as unfinished:
                np.save(unfinished, records)
        shard: NDArray[np.void] = np.load(path, mmap_mode="r")
        return shard

    def _layout(self) -> np.dtype[np.void]:
        grid = self.encoder.grid
        return np.dtype(
            [
                ("example", np.int64),
                ("pixels", np.uint8, (SIZE_PX, SIZE_PX, 3)),
                ("features", np.uint8, (grid, grid, self.encoder.channels)),
                ("weights", np.float32, (self.decoder.regions, grid**2)),
                ("fine", np.int16, (_CELLS, _CELLS)),
                ("coarse", np.uint8, (_CELLS, _CELLS)),
                ("values", np.int16, (_CELLS, _CELLS)),
                ("sources", np.int32, (_CELLS, _CELLS)),
            ]
        )


def _chosen(dataset: Dataset, kind: Kind) -> list[int]:
    return [
        i for i, example in enumerate(dataset.examples) if example.labels or kind in WHOLE_KINDS
    ]


def _at_cells(array: NDArray[Any]) -> NDArray[Any]:
    centres = ((np.arange(_CELLS) + 0.5) * len(array) / _CELLS).astype(int)
    return array.take(centres, 0).take(centres, 1)
