"""Full kernels for tables. Small ones go in vector lanes, which leave hard cases to the solver."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from dpp_ext.batch.tables import MAX_ITEMS, fit_in_lanes
from dpp_ext.fitting.fitter import DEFAULT_MAX_ITER
from dppfit._families.full_solver import make_fitter
from dppfit._fitting.estimate import Estimates, Stop
from dppfit._fitting.options import FitOptions
from dppfit._runtime.threads import raise_if_abandoned
from dppfit._typing import FloatArray


def estimate_tables(tables: FloatArray, options: FitOptions) -> Estimates:
    """Without shrinkage, which needs the general path."""
    n_items = tables.shape[1].bit_length() - 1
    found = Estimates.empty(len(tables), n_items)
    found.outcomes["stop"] = Stop.STALLED
    if suits_lanes(n_items):
        fit_in_lanes(
            tables, found.K, found.outcomes, options.method == "mle",
            options.max_iter or DEFAULT_MAX_ITER, options.effort, options.seed,
            options.condition.code, options.start, options.start_is_marginal, raise_if_abandoned,
        )  # fmt: skip
    left = np.flatnonzero(found.outcomes["stop"])
    if len(left):
        tables = tables if len(left) == len(tables) else tables[left]
        seen = _seen_items(tables)
        for items in np.unique(seen).tolist():
            rows = seen == items
            part = _estimate_seen(tables if rows.all() else tables[rows], items, options)
            found.outcomes[left[rows]], found.K[left[rows]] = part.outcomes, part.K
    return found


def suits_lanes(n_items: int) -> bool:
    return 2 <= n_items <= MAX_ITEMS


def _seen_items(tables: FloatArray) -> NDArray[np.intp]:
    """Each table's items as a bit mask."""
    sets = np.broadcast_to(np.arange(tables.shape[1]), tables.shape)
    seen: NDArray[np.intp] = np.bitwise_or.reduce(sets, axis=1, where=tables != 0)
    return seen


def _estimate_seen(tables: FloatArray, items: int, options: FitOptions) -> Estimates:
    """As in the fit of one data set, an item that is never seen costs nothing."""
    n_items = tables.shape[1].bit_length() - 1
    found = Estimates.empty(len(tables), n_items)
    if items in (0, tables.shape[1] - 1):
        make_fitter(options).fit_tables(tables, found.K, found.outcomes, raise_if_abandoned)
        return found
    seen = np.flatnonzero(items >> np.arange(n_items) & 1)
    if options.start is not None:
        options = options._replace(start=options.start[np.ix_(seen, seen)])
    part = estimate_tables(tables.compress(np.arange(2**n_items) & ~items == 0, axis=1), options)
    fitted = part.outcomes["stop"] != Stop.BAD_DATA
    part.outcomes["n_zeros"][fitted] += n_items - len(seen)
    found.K[:] = np.where(fitted, 0, np.nan)[:, None, None]
    found.K[:, seen[:, None], seen] = part.K
    return found._replace(outcomes=part.outcomes)
