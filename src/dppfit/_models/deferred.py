"""Work that is put off until it is needed, or put on another thread so that Ctrl-C is heard."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")

# About half a second of LAPACK.
OPERATIONS_BEFORE_A_THREAD = 1e10


class lazy(Generic[T]):
    """A cached property whose arrays are read-only.

    Before Python 3.12, `functools.cached_property` holds one lock for all instances, which stalls
    other threads and can be inherited locked by a forked child. Here a race only repeats work.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(
            self._compute.__name__, frozen(self._compute(instance))
        )
        return value


def frozen(value: T) -> T:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    return value


def interruptible(operations: float, call: Callable[[], T]) -> T:
    """Run a call that releases the GIL but cannot be stopped. After Ctrl-C it ends unobserved."""
    if operations < OPERATIONS_BEFORE_A_THREAD:
        return call()
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1, thread_name_prefix="dppfit")
    try:
        return pool.submit(call).result()
    finally:
        pool.shutdown(wait=False)
