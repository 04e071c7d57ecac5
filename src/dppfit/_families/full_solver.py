"""Runs the compiled search for a full kernel, which is that family's own solver."""

from __future__ import annotations

import functools

from dpp_ext.fitting.fitter import DEFAULT_MAX_ITER, Fitter
from dpp_ext.likelihood.observations import ORDERS
from dppfit._data import Samples
from dppfit._fitting.estimate import Estimate, Outcome
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem
from dppfit._fitting.protocols import Penalty
from dppfit._likelihood import count_chunks, prepare
from dppfit._runtime.threads import blas_for, interruptible, map_chunks, thread_count

# What one stage of all the search's packs costs, at most.
GRADIENTS_IN_A_ROUND = 150


def make_fitter(options: FitOptions, penalty: Penalty | None = None) -> Fitter:
    return Fitter(
        options.method == "mle",
        options.max_iter or DEFAULT_MAX_ITER,
        options.effort,
        options.seed,
        options.condition.code,
        penalty.weights if penalty else (0, 0, 0),
        options.start,
        options.start_is_marginal,
    )


def solve(problem: Problem, samples: Samples, options: FitOptions) -> Estimate:
    """`samples` and `options` are the problem's own, on the items that are to be fitted."""
    n_items, prepared = samples.n_items, prepare(samples)
    seconds = prepared.nanoseconds(ORDERS["gradient"]) * 1e-9
    n_chunks = count_chunks(seconds, n_items**2)
    n_threads = thread_count(
        problem.threads, seconds * (GRADIENTS_IN_A_ROUND if problem.searches else 1)
    )
    run_chunks = functools.partial(map_chunks, n_threads=n_threads)
    fitter = make_fitter(options, problem.penalty)
    # A large fit spends seconds in LAPACK between polls, which Ctrl-C should not wait for.
    with blas_for(n_items * (n_items + 1) // 2):
        K, fields, trace = interruptible(
            100 * n_items**3,
            lambda: fitter.fit(prepared, problem.report, n_chunks, run_chunks, n_threads),
        )
    return Estimate(Outcome(*fields), K, trace=trace)
