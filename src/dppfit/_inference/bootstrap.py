"""Simulates replicates in tasks whose random streams do not depend on where they run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from dppfit._checks import integer, seed_from
from dppfit._runtime.distribute import check_executor, run_tasks
from dppfit._runtime.threads import check_threads, thread_count
from dppfit._typing import FloatArray, Seed

if TYPE_CHECKING:
    from concurrent.futures import Executor

# The fields of `GoodnessOfFit`.
Verdict: TypeAlias = tuple[float, float, str, int]

SECONDS_IN_A_TASK = 0.05
MAX_REPLICATES = 10**6


class Bootstrap(NamedTuple):
    # None for the test's own choice.
    replicates: int | None
    seed: int
    threads: int | None
    executor: Executor | None

    @staticmethod
    def checked(
        replicates: int | None, rng: Seed, threads: int | None, executor: Executor | None
    ) -> Bootstrap:
        if replicates is not None and integer(replicates, "replicates", 19) > MAX_REPLICATES:
            raise ValueError(f"replicates is limited to {MAX_REPLICATES:,}; got {replicates:,}")
        check_executor(executor)
        seed = 0 if rng is None else seed_from(rng)
        return Bootstrap(replicates, seed, check_threads(threads), executor)

    def run(
        self,
        simulate: Callable[..., FloatArray],
        arguments: tuple[Any, ...],
        wanted: range,
        seconds_each: float,
    ) -> FloatArray:
        """The rows that `simulate(*arguments, count, seed)` gives for the wanted replicates."""
        length = max(1, int(SECONDS_IN_A_TASK / seconds_each))
        firsts = wanted[::length]
        parts: list[FloatArray] = [np.empty(0)] * len(firsts)

        def task(index: int) -> tuple[Any, ...]:
            first = firsts[index]
            return *arguments, min(length, wanted.stop - first), (self.seed, first)

        n_threads = thread_count(self.threads, len(wanted) * seconds_each)
        run_tasks(simulate, task, len(firsts), parts.__setitem__, n_threads, self.executor)
        return np.concatenate(parts)
