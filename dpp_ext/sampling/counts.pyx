"""The number of successes in independent Bernoulli trials, from chances and complements.

Only positive terms are added, so small results are as accurate as large ones.
"""

from libc.float cimport DBL_MIN
from libc.math cimport exp, fabs, log

import numpy as np


cdef inline void add_trial(
    const double* before, double chance, double complement, Py_ssize_t first, Py_ssize_t end,
    double* after,
) noexcept nogil:
    """Subnormal numbers are slow on many processors, so they become zero."""
    cdef Py_ssize_t j
    cdef double total
    for j in range(first, end):
        total = before[j] * complement + before[j - 1] * chance
        after[j] = total if total >= DBL_MIN else 0


cdef Py_ssize_t trial_count(const double[:] chances, const double[:] complements) except -1:
    if chances.shape[0] != complements.shape[0]:
        raise ValueError("there must be a complement for each chance")
    return chances.shape[0]


def distribution(const double[:] chances not None, const double[:] complements not None):
    """P(k successes), for k from 0 to the number of trials."""
    cdef Py_ssize_t n = trial_count(chances, complements), first = 1, end = 2, i
    both = np.zeros((2, n + 2))
    cdef double[:, ::1] rows = both
    rows[0, 1] = 1
    with nogil:
        for i in range(n):
            end += 1
            add_trial(&rows[i & 1, 0], chances[i], complements[i], first, end, &rows[~i & 1, 0])
            # Skip the tails that have underflowed.
            while first < end and rows[0, first] == 0 and rows[1, first] == 0:
                first += 1
            while first < end and rows[0, end - 1] == 0 and rows[1, end - 1] == 0:
                end -= 1
    return both[n & 1, 1:]


def partial(const double[:] chances not None, const double[:] complements not None, int most):
    """Entry (i, j) is the chance of j successes among the first i trials, for j up to `most`."""
    cdef Py_ssize_t n = trial_count(chances, complements), i
    if not 0 <= most <= n:
        raise ValueError("most must be from 0 to the number of trials")
    table = np.zeros((n + 1, <Py_ssize_t> most + 2))
    cdef double[:, ::1] rows = table
    rows[0, 1] = 1
    with nogil:
        for i in range(n):
            add_trial(&rows[i, 0], chances[i], complements[i], 1, rows.shape[1], &rows[i + 1, 0])
    return table[:, 1:]


def shift_for_mean(const double[::1] log_odds not None, double mean):
    """What to add to every trial's finite log odds, for this mean number of successes.

    Newton's method on the log of the mean, and bisection where that leaves the bracket.
    """
    cdef Py_ssize_t n = log_odds.shape[0], i, _
    if not 0 < mean < n:
        raise ValueError("the mean must lie strictly between 0 and the number of trials")
    cdef double even = log(mean) - log(n - mean), total, variance, small
    cdef double low = even - log_odds[0], high = low, shift
    for i in range(n):
        low, high = min(low, even - log_odds[i]), max(high, even - log_odds[i])
    shift = (low + high) / 2
    for _ in range(200):
        total = variance = 0
        for i in range(n):
            small = exp(-fabs(log_odds[i] + shift))
            total += (1 if log_odds[i] + shift > 0 else small) / (1 + small)
            variance += small / ((1 + small) * (1 + small))
        if fabs(total - mean) <= 1e-14 * mean or high - low <= 1e-15 * fabs(shift):
            break
        low, high = (shift, high) if total < mean else (low, shift)
        shift += log(mean / total) * total / variance
        if not low < shift < high:
            shift = (low + high) / 2
    return shift
