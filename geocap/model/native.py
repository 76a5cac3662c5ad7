"""Compiling loops with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def native(*, fastmath: bool = False) -> Callable[[_Function], _Function]:
    """Compile a function on first use, to run without the GIL."""

    def decorate(function: _Function) -> _Function:
        try:
            compiled = numba.njit(function, cache=True, nogil=True, fastmath=fastmath)
        except RuntimeError:  # a read-only install and no home folder, as in many containers
            compiled = numba.njit(function, nogil=True, fastmath=fastmath)
        return cast(_Function, compiled)

    return decorate
