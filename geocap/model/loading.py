"""Loading a model for use."""

import os
from pathlib import Path

from geocap.model.backbone import chosen_weights
from geocap.model.model import Model
from geocap.model.runtime import choose_device


def default_model_path() -> Path:
    return Path(__file__).parent / "data" / "default.safetensors"


def load_model(
    path: str | os.PathLike[str] | None = None,
    *,
    device: str = "auto",
    backbone: str | os.PathLike[str] | None = None,
    exact: bool = False,
) -> Model:
    """Load a file written by `geocap train`, or the model that ships with geocap.

    `backbone` is a folder that holds the backbone's model.safetensors; without one it comes from
    the Hugging Face hub, once. `exact` runs in float32, not int8 or half precision.
    """
    file = Path(path).expanduser() if path else default_model_path()
    return Model(file, choose_device(device), chosen_weights(backbone), exact=exact)
