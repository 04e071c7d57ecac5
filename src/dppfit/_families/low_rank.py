"""L = diag(d) + BBᵀ with B of `rank` columns."""

from __future__ import annotations

import functools
import math

import numpy as np

from dppfit._data import Samples
from dppfit._families.full_solver import solve
from dppfit._families.low_rank_search import rows_of, rows_of_marginal, search
from dppfit._families.moment_start import Sizes
from dppfit._fitting.estimate import Estimate
from dppfit._fitting.options import FitOptions, rows_in
from dppfit._fitting.problem import Problem
from dppfit._models import DPP
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray

# About 30 arrays of this many doubles are held: 12 GB.
MAX_FEATURE_ENTRIES = 5 * 10**7
MAX_RANK = 1000
# With so few items, neighbouring ranks may differ by less than the luck of a search. Every lower
# rank is then fitted in turn, and each is a start for the next.
MOST_ITEMS_FOR_EVERY_RANK = 16


def accepts(options: FitOptions) -> bool:
    return options.rank is not None


def fit(problem: Problem) -> Estimate:
    options, n_items = problem.options, len(problem.seen)
    rank = min(options.rank or 0, n_items)
    if options.start_model is not None:
        items = rows_in(options.start_model, problem.samples._items)[problem.seen]
        return search(problem, rank, [rows_of(options.start_model, items)])
    if problem.penalty or not problem.searches:
        return search(problem, rank)

    @functools.cache
    def full_start() -> FloatArray:
        K = solve(problem, problem.seen_samples, options).K
        assert K is not None
        return rows_of_marginal(K)

    def fit_rank(rank: int, lower: Estimate | None) -> Estimate:
        # With as many parameters as a full kernel, that family's search for signs is the better.
        starts = [full_start()] if (n_items - rank) ** 2 <= n_items + rank else []
        if lower is None:
            return search(problem, rank, starts)
        assert isinstance(lower.model, DPP)
        found = search(problem, rank, [*starts, rows_of(lower.model, problem.seen)])
        return found if found.outcome.value >= lower.outcome.value else _widened(lower, found)

    first, *others = _ranks_in_turn(problem, rank)
    found = fit_rank(first, None)
    for higher in others:
        found = fit_rank(higher, found)
    return found


def _ranks_in_turn(problem: Problem, rank: int) -> list[int]:
    if len(problem.seen) <= MOST_ITEMS_FOR_EVERY_RANK:
        return [*range(1, rank), rank]
    # Past the rank that strong repulsion shows, more columns gain less than luck may lose.
    sizes = Sizes(problem)
    return [sizes.rank, rank] if sizes.show_strong_repulsion and sizes.rank < rank else [rank]


def _widened(lower: Estimate, higher: Estimate) -> Estimate:
    """The lower rank's model, with columns of zeros, as the result of the higher's search."""
    model, wide = lower.model, higher.model
    assert isinstance(model, DPP)
    assert isinstance(wide, DPP)
    missing = wide.features.shape[1] - model.features.shape[1]
    features = np.pad(model.features, ((0, 0), (0, missing)))
    return higher._replace(
        outcome=higher.outcome._replace(value=lower.outcome.value),
        model=DPP(features=features, diagonal=model.diagonal, items=model._items),
    )


def count_parameters(samples: Samples, options: FitOptions) -> int:
    n_items = samples.n_items
    rank = min(options.rank or 0, n_items)
    return min(n_items * (rank + 1) - math.comb(rank, 2), math.comb(n_items + 1, 2))


def groups(samples: Samples, options: FitOptions) -> None:
    return None


def check_size(n_items: int, options: FitOptions) -> None:
    rank = min(options.rank or 0, n_items)
    if rank > MAX_RANK or n_items * rank > MAX_FEATURE_ENTRIES:
        raise ValueError(
            f"rank {rank:,} on {n_items:,} items is past the limit of rank {MAX_RANK:,} and "
            f"{MAX_FEATURE_ENTRIES:,} entries; lower {option('rank')}, or drop the rarest items"
        )
