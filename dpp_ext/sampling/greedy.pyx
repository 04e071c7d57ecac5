"""Greedy choice by incremental Cholesky (Chen, Zhang and Zhou 2018).

An item's gain is the factor by which it would multiply det L_A: its pivot, given the items A.
"""

from libc.limits cimport INT_MAX
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy

from dpp_ext.linalg.lapack cimport gemv
from dpp_ext.watch cimport Watcher, should_stop

import numpy as np

# Subtraction leaves too few digits of a gain that is this far below an item's first one.
cdef double LEAST_SHARE = 1e-9


def choose(
    const double[:, ::1] rows not None, bint are_features, diagonal, Py_ssize_t most, double floor
):
    """Choose up to `most` items while a gain is above `floor`.

    `rows` is L, or features whose Gram matrix is L off its `diagonal`. Returns the items in
    order, or None if rounding would decide one of them.
    """
    cdef double[::1] gains = np.array(diagonal, np.float64)
    cdef double[::1] doubts = np.multiply(gains, LEAST_SHARE)
    cdef Py_ssize_t n = rows.shape[0], width = rows.shape[1], count = 0, best, doubted, i
    if not (0 <= most <= gains.shape[0] == n <= INT_MAX and width <= INT_MAX):
        raise ValueError("there must be a diagonal entry for each row, and enough rows")
    if not (width if are_features else width == n):
        raise ValueError("L must be square, and features must have a column")
    if not most:
        return []
    cdef double[:, ::1] factor = np.empty((most, n))
    cdef double[::1] weights = np.empty(most)
    cdef Py_ssize_t[::1] chosen = np.empty(most, np.intp)
    cdef Watcher watcher = Watcher()
    cdef bint is_doubtful = False
    cdef double scale
    cdef double* column
    with nogil:
        best = doubted = largest(&gains[0], n)
        while not should_stop(&watcher.watch):
            is_doubtful = doubts[doubted] > max(gains[best], floor)
            if is_doubtful or not gains[best] > floor:
                break
            chosen[count] = best
            column = &factor[count, 0]
            count += 1
            if count == most:
                break
            if are_features:
                gemv(False, n, width, 1, &rows[0, 0], width, &rows[best, 0], 0, column)
            else:
                memcpy(column, &rows[best, 0], n * sizeof(double))
            for i in range(count - 1):
                weights[i] = factor[i, best]
            gemv(True, count - 1, n, -1, &factor[0, 0], n, &weights[0], 1, column)
            scale = 1 / sqrt(gains[best])
            gains[best] = doubts[best] = -INFINITY
            column[best] = 0
            downdate(&gains[0], column, scale, n)
            if best == doubted:
                doubted = largest(&doubts[0], n)
            best = largest(&gains[0], n)
    watcher.raise_if_stopped()
    return None if is_doubtful else [chosen[i] for i in range(count)]


cdef void downdate(double* gains, double* column, double scale, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        column[i] *= scale
        gains[i] -= column[i] * column[i]


cdef Py_ssize_t largest(const double* values, Py_ssize_t n) noexcept nogil:
    """The first largest. Whole groups are passed over by a comparison that is rarely true."""
    cdef Py_ssize_t best = 0, first = 0, i
    cdef double top = values[0]
    cdef const double* v
    while first < n:
        v = values + first
        if first + 4 > n or max(max(v[0], v[1]), max(v[2], v[3])) > top:
            for i in range(first, min(first + 4, n)):
                if values[i] > top:
                    best, top = i, values[i]
        first += 4
    return best
