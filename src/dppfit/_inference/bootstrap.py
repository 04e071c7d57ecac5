"""Simulates replicates in tasks whose random streams do not depend on where they run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from dppfit._runtime.distribute import run_tasks
from dppfit._runtime.threads import thread_count
from dppfit._typing import FloatArray

if TYPE_CHECKING:
    from concurrent.futures import Executor

# The fields of `GoodnessOfFit`.
Verdict: TypeAlias = tuple[float, float, str, int]

SECONDS_IN_A_TASK = 0.05


class Bootstrap(NamedTuple):
    # None for the test's own choice.
    replicates: int | None
    seed: int
    threads: int | None
    executor: Executor | None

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
