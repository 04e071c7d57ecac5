"""Results that are computed on first use, and then kept read-only."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")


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
            self._compute.__name__, read_only(self._compute(instance))
        )
        return value


def read_only(value: T) -> T:
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    return value
