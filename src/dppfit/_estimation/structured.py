"""Fits with a rank or with shrinkage, whose objective is not quite the likelihood reported."""

from __future__ import annotations

import numpy as np

from dppfit._data import Samples
from dppfit._diagnostics import independent_model, item_frequencies
from dppfit._families import full, low_rank
from dppfit._fitting.estimate import Estimate, Outcome, Stop
from dppfit._fitting.options import FitOptions
from dppfit._fitting.scoring import mean_log_likelihood

# What shrinkage adds of each single item, so that none is impossible.
PRIOR_COUNT = 0.5
# Rival maxima of a penalised likelihood predict about equally well, so the search is shorter.
EFFORT_WITH_SHRINKAGE = 0.2


def estimate(
    samples: Samples,
    options: FitOptions,
    threads: int | None = None,
    report: full.Report | None = None,
) -> Estimate:
    """`options.shrinkage` must be a number."""
    fitted = samples
    if options.shrinkage:
        fitted = with_prior_singles(samples)
        options = options._replace(effort=options.effort * EFFORT_WITH_SHRINKAGE)
    if options.rank is None:
        found = full.estimate(fitted, options, threads, report)
    elif options.rank:
        found = low_rank.estimate(fitted, options, threads, report)
    else:
        independent = independent_model(item_frequencies(fitted), samples._items, options.nonempty)
        found = Estimate(Outcome(np.nan, Stop.COMPUTED), model=independent)
    model = found.to_model(samples._items)
    assert model is not None
    value = mean_log_likelihood(model, samples, options.nonempty)
    return found._replace(
        outcome=found.outcome._replace(value=value), model=model, shrinkage=float(options.shrinkage)
    )


def with_prior_singles(samples: Samples) -> Samples:
    indptr, indices, weights = samples._distinct()
    singles = np.arange(samples.n_items, dtype=np.int32)
    joined = (
        np.concatenate([indptr, indptr[-1] + 1 + singles]),
        np.concatenate([indices, singles]),
        np.concatenate([weights, np.full(len(singles), PRIOR_COUNT)]),
    )
    return Samples._from_packed(joined, samples._items)
