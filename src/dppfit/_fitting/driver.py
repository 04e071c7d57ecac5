"""Climbs any `Objective`: rounds of L-BFGS, the test of convergence, restarts and progress."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from dpp_ext.fitting import ascent
from dpp_ext.fitting.fitter import DEFAULT_MAX_ITER
from dppfit._fitting.estimate import Estimate, Outcome, Stop
from dppfit._fitting.problem import Problem
from dppfit._fitting.protocols import Objective
from dppfit._runtime.threads import map_chunks, raise_if_abandoned, single_blas_thread, thread_count
from dppfit._typing import FloatArray

LONGEST_ROUND = 80
# A climb has levelled once a few steps gain under 1e-6 in the mean, and under this in all.
LEVEL_NATS = 0.02
# A fresh start may begin on a plateau, so its pace is not judged at first.
ROUNDS_OF_GRACE = 2
SECONDS_FOR_A_STEP = 2e-5
SAME_MAXIMUM = 1e-5
# A restart that gains fewer nats than this in all does not renew the search's patience.
LEAST_GAIN = 0.1
# Threads that evaluate faster than this mostly wait for the interpreter's lock.
SHORTEST_SHARED_EVALUATION = 6e-5
# In place of a budget's own, while the search is astray.
PATIENCE_ASTRAY = 60
SECONDS_ASTRAY = 5


class Budget(NamedTuple):
    """How long a family's search goes on, at an effort of 1."""

    # Restarts end once this many in a row, or this much work by a model of cost, gain nothing,
    patience: int = 6
    seconds: float = 1.5
    # or once the best value has come this often;
    enough: float = math.inf
    # but a search makes at least this many local fits, at any effort.
    least_fits: int = 1
    # Given the best parameters, this many more in a row are worth making, whatever they cost.
    least_patience: Callable[[FloatArray], int] = lambda best: 0
    # While this says that the best parameters cannot be the maximum, the search is far longer.
    is_astray: Callable[[FloatArray], bool] | None = None
    # With more unknowns than this, a climb would spend minutes on gains far below the noise. It may
    # end once a full round gains under this much for each unknown, and every slope is within this
    # share of its standard error.
    large_unknowns: int = 10_000
    nats_for_an_unknown: float = 0.002
    share_of_noise: float = 0.25
    # The steps that L-BFGS remembers.
    memory: int = 6


DEFAULT_BUDGET = Budget()


@runtime_checkable
class Forkable(Protocol):
    """An `Objective` whose restarts can run side by side."""

    def fork(self) -> Objective:
        """The same objective, with buffers of its own. A local fit must leave no trace in it."""


def maximise(objective: Objective, problem: Problem, budget: Budget = DEFAULT_BUDGET) -> Estimate:
    """The best of several local fits; of just one, if one takes long."""
    search = _Search(objective, problem, budget)
    with single_blas_thread:
        best, trace, parameters = search.attempt(0, None, -math.inf, search.progress.note)
        step_seconds = objective.seconds + SECONDS_FOR_A_STEP
        seconds = best.n_iter * step_seconds + 1e-9
        effort = problem.options.effort
        patience = int(effort * min(budget.patience, budget.seconds / seconds))
        values, steps, idle = [best.value], best.n_iter, 0

        def n_best() -> int:
            return sum(value >= best.value - SAME_MAXIMUM for value in values)

        def left() -> int:
            wanted = 0 if n_best() >= budget.enough * max(effort, 1) else patience
            if is_astray:
                each = step_seconds * steps / len(values) + 1e-9
                wanted = int(effort * min(PATIENCE_ASTRAY, SECONDS_ASTRAY / each))
            wanted = max(wanted, int(effort * budget.least_patience(base)))
            return max(wanted - idle, budget.least_fits - len(values))

        # Restarts are given the last fit that gained much.
        base, base_value, is_astray = parameters, best.value, search.is_astray(parameters)
        while problem.searches and left() > 0:
            for outcome, trial in search.attempts(len(values), left(), base, base_value, seconds):
                values.append(outcome.value)
                steps, idle = steps + outcome.n_iter, idle + 1
                if outcome.value > best.value:
                    best, parameters = outcome, trial
                if search.gains(outcome.value, base_value):
                    base, base_value, idle = trial, outcome.value, 0
                    is_astray = search.is_astray(base)
                if left() <= 0:
                    break
    return Estimate(
        best._replace(n_iter=steps, n_fits=len(values), n_best=n_best()),
        model=objective.model(parameters),
        trace=np.array(values if len(values) > 1 else trace),
        parameters=parameters,
    )


class _Overtaken(Exception):
    """Ends a restart whose base an earlier one has beaten."""


class _Search:
    """Makes numbered local fits, each from its own random stream."""

    def __init__(self, objective: Objective, problem: Problem, budget: Budget) -> None:
        self._objective, self._problem, self._budget = objective, problem, budget
        self._idle_objectives = [objective]
        self.progress = Progress(problem)

    def gains(self, value: float, base: float) -> bool:
        return value > base + max(SAME_MAXIMUM, LEAST_GAIN / self._problem.samples.n_samples)

    def is_astray(self, parameters: FloatArray) -> bool:
        return self._budget.is_astray is not None and self._budget.is_astray(parameters)

    def attempt(
        self, number: int, base: FloatArray | None, bar: float, note: Callable[[float], None]
    ) -> tuple[Outcome, list[float], FloatArray]:
        seeds = np.random.SeedSequence(self._problem.options.seed, spawn_key=[number])
        objective = self._idle_objectives.pop()
        climber = Climber(objective, self._problem, self._budget, note)
        try:
            # A line search may try a point so far off that it overflows; it then steps back.
            with np.errstate(over="ignore", invalid="ignore"):
                parameters = objective.start(np.random.default_rng(seeds), number, base)
                return *climber.climb(parameters, bar), parameters
        finally:
            self._idle_objectives.append(objective)

    def attempts(
        self, first: int, most: int, base: FloatArray, value: float, seconds: float
    ) -> list[tuple[Outcome, FloatArray]]:
        """One or more, which take about `seconds` each, as far as the first that gains.

        Any later ones began from the wrong base. Dropping them gives the result of one thread.
        """
        objective, idle, n_threads = self._objective, self._idle_objectives, 1
        if isinstance(objective, Forkable) and objective.seconds > SHORTEST_SHARED_EVALUATION:
            n_threads = min(most, thread_count(self._problem.threads, most * seconds))
            idle += [objective.fork() for _ in range(len(idle), n_threads)]
        count = most if n_threads > 1 else 1
        found: dict[int, tuple[Outcome, FloatArray]] = {}
        ends = [count - 1]

        def work(place: int) -> None:
            def note(reached: float) -> None:
                if place > min(ends):
                    raise _Overtaken
                self.progress.note(reached)

            with contextlib.suppress(_Overtaken):
                note(-math.inf)
                outcome, _, trial = self.attempt(first + place, base, value - SAME_MAXIMUM, note)
                found[place] = outcome, trial
                if self.gains(outcome.value, value):
                    ends.append(place)

        map_chunks(work, count, n_threads)
        return [found[place] for place in range(min(ends) + 1)]


class Progress:
    """Counts evaluations on any thread, and reports them on the one that made it."""

    def __init__(self, problem: Problem) -> None:
        self._report, self._owner = problem.report, threading.get_ident()
        self._count, self._best = 0, -math.inf

    def note(self, value: float) -> None:
        self._count += 1
        if value > self._best:
            self._best = value
        if threading.get_ident() == self._owner:
            self._report(self._count, self._best)
        else:
            raise_if_abandoned()


class Climber:
    def __init__(
        self,
        objective: Objective,
        problem: Problem,
        budget: Budget = DEFAULT_BUDGET,
        note: Callable[[float], None] | None = None,
    ) -> None:
        self._objective, self._problem, self._budget = objective, problem, budget
        self._note = note or Progress(problem).note

    def _evaluate(self, flat: FloatArray) -> float:
        value = self._objective.evaluate(flat)
        self._note(value)
        return value

    def climb(self, parameters: FloatArray, bar: float = -math.inf) -> tuple[Outcome, list[float]]:
        """A local fit, in place, in rounds between which the preconditioner is renewed.

        It is given up once it is too slow to reach `bar`.
        """
        max_iter = self._problem.options.max_iter or DEFAULT_MAX_ITER
        # With very many sets, a gain that is tiny in the mean still counts in the total.
        fine = max(LEVEL_NATS / self._problem.samples.n_samples, 1e-9)
        steps, length, tolerance = 0, 10, min(1e-6, fine)
        trace: list[float] = []
        while True:
            scales, precondition = self._objective.precondition(parameters)
            length = min(length, max_iter - steps)
            value, taken, levelled, is_hopeless = ascent.climb(
                self._evaluate, precondition, parameters.reshape(-1), length, tolerance,
                bar if len(trace) >= ROUNDS_OF_GRACE else -math.inf, self._budget.memory,
            )  # fmt: skip
            steps, length = steps + taken, min(2 * length, LONGEST_ROUND)
            trace.append(value)
            if is_hopeless:
                return Outcome(value, Stop.STALLED, steps), trace
            if levelled or taken == LONGEST_ROUND or steps >= max_iter:
                slopes = parameters.copy()
                self._evaluate(slopes.reshape(-1))
                slope = np.abs(slopes * np.sqrt(4 * scales)).max()
                is_done = levelled or steps >= max_iter or value - trace[-2] < 10 * fine
                if is_done and slope < ascent.LARGEST_SLOPE:
                    return Outcome(value, Stop.STATIONARY, steps), trace
                if taken == LONGEST_ROUND and self._is_below_noise(
                    slopes, slope, value - trace[-2]
                ):
                    return Outcome(value, Stop.BELOW_NOISE, steps), trace
            if levelled:
                tolerance /= 10
            if steps >= max_iter or tolerance < 1e-14:
                stop = Stop.STEP_LIMIT if steps >= max_iter else Stop.STALLED
                return Outcome(value, stop, steps), trace

    def _is_below_noise(self, slopes: FloatArray, slope: float, gain: float) -> bool:
        """The slope of a mean log-likelihood has a standard error of up to 2 / √n here.

        Unknowns with no slope at all are out of use, and do not count.
        """
        n_samples = self._problem.samples.n_samples
        return (
            slopes.size > self._budget.large_unknowns
            and slope < self._budget.share_of_noise * 2 / math.sqrt(n_samples)
            and gain * n_samples < self._budget.nats_for_an_unknown * int(np.count_nonzero(slopes))
        )
