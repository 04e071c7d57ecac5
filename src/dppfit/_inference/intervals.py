"""Confidence intervals: the choice of method and of entries."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from dppfit._checks import check_kernel_name, finite_number
from dppfit._data import Items, Samples
from dppfit._estimation import Estimates, FitOptions
from dppfit._inference import blocks
from dppfit._inference.errors import check_request, std_errors, table_std_errors
from dppfit._inference.fitted import (
    Entries,
    Fitted,
    are_maxima,
    require_maximum,
    symmetric,
    upper_triangle,
    wald_ends,
)
from dppfit._inference.profile import profile_intervals
from dppfit._runtime.threads import check_threads
from dppfit._typing import FloatArray

# Each entry takes about as long as a local fit or ten.
MAX_ITEMS_FOR_ALL_ENTRIES = 40


def intervals(
    fitted: Fitted,
    level: float,
    kernel: str,
    entries: Iterable[tuple[Any, Any]] | None,
    method: str,
    threads: int | None,
) -> tuple[FloatArray, FloatArray]:
    z = _check_arguments(level, kernel, method)
    check_threads(threads)
    require_maximum(fitted)
    if method == "wald":
        check_request(fitted, kernel)
    chosen = None if entries is None else _rows_of(entries, fitted.samples._items)
    if chosen is not None and not len(chosen):
        return np.empty(0), np.empty(0)
    low, high = _ends(fitted, z, kernel, chosen, method, threads)
    return low, high


def _ends(
    fitted: Fitted, z: float, kernel: str, entries: Entries | None, method: str, threads: int | None
) -> FloatArray:
    if fitted.has_blocks:
        return blocks.intervals(fitted, z, kernel, entries, method)
    if method == "wald":
        ends = wald_ends(fitted.K[None], std_errors(fitted, kernel)[None], z, kernel)[:, 0]
        return ends if entries is None else ends[:, *entries.T]
    if entries is not None:
        return profile_intervals(fitted, z, kernel, entries, threads)
    n_items = fitted.samples.n_items
    if n_items > MAX_ITEMS_FOR_ALL_ENTRIES:
        raise ValueError(
            f"profile intervals for every entry are limited to {MAX_ITEMS_FOR_ALL_ENTRIES} items, "
            f"and there are {n_items:,}; pass entries, a list of pairs of items, or method='wald'"
        )
    every = upper_triangle(n_items)
    return symmetric(profile_intervals(fitted, z, kernel, every, threads), n_items)


def table_intervals(
    tables: FloatArray,
    estimates: Estimates,
    options: FitOptions,
    level: float = 0.95,
    kernel: str = "L",
    method: str = "profile",
) -> tuple[FloatArray, FloatArray]:
    """Each m by N by N, on this thread; NaN for a table whose estimate has no intervals."""
    z = _check_arguments(level, kernel, method)
    if method == "wald":
        errors = table_std_errors(tables, estimates, options, kernel)
        ends = wald_ends(estimates.K, errors, z, kernel)
        return ends[0], ends[1]
    ends = np.full((2, *estimates.K.shape), np.nan)
    for row in np.flatnonzero(are_maxima(estimates.outcomes["stop"], options)).tolist():
        fitted = Fitted(Samples.from_table(tables[row]), options, estimates.at(row))
        ends[:, row] = _ends(fitted, z, kernel, None, method, 1)
    return ends[0], ends[1]


def _check_arguments(level: float, kernel: str, method: str) -> float:
    """Returns the normal quantile."""
    from statistics import NormalDist

    if not 0 < finite_number(level, "level") < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level}")
    check_kernel_name(kernel)
    if not isinstance(method, str) or method not in ("profile", "wald"):
        raise ValueError(f"method must be 'profile' or 'wald'; got {method!r}")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def _rows_of(entries: Iterable[tuple[Any, Any]], items: Items) -> Entries:
    labels = []
    for pair in entries if isinstance(entries, Iterable) else [entries]:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            example = (items.labels[0], items.labels[-1])
            raise ValueError(f"entries must be a list of pairs of items, such as [{example}]")
        labels += list(pair)
    return np.sort(items.positions(labels, "entries").reshape(-1, 2))
