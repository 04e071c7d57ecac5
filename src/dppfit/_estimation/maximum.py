"""Maximum likelihood over every symmetric DPP: the methods "mle" and "newton"."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from dpp_ext.fitting.fitter import MAX_ITEMS, Fitter
from dppfit._data import Samples
from dppfit._estimation.estimate import Estimate, Estimates, Outcome, model_of
from dppfit._estimation.options import FitOptions
from dppfit._estimation.scoring import mean_log_likelihood
from dppfit._likelihood import prepare
from dppfit._threads import blas_for, raise_if_abandoned
from dppfit._typing import FloatArray

# Called with the local fits made and the best value so far.
Report: TypeAlias = Callable[[int, float], object]

DEFAULT_MAX_ITER = 3000
# What shrinkage adds of each single item, so that none is impossible.
PRIOR_COUNT = 0.5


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
    n_items = samples.n_items
    check_size(n_items)
    fitted = with_prior_singles(samples) if options.shrinkage else samples
    with blas_for(n_items * (n_items + 1) // 2):
        K, fields = make_fitter(options).fit(prepare(fitted), report or raise_if_abandoned)
    outcome = Outcome(*fields)
    if not options.shrinkage:
        return Estimate(outcome, K)
    model = model_of(K, outcome.n_zeros, outcome.n_ones, samples._items)
    outcome = outcome._replace(value=mean_log_likelihood(model, samples, options.nonempty))
    return Estimate(outcome, K, model, shrinkage=float(options.shrinkage))


def estimate_tables(tables: FloatArray, options: FitOptions) -> Estimates:
    """Without shrinkage, which needs the general path."""
    found = Estimates.empty(len(tables), tables.shape[1].bit_length() - 1)
    make_fitter(options).fit_tables(tables, found.K, found.outcomes, raise_if_abandoned)
    return found


def with_prior_singles(samples: Samples) -> Samples:
    indptr, indices, weights = samples._distinct()
    assert weights is not None
    singles = np.arange(samples.n_items, dtype=np.int32)
    return Samples._from_packed(
        np.concatenate([indptr, indptr[-1] + 1 + singles]),
        np.concatenate([indices, singles]),
        samples._items,
        np.concatenate([weights, np.full(len(singles), PRIOR_COUNT)]),
    )
