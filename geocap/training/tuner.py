"""Training an encoder and a noun head together, on views that are never the same twice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from geocap.model.encoder import Encoder
from geocap.model.lexicon import Lexicon
from geocap.model.nouns import NounHead
from geocap.training import noun_loss
from geocap.training.adapters import Adapters
from geocap.training.dataset import Dataset
from geocap.training.grounder import WITH_LABELS
from geocap.training.jolts import TURNS, Shift, exposed, turned
from geocap.training.loop import Stage
from geocap.training.noun_targets import Targets, class_nouns
from geocap.training.overlap import Overlap
from geocap.training.settings import Tuning
from geocap.training.stream import Stream, plain_records
from geocap.training.views import CELLS

_HEAD_RATE = 2e-3
_SHIFT_WEIGHT = 1.0
_GIST_WEIGHT = 0.5
_BY_CELL = ("allowed", "preferred", "weight", "trust")


@dataclass(frozen=True)
class _Batch:
    views: Tensor  # their places in the epoch
    turn: int
    shift: Shift


class Tuner:
    def __init__(
        self,
        encoder: Encoder,
        head: NounHead,
        tuning: Tuning,
        stream: Stream,
        validation: Sequence[Dataset],
        lexicon: Lexicon,
    ) -> None:
        """The encoder is moved to the head's device."""
        self._device = next(head.parameters()).device
        self.adapters = Adapters(encoder, tuning.rank, tuning.rounding)
        self._encoder = encoder.to(self._device)
        self._head = head.to(memory_format=torch.channels_last)
        self._gist = nn.Linear(encoder.config.channels, max(stream.gist_size, 1)).to(self._device)
        self._tuning, self._stream, self._lexicon = tuning, stream, lexicon
        self._validation = [(d, plain_records(d, range(len(d.examples)))) for d in validation]
        self._enough = WITH_LABELS.enough_of(lexicon).to(self._device)
        self._epochs: Iterator[dict[str, Tensor]] | None = None
        self._views: dict[str, Tensor] = {}

    def stage(self, name: str) -> Stage:
        heads = nn.ModuleList([self._head, self._gist])
        groups = [
            {"params": list(self.adapters), "lr": self._tuning.rate, "weight_decay": 0.0},
            {"params": list(heads.parameters()), "lr": _HEAD_RATE, "weight_decay": 0.05},
        ]
        return Stage(
            name, nn.ModuleList([self.adapters, heads]), torch.optim.AdamW(groups, fused=True),
            self._tuning.epochs, True, self._batches, self._loss, self.validate, "mIoU",
            begin=self._begin,
        )  # fmt: skip

    @torch.no_grad()
    def chance(self, tiles: Tensor) -> Tensor:
        """(tiles, rows, columns, planes), on the cells."""
        tiles = tiles.to(self._device)
        with torch.autocast(self._device.type, enabled=self._device.type == "cuda"):
            logits: Tensor = self._head(self._encoder(tiles), tiles)
        return logits.permute(0, 2, 3, 1).float().softmax(3)

    def validate(self) -> float:
        """The mean of the data sets' mIoU, times 100."""
        means = []
        for dataset, records in self._validation:
            overlap = Overlap(class_nouns(dataset, self._lexicon), len(self._lexicon.nouns))
            pixels, values = (np.stack([r[name] for r in records]) for name in ("pixels", "values"))
            batches = torch.from_numpy(pixels).split(self._tuning.batch_views)
            nouns = torch.cat([self.chance(batch).argmax(3) for batch in batches])
            overlap.add(dataset.class_of_value()[values], nouns.cpu().numpy())
            means.append(overlap.mean_iou())
        return 100 * float(np.mean(means))

    def _begin(self, epoch: int) -> None:
        tuning, jobs = self._tuning, torch.get_num_threads()
        self._epochs = self._epochs or self._stream.epochs(
            range(epoch, tuning.epochs), tuning.epoch_views, jobs, self._device
        )
        self._views = next(self._epochs)

    def _batches(self, random: Generator) -> list[_Batch]:
        orders = [random.permutation(self._tuning.epoch_views) for _ in range(self._tuning.passes)]
        places = torch.from_numpy(np.stack(orders)).to(self._device)
        return [
            _Batch(views, int(random.integers(TURNS)), Shift.drawn(random))
            for order in places
            for views in order.split(self._tuning.batch_views)
        ]

    def _loss(self, batch: _Batch) -> Tensor:
        def shifted(by_cell: Tensor) -> Tensor:
            return batch.shift(by_cell.unflatten(1, (CELLS, CELLS))).flatten(1, 2)

        views = {name: tensor[batch.views] for name, tensor in self._views.items()}
        for name in _BY_CELL:
            cells = turned(views[name].unflatten(1, (CELLS, CELLS)), batch.turn).flatten(1, 2)
            views[name] = torch.cat([cells, shifted(cells)])
        targets = Targets(*(views[field.name] for field in fields(Targets)))
        tiles = turned(views["pixels"], batch.turn)
        tiles = torch.cat([exposed(tiles), batch.shift(exposed(tiles))])

        features = self._encoder(tiles)
        logits = noun_loss.by_cell(self._head(features, tiles))
        gist = self._gist(features[: len(batch.views)].mean((1, 2))).float()
        with torch.autocast(self._device.type, enabled=False):
            both = logits.softmax(2)
            chance, moved = both.chunk(2)
            loss = (
                noun_loss.label_loss(both, targets)
                + WITH_LABELS.named * noun_loss.named_loss(chance, targets.named, self._enough)
                + WITH_LABELS.absent * noun_loss.absent_loss(chance, targets.absent)
                # Where the tile grid happens to lie must not change the map.
                + _SHIFT_WEIGHT * noun_loss.disagreement(shifted(chance), moved)
            )
            if self._stream.gist_size:
                # Captions are written from the same features, and need more than the nouns.
                loss = (
                    loss - _GIST_WEIGHT * functional.cosine_similarity(gist, views["gist"]).mean()
                )
        return loss
