"""Sends data to the estimator that the options name."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dppfit._data import Samples
from dppfit._estimation import structured
from dppfit._estimation.cross_validation import choose_shrinkage
from dppfit._families import full, full_tables, low_rank
from dppfit._fitting.estimate import Estimate, Estimates
from dppfit._fitting.options import MAXIMISERS, FitOptions
from dppfit._fitting.scoring import count_empty, has_only_singles
from dppfit._likelihood import require_data
from dppfit._paper import estimators
from dppfit._typing import FloatArray

if TYPE_CHECKING:
    from concurrent.futures import Executor


def estimate(
    samples: Samples,
    options: FitOptions,
    threads: int | None = None,
    executor: Executor | None = None,
    report: full.Report | None = None,
) -> Estimate:
    require_data(samples)
    if options.method not in MAXIMISERS:
        return estimators.estimate(samples, options)
    if options.nonempty and count_empty(samples):
        raise ValueError(
            f"nonempty=True is for data in which empty sets cannot be seen, but these hold "
            f"{count_empty(samples):g}; leave out nonempty, or remove them"
        )
    if options.nonempty and options.shrinkage and has_only_singles(samples):
        # Independent items fit these exactly at no penalty, but only in a limit that no climb ends.
        options = options._replace(rank=0)
    if options.rank is None:
        full.check_size(samples.n_items)
        if not options.shrinkage:
            return full.estimate(samples, options, threads, report)
    else:
        low_rank.check_size(samples.n_items, options.rank)
    if options.shrinkage == "cv":
        options = options._replace(shrinkage=choose_shrinkage(samples, options, threads, executor))
    return structured.estimate(samples, options, threads, report)


def estimate_tables(tables: FloatArray, options: FitOptions, first: int = 0) -> Estimates:
    """Fit each row of a C-ordered array on this thread, with neither rank nor shrinkage.

    `first` is the place of row 0 in the whole batch, for methods that draw random numbers.
    """
    if options.method in MAXIMISERS:
        return full_tables.estimate_tables(tables, options)
    return estimators.estimate_tables(tables, options, first)
