"""Maximum likelihood over every symmetric DPP: the methods "mle" and "newton"."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from dpp_ext.fitting.fitter import MAX_ITEMS, Fitter
from dppfit._data import Samples
from dppfit._estimation.estimate import Estimate, Estimates, Outcome
from dppfit._estimation.options import FitOptions
from dppfit._likelihood import prepare
from dppfit._threads import blas_for, raise_if_abandoned
from dppfit._typing import FloatArray

# Called with the local fits made and the best value so far.
Report: TypeAlias = Callable[[int, float], object]

DEFAULT_MAX_ITER = 3000


def make_fitter(options: FitOptions) -> Fitter:
    return Fitter(
        options.method == "mle",
        options.max_iter or DEFAULT_MAX_ITER,
        options.effort,
        options.seed,
        options.nonempty,
        float(options.shrinkage),
        options.start,
        options.start_is_marginal,
    )


def check_size(n_items: int) -> None:
    if n_items > MAX_ITEMS:
        raise ValueError(
            f"a full kernel is limited to {MAX_ITEMS:,} items, and the data have {n_items:,}; "
            "pass rank, such as rank=20, to fit a diagonal plus a low rank"
        )


def estimate(samples: Samples, options: FitOptions, report: Report | None = None) -> Estimate:
    """Maximise the likelihood of the samples as they are, less any penalty."""
    n_items = samples.n_items
    with blas_for(n_items * (n_items + 1) // 2):
        K, fields, trace = make_fitter(options).fit(prepare(samples), report or raise_if_abandoned)
    return Estimate(Outcome(*fields), K, trace=trace)


def estimate_tables(tables: FloatArray, options: FitOptions) -> Estimates:
    """Without shrinkage, which needs the general path."""
    found = Estimates.empty(len(tables), tables.shape[1].bit_length() - 1)
    make_fitter(options).fit_tables(tables, found.K, found.outcomes, raise_if_abandoned)
    return found
