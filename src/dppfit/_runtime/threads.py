"""Runs nogil kernels on several threads, with BLAS held to one.

Callers cut their work into chunks that do not depend on the number of threads, and combine the
chunks' results in order, so no result depends on it either.
"""

from __future__ import annotations

import functools
import operator
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")

# Handing work to another thread costs about 50 microseconds.
SECONDS_WORTH_A_THREAD = 5e-4
MAX_THREADS = 256
# About half a second of LAPACK.
OPERATIONS_BEFORE_A_THREAD = 1e10
LARGEST_WITHOUT_BLAS_THREADS = 48
_NO_LIMIT = nullcontext()


class _Abandoned(Exception):
    """Unwinds a worker whose caller has failed or been interrupted."""


class _BlasLimit:
    """A re-entrant context in which BLAS uses one thread; the last caller out restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._lowered: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                counts = [(library, library.get_num_threads()) for library in _blas_libraries()]
                self._lowered = [
                    (library, count)
                    for library, count in counts
                    if count != 1 and _set_blas_threads(library, 1)
                ]
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore()

    def _restore(self) -> None:
        while self._lowered:
            _set_blas_threads(*self._lowered.pop())

    def reset_in_child(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._restore()


def _set_blas_threads(library: Any, count: int) -> bool:
    """Whether it took effect. threadpoolctl lets only one thread at a time set OpenBLAS's count,
    so that right is given back at once: another thread may be the one to restore it."""
    library.set_num_threads(count)
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()
    return bool(library.get_num_threads() == count)


class _Errand(threading.local):
    """What the current thread is doing for a caller."""

    # For each call that it works within, what has gone wrong there.
    failures: tuple[list[BaseException], ...] = ()
    is_in_chunk = False


single_blas_thread = _BlasLimit()
_errand = _Errand()


@functools.cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  (loaded first, so that its BLAS is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@functools.cache
def _pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="dppfit")


# A forked child inherits the pool but none of its threads.
os.register_at_fork(after_in_child=_pool.cache_clear)
os.register_at_fork(after_in_child=single_blas_thread.reset_in_child)


def blas_for(n_rows: int) -> AbstractContextManager[None]:
    """`single_blas_thread`, unless the matrices are too small for BLAS to use threads on them."""
    return single_blas_thread if n_rows > LARGEST_WITHOUT_BLAS_THREADS else _NO_LIMIT


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def check_threads(threads: int | None) -> int | None:
    if threads is None:
        return None
    if isinstance(threads, bool) or not hasattr(threads, "__index__"):
        raise TypeError(f"threads must be a positive integer or None, not {threads!r}")
    if threads < 1:
        raise ValueError(f"threads must be at least 1, or None to choose; got {threads}")
    return min(operator.index(threads), MAX_THREADS)


def thread_count(threads: int | None, seconds: float) -> int:
    """How many threads to use on work that takes one thread about `seconds`."""
    worthwhile = int(min(seconds / SECONDS_WORTH_A_THREAD, MAX_THREADS))
    threads = check_threads(threads)
    if worthwhile < 2:
        return 1
    return min(threads or available_cores(), worthwhile)


def raise_if_abandoned(*_: object) -> None:
    """Called from inside long work, ends it if its caller no longer wants the result."""
    if any(_errand.failures):
        raise _Abandoned


def interruptible(operations: float, call: Callable[[], T]) -> T:
    """Run a call that releases the GIL but hears no signals, as LAPACK does.

    After Ctrl-C a long one goes on unobserved, until it ends or calls `raise_if_abandoned`.
    """
    is_brief = operations < OPERATIONS_BEFORE_A_THREAD
    if is_brief or threading.current_thread() is not threading.main_thread():
        return call()
    from concurrent.futures import Future

    result: Future[T] = Future()
    failures: list[BaseException] = []
    errand = (*_errand.failures, failures), _errand.is_in_chunk

    def run() -> None:
        _errand.failures, _errand.is_in_chunk = errand
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)

    try:
        threading.Thread(target=run, name="dppfit", daemon=True).start()
        return result.result()
    except BaseException as error:
        failures.append(error)
        raise


def map_chunks(work: Callable[[int], T], n_chunks: int, n_threads: int) -> list[T]:
    """`[work(0), work(1), ...]`, on up to `n_threads` threads, the caller's included.

    Ctrl-C is heard between chunks, so keep them short or have them call `raise_if_abandoned`.
    """
    n_threads = min(n_threads, n_chunks)
    if n_threads <= 1 or _errand.is_in_chunk:
        return [work(chunk) for chunk in range(n_chunks)]

    results: list[Any] = [None] * n_chunks
    waiting = iter(range(n_chunks))
    failures: list[BaseException] = []
    inherited = _errand.failures

    def drain() -> None:
        own = _errand.failures
        _errand.failures, _errand.is_in_chunk = (*inherited, failures), True
        try:
            for chunk in waiting:
                if failures:
                    break
                results[chunk] = work(chunk)
        except BaseException as error:
            failures.append(error)
        finally:
            _errand.failures, _errand.is_in_chunk = own, False

    with single_blas_thread:
        helpers = [_pool().submit(drain) for _ in range(n_threads - 1)]
        try:
            drain()
            for helper in helpers:
                helper.result()
        except BaseException as error:
            failures.append(error)
            raise
    if failures:
        raise failures[0]
    return results
