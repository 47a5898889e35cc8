"""Loops that numba compiles."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Cached on disk. Sums may be reordered and divisions go unchecked, so that loops vectorise."""
    return cast(Function, numba.njit(cache=True, fastmath=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """Compiled into each caller, where a call would cost more than the work."""
    return cast(Function, numba.njit(inline="always")(function))
