"""Starting and ending the process quickly."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Keep the garbage collector away from the objects that imports make, none of them garbage.

    It would go through them many times on the way in and out, for a fifth of a small job's time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)  # for what libraries import on first use
