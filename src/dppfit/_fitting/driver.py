"""Climbs any `Objective`: rounds of L-BFGS, the test of convergence, restarts and progress."""

from __future__ import annotations

import math

import numpy as np

from dpp_ext.fitting import ascent
from dpp_ext.fitting.fitter import DEFAULT_MAX_ITER
from dppfit._fitting.estimate import Estimate, Outcome, Stop
from dppfit._fitting.problem import Problem
from dppfit._fitting.protocols import Objective
from dppfit._runtime.threads import single_blas_thread
from dppfit._typing import FloatArray

# A large problem would spend minutes on gains far below the noise. It may end once every slope is
# within this share of its standard error, and a full round gains under this much for each unknown.
LARGE_UNKNOWNS = 10_000
SHARE_OF_NOISE = 0.25
NATS_FOR_AN_UNKNOWN = 0.002
LONGEST_ROUND = 80
# Restarts go on until this many in a row, or this much work by a model of cost, gain nothing.
PATIENCE = 6
PATIENCE_SECONDS = 1.5
SAME_MAXIMUM = 1e-5


def maximise(objective: Objective, problem: Problem) -> Estimate:
    """The best of several local fits; of just one, if one takes long."""
    rng = np.random.default_rng(problem.options.seed)
    climber = Climber(objective, problem)
    with single_blas_thread:
        parameters = objective.start(rng, 0, None)
        best, trace = climber.climb(parameters)
        seconds = best.n_iter * (objective.seconds + 1e-4)
        patience = problem.options.effort * min(PATIENCE, PATIENCE_SECONDS / (seconds + 1e-9))
        values, steps, idle = [best.value], best.n_iter, 0
        while problem.searches and idle + 1 <= patience:
            trial = objective.start(rng, len(values), parameters)
            outcome, _ = climber.climb(trial)
            values.append(outcome.value)
            steps += outcome.n_iter
            idle = 0 if outcome.value > best.value + SAME_MAXIMUM else idle + 1
            if outcome.value > best.value:
                best, parameters = outcome, trial
    n_best = sum(value >= best.value - SAME_MAXIMUM for value in values)
    return Estimate(
        best._replace(n_iter=steps, n_fits=len(values), n_best=n_best),
        model=objective.model(parameters),
        trace=np.array(values if len(values) > 1 else trace),
        parameters=parameters,
    )


class Climber:
    def __init__(self, objective: Objective, problem: Problem) -> None:
        self._objective, self._problem = objective, problem
        self._n_evaluations, self._best = 0, -math.inf

    def _evaluate(self, flat: FloatArray) -> float:
        value = self._objective.evaluate(flat)
        self._n_evaluations += 1
        self._best = max(self._best, value)
        self._problem.report(self._n_evaluations, self._best)
        return value

    def climb(self, parameters: FloatArray) -> tuple[Outcome, list[float]]:
        """A local fit, in place, in rounds between which the preconditioner is renewed."""
        max_iter = self._problem.options.max_iter or DEFAULT_MAX_ITER
        steps, length, tolerance, trace = 0, 10, 1e-6, []
        while True:
            scales, precondition = self._objective.precondition(parameters)
            length = min(length, max_iter - steps)
            value, taken, levelled = ascent.climb(
                self._evaluate, precondition, parameters.reshape(-1), length, tolerance
            )
            steps, length = steps + taken, min(2 * length, LONGEST_ROUND)
            trace.append(value)
            if value == -math.inf:
                return Outcome(value, Stop.STALLED, steps), trace
            slopes = parameters.copy()
            self._evaluate(slopes.reshape(-1))
            slope = np.abs(slopes * np.sqrt(4 * scales)).max()
            if slope < ascent.LARGEST_SLOPE or (
                taken == LONGEST_ROUND
                and self._is_below_noise(parameters.size, slope, value - trace[-2])
            ):
                return Outcome(value, Stop.STATIONARY, steps), trace
            if levelled:
                tolerance /= 10
            if steps >= max_iter or tolerance < 1e-14:
                stop = Stop.STEP_LIMIT if steps >= max_iter else Stop.STALLED
                return Outcome(value, stop, steps), trace

    def _is_below_noise(self, n_unknowns: int, slope: float, gain: float) -> bool:
        """The slope of a mean log-likelihood has a standard error of up to 2 / √n here."""
        n_samples = self._problem.samples.n_samples
        return (
            n_unknowns > LARGE_UNKNOWNS
            and slope < SHARE_OF_NOISE * 2 / math.sqrt(n_samples)
            and gain * n_samples < NATS_FOR_AN_UNKNOWN * n_unknowns
        )
