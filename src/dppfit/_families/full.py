"""Every symmetric DPP: the kernels 0 ⪯ K ⪯ I."""

from __future__ import annotations

import math

import numpy as np

from dpp_ext.data.packed import mark_sets
from dpp_ext.fitting.fitter import MAX_ITEMS
from dpp_ext.fitting.spectrum import canonical_signs
from dppfit._data import Items, Samples, packed
from dppfit._families import full_tables, low_rank_search
from dppfit._families.full_solver import solve
from dppfit._families.sizes import read_sizes
from dppfit._fitting.conditions import ANY_SET
from dppfit._fitting.estimate import Estimate, Estimates, model_of
from dppfit._fitting.options import MAXIMISERS, FitOptions, rows_in
from dppfit._fitting.problem import Problem
from dppfit._kernels.pinned import BARRED, FREE, PinnedKernel, Pins
from dppfit._models import DPP
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray, Positions

# What shrinkage adds of the empty set. An eigenvalue 1 of K would rule out the small sets.
PRIOR_EMPTY_SETS = 0.1
# Up to here the compiled search crosses the walls of strong repulsion by itself.
MOST_ITEMS_WITHOUT_WALLS = 16
# Sets that hold more than this share of the items, on average, are fitted by their complements.
FULLEST_SHARE = 0.55
FOR_A_START = low_rank_search.Plan(patience=3)


def accepts(options: FitOptions) -> bool:
    return options.method in MAXIMISERS


def check_size(n_items: int, options: FitOptions) -> None:
    if n_items > MAX_ITEMS:
        raise ValueError(
            f"a full kernel is limited to {MAX_ITEMS:,} items, and the data have {n_items:,}; "
            f"pass {option('rank')}, such as {option('rank', 20)}, to fit a diagonal plus a low "
            "rank. Integers are taken as all the items from 0 to the largest; "
            "Samples.from_sets(sets, items=[...]) lists just those in use"
        )


def fit(problem: Problem) -> Estimate:
    options, seen = problem.options, problem.seen
    if options.start_model is not None:
        rows = rows_in(options.start_model, problem.samples._items)[seen]
        K = options.start_model._law.K_on(rows)
        options = options._replace(start=K, start_is_marginal=True)
    elif options.start is not None and len(seen) < len(options.start):
        options = options._replace(start=options.start[np.ix_(seen, seen)])
    elif options.start is None and _has_smaller_complements(problem):
        return _with_unseen(_fit_complements(problem), problem)
    elif options.start is None and problem.searches:
        options = options._replace(start=_low_rank_start(problem), start_is_marginal=True)
    samples = _with_an_empty_set(problem.seen_samples) if problem.penalty else problem.seen_samples
    return _with_unseen(solve(problem, samples, options), problem)


def _has_smaller_complements(problem: Problem) -> bool:
    n_items, is_plain = len(problem.seen), problem.condition is ANY_SET and not problem.penalty
    is_full = problem.frequencies.sum() > FULLEST_SHARE * n_items
    return bool(is_plain and is_full and n_items > MOST_ITEMS_WITHOUT_WALLS)


def _fit_complements(problem: Problem) -> Estimate:
    """What a draw leaves out is a draw from I − K, and a set costs the cube of its size."""
    items, (indptr, indices, weights) = (
        problem.seen_samples._items,
        problem.seen_samples._distinct(),
    )
    left_out = packed.from_mask(mark_sets(indptr, indices, len(items)) == 0)
    samples = Samples._from_packed(left_out._replace(weights=weights), items)
    found = fit(Problem(samples, problem.options, problem.threads, problem.report))
    K = found.model.K if isinstance(found.model, DPP) else found.K
    assert K is not None
    outcome = found.outcome._replace(n_zeros=found.outcome.n_ones, n_ones=found.outcome.n_zeros)
    return found._replace(outcome=outcome, K=canonical_signs(np.eye(len(K)) - K), model=None)


def _low_rank_start(problem: Problem) -> FloatArray | None:
    """The K of a low-rank fit, where repulsion is so strong that walls would trap the search."""
    if len(problem.seen) <= MOST_ITEMS_WITHOUT_WALLS:
        return None
    sizes = read_sizes(problem)
    # A rank of one or two has no signs to get wrong.
    if not (sizes.show_strong_repulsion and 2 < sizes.rank < len(problem.seen)):
        return None
    model = low_rank_search.search(problem, sizes.rank, plan=FOR_A_START).model
    assert isinstance(model, DPP)
    return model._law.K_on(problem.seen)


def _with_an_empty_set(samples: Samples) -> Samples:
    indptr, indices, weights = samples._distinct()
    sets = np.append(0, indptr), indices, np.append(PRIOR_EMPTY_SETS, weights)
    return Samples._from_packed(sets, samples._items)


def _with_unseen(found: Estimate, problem: Problem) -> Estimate:
    seen, items, outcome = problem.seen, problem.samples._items, found.outcome
    assert found.K is not None
    if len(seen) == len(items):
        return found
    if problem.penalty:
        K = np.diag(problem.independent_chances)
        K[np.ix_(seen, seen)] = found.K
        return found._replace(K=K)
    inner = model_of(found.K, outcome.n_zeros, outcome.n_ones, Items.coerce(len(seen)))
    states = np.full(len(items), BARRED, np.int8)
    states[seen] = FREE
    return found._replace(
        outcome=outcome._replace(n_zeros=outcome.n_zeros + len(items) - len(seen)),
        K=None,
        model=DPP._from_kernel(PinnedKernel(inner._law, Pins(states)), items),
    )


def fit_tables(tables: FloatArray, options: FitOptions, first: int) -> Estimates:
    return full_tables.estimate_tables(tables, options)


def count_parameters(samples: Samples, options: FitOptions) -> int:
    return math.comb(samples.n_items + 1, 2)


def groups(samples: Samples, options: FitOptions) -> list[Positions]:
    return [np.arange(samples.n_items)]
