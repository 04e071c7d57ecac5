"""Entropies, by enumeration."""

from __future__ import annotations

import numpy as np

from dppfit._kernels.law import Law, log_probs_of_subsets
from dppfit._typing import FloatArray, Positions

# A table's entry below this may be the rounding of zero, or may have lost its digits.
DOUBTFUL = 1e-14


def entropy(table: FloatArray) -> float:
    return abs(float(table @ np.log(np.maximum(table, 5e-324))))


def mean(chances: FloatArray, values: FloatArray) -> float:
    """An infinite value counts even if its chance has underflowed."""
    is_infinite = np.isinf(values)
    return float(values[is_infinite][0] if is_infinite.any() else chances @ values)


def compared(own: Law, other: Law, rows: Positions) -> tuple[FloatArray, FloatArray, FloatArray]:
    """p, log p and log q for each subset, with zeros where p is 0. Item i is `other`'s rows[i]."""
    n = own.n_items
    p = own.table()
    q = other.table().reshape((2,) * n).transpose(n - 1 - rows[::-1]).ravel()
    with np.errstate(divide="ignore"):
        log_p, log_q = np.log(p), np.log(q)
    # Whether a set is possible decides between a finite and an infinite result.
    doubtful = np.flatnonzero((q < DOUBTFUL) & (p > DOUBTFUL) | (q == 0) & (p > 0))
    log_p[doubtful] = log_probs_of_subsets(own, doubtful, np.arange(n))
    log_q[doubtful] = log_probs_of_subsets(other, doubtful, np.argsort(rows))
    is_impossible = log_p == -np.inf
    log_p[is_impossible] = log_q[is_impossible] = 0
    return p, log_p, log_q
