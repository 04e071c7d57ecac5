"""Runs independent tasks on threads, or on a `concurrent.futures.Executor`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from dppfit._threads import map_chunks, single_blas_thread

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

T = TypeVar("T")

# Enough to keep a large cluster busy without holding every task's input at once.
TASKS_IN_FLIGHT = 1024


def check_executor(executor: object) -> None:
    if executor is not None and not (hasattr(executor, "submit") and hasattr(executor, "shutdown")):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}"
        )
    if hasattr(executor, "get_executor"):
        raise TypeError("executor is a Dask client; pass client.get_executor()")


def run_tasks(
    function: Callable[..., T],
    arguments: Callable[[int], tuple[Any, ...]],
    n_tasks: int,
    collect: Callable[[int, T], object],
    n_threads: int,
    executor: Executor | None = None,
) -> None:
    """Call `collect(i, function(*arguments(i)))` for each task, in any order.

    Only `function`, which must be importable, its arguments and its results travel.
    `arguments` and `collect` may be called from several threads at once.
    """
    check_executor(executor)
    if executor is None:
        with single_blas_thread:
            map_chunks(lambda task: collect(task, function(*arguments(task))), n_tasks, n_threads)
        return

    from concurrent.futures import FIRST_COMPLETED, wait

    pending: dict[Future[T], int] = {}
    submitted = 0
    try:
        while pending or submitted < n_tasks:
            while submitted < n_tasks and len(pending) < TASKS_IN_FLIGHT:
                pending[executor.submit(_on_worker, function, arguments(submitted))] = submitted
                submitted += 1
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                collect(pending.pop(future), future.result())
    finally:
        for future in pending:
            future.cancel()


def _on_worker(function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    with single_blas_thread:
        return function(*arguments)
