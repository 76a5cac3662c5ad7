"""Views with their frozen features and regions, kept on disk so that each is encoded once."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geocap.model.cache import cache_dir, caching
from geocap.model.config import SIZE_PX, DecoderConfig, EncoderConfig
from geocap.model.regions import region_weights, selective_search
from geocap.model.runtime import Forward
from geocap.pipeline.progress import Reporter
from geocap.training.dataset import Dataset
from geocap.training.views import CELLS, VIEWS_VERSION, WHOLE_KINDS, Kind, draw_view, resampled

_SHARD_VIEWS = 64
_CPU = torch.device("cpu")
# A byte a feature. Its rounding is about as coarse as the int8 encoder's own.
_STORED = torch.float8_e4m3fn
_DECODED = torch.arange(256, dtype=torch.uint8).view(_STORED).float().numpy()

Plan = list[tuple[Dataset, Kind, int]]  # which draw of which kind of view


@dataclass(frozen=True)
class Views:
    """One view of each of some examples of a data set."""

    dataset: Dataset
    kind: Kind
    records: Sequence[np.void]  # mapped from the cache, not read


def stack(records: Sequence[np.void], field: str, device: torch.device = _CPU) -> Tensor:
    values = np.stack([record[field] for record in records])
    if field != "features":
        return torch.from_numpy(values).to(device)
    if device.type == "cuda":
        return torch.from_numpy(values).to(device).view(_STORED).float()
    return torch.from_numpy(_DECODED.take(values)).to(device)  # several times as fast as torch


@dataclass(frozen=True)
class FeatureCache:
    encode: Forward
    key: str  # of the encoder's weights and arithmetic
    encoder: EncoderConfig
    decoder: DecoderConfig
    jobs: int

    def all_views(self, plan: Plan, reporter: Reporter) -> list[Views]:
        total, done = sum(len(_chosen(dataset, kind)) for dataset, kind, _ in plan), 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            reporter.progress("features", done, total)

        drawn = [self.views(dataset, kind, draw, advance) for dataset, kind, draw in plan]
        return [views for views in drawn if views.records]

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
                record["pixels"] = view.pixels
                regions = selective_search(record["pixels"], self.decoder)
                grid = self.encoder.grid
                record["weights"] = region_weights(regions.coarse, self.decoder.regions, grid)
                record["fine"] = resampled(regions.fine, CELLS)
                record["coarse"] = resampled(regions.coarse, CELLS)
                record["values"] = resampled(view.values, CELLS)
                record["sources"] = resampled(view.sources, CELLS)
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
                ("fine", np.int16, (CELLS, CELLS)),
                ("coarse", np.uint8, (CELLS, CELLS)),
                ("values", np.int16, (CELLS, CELLS)),
                ("sources", np.int32, (CELLS, CELLS)),
            ]
        )


def _chosen(dataset: Dataset, kind: Kind) -> list[int]:
    return [
        i for i, example in enumerate(dataset.examples) if example.labels or kind in WHOLE_KINDS
    ]
