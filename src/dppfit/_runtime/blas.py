"""Holds BLAS to one thread, so that its results are the same whichever thread calls it."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

LARGEST_WITHOUT_BLAS_THREADS = 48
_NO_LIMIT = nullcontext()


@functools.cache
def _libraries() -> dict[bool, list[Any]]:
    """By whether threadpoolctl limits them for one thread, as it does MKL and OpenMP builds."""
    import scipy.linalg  # noqa: F401  (loaded first, so that its BLAS is found)
    from threadpoolctl import ThreadpoolController

    found: dict[bool, list[Any]] = {False: [], True: []}
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        layer = getattr(library, "threading_layer", None)
        found[library.internal_api == "mkl" or layer == "openmp"].append(library)
    return found


def _set_threads(library: Any, count: int) -> bool:
    """Whether it took effect. threadpoolctl lets only one thread at a time set OpenBLAS's count,
    so that right is given back at once: another thread may be the one to restore it."""
    library.set_num_threads(count)
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()
    return bool(library.get_num_threads() == count)


class _Hold:
    """The first user lowers the libraries' counts, and the last restores them."""

    def __init__(self, per_thread: bool) -> None:
        self._per_thread = per_thread
        self._users = 0
        self._lowered: list[tuple[Any, int]] = []

    def take(self) -> None:
        if not self._users:
            counts = [(each, each.get_num_threads()) for each in _libraries()[self._per_thread]]
            self._lowered = [(each, n) for each, n in counts if n != 1 and _set_threads(each, 1)]
        self._users += 1

    def release(self, n_left: int | None = None) -> None:
        self._users = self._users - 1 if n_left is None else n_left
        while self._lowered and not self._users:
            _set_threads(*self._lowered.pop())


class _ThreadHold(_Hold, threading.local):
    """Each thread has its own users and counts."""


class _BlasLimit:
    """A re-entrant context in which BLAS uses one thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shared, self._own = _Hold(per_thread=False), _ThreadHold(per_thread=True)

    def __enter__(self) -> None:
        with self._lock:
            self._own.take()
            self._shared.take()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._shared.release()
            self._own.release()

    def reset_in_child(self) -> None:
        """Only the thread that forked is left."""
        self._lock = threading.Lock()
        self._shared.release(n_left=self._own._users)


single_blas_thread = _BlasLimit()
os.register_at_fork(after_in_child=single_blas_thread.reset_in_child)


def blas_for(n_rows: int) -> AbstractContextManager[None]:
    """`single_blas_thread`, unless the matrices are too small for BLAS to use threads on them."""
    return single_blas_thread if n_rows > LARGEST_WITHOUT_BLAS_THREADS else _NO_LIMIT


def current_limits() -> Callable[[], object]:
    """A call that gives another thread the limits that this one has now."""
    counts = [(library, library.get_num_threads()) for library in _libraries()[True]]
    return lambda: [library.set_num_threads(count) for library, count in counts]
