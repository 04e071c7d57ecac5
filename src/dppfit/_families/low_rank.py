"""L = diag(d) + BBᵀ with B of `rank` columns."""

from __future__ import annotations

import math

import numpy as np

from dppfit._data import Samples
from dppfit._families.low_rank_ladder import Ladder
from dppfit._families.low_rank_search import rows_of, search
from dppfit._fitting.estimate import Estimate
from dppfit._fitting.options import FitOptions, rows_in
from dppfit._fitting.problem import Problem
from dppfit._models import DPP
from dppfit._runtime.wording import option

# Of items times (rank + 4). A fit holds about 18 arrays of that many doubles: 7 GB.
MAX_FEATURE_ENTRIES = 5 * 10**7
MAX_RANK = 1000


def accepts(options: FitOptions) -> bool:
    return options.rank is not None


def fit(problem: Problem) -> Estimate:
    options = problem.options
    rank = min(options.rank or 0, len(problem.seen))
    if options.start_model is not None:
        items = rows_in(options.start_model, problem.samples._items)[problem.seen]
        return search(problem, rank, [rows_of(options.start_model, items)])
    if problem.penalty or not problem.searches:
        return search(problem, rank)
    return _widened(Ladder(problem).fit(rank), rank)


def _widened(found: Estimate, rank: int) -> Estimate:
    """With columns of zeros for the ranks that gained nothing."""
    model = found.model
    assert isinstance(model, DPP)
    if not (missing := rank - model.features.shape[1]):
        return found
    features = np.pad(model.features, ((0, 0), (0, missing)))
    return found._replace(model=DPP(features=features, diagonal=model.diagonal, items=model._items))


def count_parameters(samples: Samples, options: FitOptions) -> int:
    n_items = samples.n_items
    rank = min(options.rank or 0, n_items)
    return min(n_items * (rank + 1) - math.comb(rank, 2), math.comb(n_items + 1, 2))


def groups(samples: Samples, options: FitOptions) -> None:
    return None


def check_size(n_items: int, options: FitOptions) -> None:
    rank = min(options.rank or 0, n_items)
    if rank > MAX_RANK or n_items * (rank + 4) > MAX_FEATURE_ENTRIES:
        raise ValueError(
            f"rank {rank:,} on {n_items:,} items is past the limit of rank {MAX_RANK:,}, and of "
            f"{MAX_FEATURE_ENTRIES:,} for items times (rank + 4); lower {option('rank')}, or drop "
            "the rarest items"
        )
