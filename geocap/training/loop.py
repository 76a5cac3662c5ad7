"""The training loop: seeded, saved after each epoch, and keeping the best one."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.random import Generator
from torch import Tensor, nn

from geocap.pipeline.progress import Reporter
from geocap.pipeline.resume import SavedWork

_WARM_UP = 0.03  # of a stage that anneals
_MAX_GRADIENT = 5.0


@dataclass(frozen=True)
class Stage:
    name: str
    module: nn.Module
    optimiser: torch.optim.Optimizer
    epochs: int
    anneal: bool
    batches: Callable[[Generator], Sequence[Any]]  # one epoch's
    loss: Callable[[Any], Tensor]
    validate: Callable[[], float]  # higher is better
    measure: str  # what `validate` gives
    from_trained: bool = False  # the weights that it starts from compete for best too


@dataclass(frozen=True)
class Epoch:
    stage: str
    epoch: int
    loss: float
    measure: str
    validation: float


def fit(stage: Stage, seed: int, saved: SavedWork, reporter: Reporter) -> list[Epoch]:
    """Train `stage.module`, and leave it with the weights of its best epoch."""
    module, optimiser = stage.module, stage.optimiser
    device = next(module.parameters()).device
    rates = [group["lr"] for group in optimiser.param_groups]
    history = [Epoch(**row) for row in json.loads(saved.get(f"{stage.name} history") or "[]")]
    if checkpoint := saved.get(f"{stage.name} last"):
        _restore(stage, safetensors.torch.load(checkpoint))
    elif stage.from_trained:
        module.eval()
        history = [Epoch(stage.name, 0, math.nan, stage.measure, stage.validate())]
        saved.put({f"{stage.name} best": _to_bytes(module.state_dict())})

    for epoch in range(history[-1].epoch if history else 0, stage.epochs):
        random = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(random.integers(2**62)))
        batches = stage.batches(random)
        module.train()
        total = torch.zeros((), device=device)
        for step, batch in enumerate(batches):
            done, steps = epoch * len(batches) + step, stage.epochs * len(batches)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * (_annealed((done + 0.5) / steps) if stage.anneal else 1)
            # bfloat16 has float32's range, so the loss needs no scaling.
            with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
                loss = stage.loss(batch)
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(module.parameters(), _MAX_GRADIENT)
            optimiser.step()
            total += loss.detach()
            reporter.progress(stage.name, done + 1, steps)

        module.eval()
        mean = total.item() / len(batches)
        result = Epoch(stage.name, epoch + 1, mean, stage.measure, stage.validate())
        items = {f"{stage.name} last": _to_bytes(_checkpoint(stage))}
        if all(result.validation >= earlier.validation for earlier in history):
            items[f"{stage.name} best"] = _to_bytes(module.state_dict())
        history.append(result)
        items[f"{stage.name} history"] = json.dumps([vars(row) for row in history]).encode()
        saved.put(items)
        reporter.note(
            f"{stage.name} {result.epoch}/{stage.epochs}: loss {mean:.3f}, "
            f"validation {stage.measure} {result.validation:.1f}"
        )

    if best := saved.get(f"{stage.name} best"):
        module.load_state_dict(safetensors.torch.load(best))
    module.eval()
    return history


def _annealed(progress: float) -> float:
    return min(progress / _WARM_UP, (1 + math.cos(math.pi * progress)) / 2)


def _to_bytes(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: t.cpu().contiguous() for name, t in tensors.items()})


def _checkpoint(stage: Stage) -> dict[str, Tensor]:
    moments = stage.optimiser.state_dict()["state"]
    return stage.module.state_dict() | {
        f"{index}/{name}": tensor for index in moments for name, tensor in moments[index].items()
    }


def _restore(stage: Stage, tensors: dict[str, Tensor]) -> None:
    stage.module.load_state_dict({name: t for name, t in tensors.items() if "/" not in name})
    state = stage.optimiser.state_dict()
    parameters = [p for group in stage.optimiser.param_groups for p in group["params"]]
    for key, tensor in tensors.items():
        index, slash, name = key.partition("/")
        if slash:
            # The fused optimiser reads a moment in its parameter's memory layout.
            like = parameters[int(index)] if tensor.dim() else tensor
            state["state"].setdefault(int(index), {})[name] = torch.empty_like(like).copy_(tensor)
    stage.optimiser.load_state_dict(state)
