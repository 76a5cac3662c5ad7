"""The folder of compiled models and cached features. All of it can be rebuilt."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from geocap.errors import ModelError


def cache_dir() -> Path:
    return Path(os.environ.get("GEOCAP_CACHE") or platformdirs.user_cache_dir("geocap", False))


@contextmanager
def caching(path: Path) -> Iterator[Path]:
    """Gives a file to write, which then appears at `path` whole or not at all."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            yield (unfinished := Path(folder, path.name))
            unfinished.replace(path)
    except OSError as error:
        raise ModelError(
            f"Cannot write to geocap's cache in {cache_dir()} ({error.strerror or error}). "
            "Set GEOCAP_CACHE to a folder that you can write to, and that has room."
        ) from error
