"""Fresh views with their targets, drawn on every core while a GPU learns from the last ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from geocap.model.lexicon import Lexicon
from geocap.training.dataset import Dataset
from geocap.training.noun_targets import Supervision
from geocap.training.views import Kind, draw_view

_PARCEL_VIEWS = 64  # that a worker draws at a time
_SAMPLE_VIEWS = 200


@dataclass(frozen=True)
class Source:
    dataset: Dataset
    kind: Kind
    share: float  # of all views, in proportion to the other sources'
    gists: Tensor | None = None  # (examples, size): what each image is of, as a whole


class Stream(data.Dataset[dict[str, Tensor]]):
    """View number n is always the same, whichever worker draws it and whenever."""

    def __init__(self, sources: Sequence[Source], lexicon: Lexicon, seed: int) -> None:
        self._sources, self._seed = sources, seed
        self._shares = np.array([source.share for source in sources])
        self.gist_size = max(0 if s.gists is None else s.gists.shape[1] for s in sources)
        self._supervisions = {}
        for dataset in {id(source.dataset): source.dataset for source in sources}.values():
            sample = range(0, len(dataset.examples), len(dataset.examples) // _SAMPLE_VIEWS + 1)
            self._supervisions[id(dataset)] = Supervision(
                dataset, lexicon, plain_records(dataset, sample if dataset.labelled else ())
            )

    def __getitem__(self, number: int) -> dict[str, Tensor]:
        random = np.random.default_rng([self._seed, number])
        source = self._sources[
            random.choice(len(self._shares), p=self._shares / self._shares.sum())
        ]
        index = int(random.integers(len(source.dataset.examples)))
        record = draw_view(source.dataset, index, source.kind, random).fields()
        targets = self._supervisions[id(source.dataset)].targets(
            {**record, "example": index}, source.kind
        )
        gist = torch.zeros(self.gist_size) if source.gists is None else source.gists[index]
        return {**vars(targets), "pixels": torch.from_numpy(record["pixels"]), "gist": gist}

    def epochs(
        self, numbers: range, views: int, jobs: int, device: torch.device
    ) -> Iterator[dict[str, Tensor]]:
        """Each epoch's views, stacked on the device."""
        size = np.gcd(views, _PARCEL_VIEWS).item()
        parcels, workers = views // size, jobs - 1
        loader = data.DataLoader(
            self,
            size,
            sampler=range(numbers.start * views, numbers.stop * views),
            num_workers=workers,
            prefetch_factor=parcels // workers + 1 if workers else None,
            generator=torch.Generator(),  # or it would draw on the one that dropout uses
        )
        drawn = iter(loader)
        for _ in numbers:
            parts = [{n: t.to(device) for n, t in part.items()} for part in islice(drawn, parcels)]
            yield {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def plain_records(dataset: Dataset, indices: Sequence[int]) -> list[dict[str, Any]]:
    return [draw_view(dataset, i, "plain", np.random.default_rng()).fields() for i in indices]
