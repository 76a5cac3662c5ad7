"""Try each thing that geocap needs, and say what to do about those that fail."""

import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec

from geocap import __version__
from geocap.errors import GeocapError
from geocap.model.cache import cache_dir  # before onnxruntime: see geocap/model/__init__.py

_LIBRARIES = (
    "numpy", "torch", "timm", "onnx", "onnxruntime", "cv2", "numba",
    "rasterio", "shapely", "pyproj", "pyogrio", "geopandas",
)  # fmt: skip
_EXTRAS = {"dask": "distributed", "parquet": "pyarrow", "scores": "pycocoevalcap"}
_GIS_VARIABLES = ("PROJ_LIB", "PROJ_DATA", "GDAL_DATA", "GDAL_DRIVER_PATH")
_REINSTALL = "Install geocap again, in a new virtual environment."


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    is_problem: bool = False


def diagnose(model: str | None, backbone: str | None, device: str) -> Iterator[Finding]:
    """Findings as they come: the first use of a model downloads and compiles its backbone."""
    yield Finding("geocap", __version__)
    yield Finding("Python", f"{platform.python_version()} at {sys.executable}")
    yield Finding("system", f"{platform.platform()}, {os.cpu_count()} cores")
    libraries = []
    for name in _LIBRARIES:
        libraries.append(_tried(name, partial(_version, name), _REINSTALL))
        yield libraries[-1]
    if any(finding.is_problem for finding in libraries):
        return
    yield Finding("extras", _extras())
    foreign = " and ".join(name for name in _GIS_VARIABLES if name in os.environ)
    unset = f"Unset {foreign}, which may belong to another GIS program."
    yield _tried("GDAL", _gdal, unset if foreign else _REINSTALL)
    yield _tried("device", partial(_device, device), "Try --device cpu.")
    yield _tried("cache", _cache, "Set GEOCAP_CACHE to a folder that you can write to.")
    yield _tried("model", partial(_model, model, backbone, device), _REINSTALL)


def _tried(subject: str, check: Callable[[], str], remedy: str) -> Finding:
    try:
        return Finding(subject, check())
    except GeocapError as error:
        return Finding(subject, str(error), is_problem=True)
    except Exception as error:  # noqa: BLE001 - a broken installation can raise anything
        cause = " ".join(str(error).split()).rstrip(".")
        return Finding(subject, f"{cause} ({type(error).__name__}). {remedy}", is_problem=True)


def _version(library: str) -> str:
    return str(import_module(library).__version__)


def _extras() -> str:
    return ", ".join(
        f"{extra} {'yes' if find_spec(library) else 'no'}" for extra, library in _EXTRAS.items()
    )


def _gdal() -> str:
    import pyproj
    import rasterio

    with rasterio.Env():  # each library has a PROJ of its own, which must find its own database
        rasterio.CRS.from_epsg(32633)
    pyproj.CRS.from_epsg(32633)
    return f"{rasterio.__gdal_version__}, with PROJ {rasterio.__proj_version__}"


def _device(name: str) -> str:
    import torch

    from geocap.model.runtime import choose_device

    device = choose_device(name)
    if device.type == "cuda":
        return f"cuda, {torch.cuda.get_device_name(device)}"
    if name == "auto" and shutil.which("nvidia-smi"):
        return "cpu. To use the NVIDIA card, install a CUDA build of torch that suits its driver."
    return device.type


def _cache() -> str:
    folder = cache_dir()
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    return f"{folder}, {shutil.disk_usage(folder).free / 1e9:.1f} GB free"


def _model(path: str | None, backbone: str | None, device: str) -> str:
    import numpy as np

    from geocap.model.loading import load_model

    model = load_model(path, device=device, backbone=backbone)
    model.caption(np.full((model.size_px, model.size_px, 3), 128, np.uint8))
    return f"{path or 'default'}, {len(model.nouns)} nouns, sha256 {model.digest[:12]}; it runs"
