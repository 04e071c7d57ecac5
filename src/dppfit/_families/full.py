"""Maximum likelihood over every symmetric DPP: the methods "mle" and "newton"."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

from dpp_ext.fitting.fitter import DEFAULT_MAX_ITER, MAX_ITEMS, Fitter
from dpp_ext.likelihood.observations import ORDERS
from dppfit._data import Samples
from dppfit._fitting.estimate import Estimate, Outcome
from dppfit._fitting.options import FitOptions
from dppfit._likelihood import count_chunks, prepare
from dppfit._runtime.threads import (
    blas_for,
    interruptible,
    map_chunks,
    raise_if_abandoned,
    thread_count,
)

# Called with the local fits made and the best value so far.
Report: TypeAlias = Callable[[int, float], object]


def make_fitter(options: FitOptions, total: float = 1) -> Fitter:
    return Fitter(
        options.method == "mle",
        options.max_iter or DEFAULT_MAX_ITER,
        options.effort,
        options.seed,
        options.nonempty,
        (float(options.shrinkage) / total, 0, 0),
        options.start,
        options.start_is_marginal,
    )


def check_size(n_items: int) -> None:
    if n_items > MAX_ITEMS:
        raise ValueError(
            f"a full kernel is limited to {MAX_ITEMS:,} items, and the data have {n_items:,}; "
            "pass rank, such as rank=20, to fit a diagonal plus a low rank"
        )


def estimate(
    samples: Samples, options: FitOptions, threads: int | None = 1, report: Report | None = None
) -> Estimate:
    """Maximise the likelihood of the samples as they are, less any penalty."""
    n_items, prepared = samples.n_items, prepare(samples)
    seconds = prepared.nanoseconds(ORDERS["gradient"]) * 1e-9
    n_chunks, run_chunks = count_chunks(seconds, n_items**2), None
    if n_chunks > 1:
        run_chunks = functools.partial(map_chunks, n_threads=thread_count(threads, seconds))

    def poll(done: int, best: float) -> None:
        raise_if_abandoned()
        if report is not None:
            report(done, best)

    # A large fit spends seconds in LAPACK between polls, which Ctrl-C should not wait for.
    with blas_for(n_items * (n_items + 1) // 2):
        K, fields, trace = interruptible(
            100 * n_items**3,
            lambda: make_fitter(options, samples.n_samples).fit(
                prepared, poll, n_chunks, run_chunks
            ),
        )
    return Estimate(Outcome(*fields), K, trace=trace)
