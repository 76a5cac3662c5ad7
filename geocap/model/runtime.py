"""Running a torch module on one device: ONNX Runtime on a processor, half precision on a GPU."""

import hashlib
import logging
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from geocap.errors import SettingsError
from geocap.model.cache import cache_dir, caching
from geocap.model.config import SIZE_PX, EncoderConfig
from geocap.model.encoder import Encoder

Forward = Callable[..., Tensor]

# Raise this when a module's forward pass changes, so that graphs in the cache are not reused.
_GRAPH_VERSION = 2


def choose_device(name: str) -> torch.device:
    present: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if name == "auto":
        name = "cuda" if present["cuda"]() else "cpu"
    if name not in present:
        raise SettingsError(f"There is no device {name!r}. Choose auto, cpu, cuda or mps.")
    if not present[name]():
        raise SettingsError(f"torch finds no {name} device here. Use --device cpu.")
    return torch.device(name)


def encoder_key(config: EncoderConfig, tuned: dict[str, Tensor]) -> str:
    """A name that changes whenever the encoder's features would."""
    digest = hashlib.sha256(repr((config.sha256, config.layers, config.normalise)).encode())
    for name in sorted(tuned):
        digest.update(tuned[name].cpu().numpy().tobytes())
    return digest.hexdigest()


def prepare_encoder(
    config: EncoderConfig,
    weights: Path | None,
    tuned: dict[str, Tensor],
    device: torch.device,
    *,
    exact: bool = False,
) -> Forward:
    return prepare(
        lambda: Encoder(config, weights, tuned),
        (torch.zeros(1, SIZE_PX, SIZE_PX, 3, dtype=torch.uint8),),
        device,
        key=encoder_key(config, tuned),
        int8=True,
        exact=exact,
    )


def prepare(
    build: Callable[[], nn.Module],
    example: tuple[Tensor, ...],
    device: torch.device,
    *,
    key: str,
    int8: bool = False,
    exact: bool = False,
) -> Forward:
    """The module that `build` makes, ready for batches. `exact` keeps it as plain float32 torch."""
    if device.type == "cpu" and not exact:
        path = cache_dir() / "graphs" / f"{key[:32]}-{_GRAPH_VERSION}.onnx"
        return _compiled(build, example, path, int8)
    module = build().to(device).eval()

    def forward(*inputs: Tensor) -> Tensor:
        half = device.type == "cuda" and not exact
        with torch.no_grad(), torch.autocast(device.type, enabled=half):
            result: Tensor = module(*(tensor.to(device) for tensor in inputs))
        return result.float()

    return forward


def _compiled(
    build: Callable[[], nn.Module], example: tuple[Tensor, ...], path: Path, int8: bool
) -> Forward:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the pipeline runs a call on each core
    options.log_severity_level = 4
    open_graph = partial(onnxruntime.InferenceSession, path, options, ["CPUExecutionProvider"])
    try:
        session = open_graph()
    except Exception:  # noqa: BLE001  Missing or damaged. ONNX Runtime's errors have no root.
        _export(build().eval(), example, path, int8)
        session = open_graph()
    names = [item.name for item in session.get_inputs()]

    def forward(*inputs: Tensor) -> Tensor:
        # One tile a call: int8 takes its scales from the whole input, so in a batch each tile's
        # result would depend on the others.
        arrays = [tensor.numpy() for tensor in inputs]
        results = [
            session.run(None, {name: array[None] for name, array in zip(names, tile, strict=True)})
            for tile in zip(*arrays, strict=True)
        ]
        return torch.from_numpy(np.concatenate([result[0] for result in results]))

    return forward


def _export(module: nn.Module, example: tuple[Tensor, ...], path: Path, int8: bool) -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # The quantizer logs advice through the root logger, which would also install a handler there.
    hush = logging.NullHandler()
    logging.root.addHandler(hush)
    try:
        with caching(path) as graph, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(module, example, graph, dynamo=False, opset_version=20)
            if int8:
                # With 7-bit weights, processors that lack VNNI cannot overflow their 16-bit sums.
                quantize_dynamic(
                    graph,
                    graph,
                    op_types_to_quantize=["MatMul"],
                    weight_type=QuantType.QInt8,
                    per_channel=True,
                    reduce_range=True,
                )
    finally:
        logging.root.removeHandler(hush)
