"""Caption aerial imagery, and map the captions' nouns as polygons."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from geocap.errors import GeocapError

if TYPE_CHECKING:
    from geocap.model.loading import load_model
    from geocap.pipeline.caption import caption
    from geocap.pipeline.cover import cover
    from geocap.pipeline.explain import explain
    from geocap.pipeline.run import run

__version__ = "0.1.0"
__all__ = ["GeocapError", "caption", "cover", "explain", "load_model", "run"]

_HOMES = {
    "caption": "geocap.pipeline.caption",
    "cover": "geocap.pipeline.cover",
    "explain": "geocap.pipeline.explain",
    "load_model": "geocap.model.loading",
    "run": "geocap.pipeline.run",
}


def __getattr__(name: str) -> Any:
    # torch and GDAL take seconds to import, which `geocap --help` must not pay.
    if name not in _HOMES:
        raise AttributeError(f"module 'geocap' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
