"""Greedy choice by incremental Cholesky (Chen, Zhang and Zhou 2018).

An item's gain is the factor by which it would multiply det L_A: its pivot, given the items A.
"""

from libc.limits cimport INT_MAX
from libc.math cimport INFINITY

from dpp_ext.linalg.lapack cimport gemv
from dpp_ext.sampling.greedy_kernels cimport STRIP, Greedy, GreedyKernels
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.watch cimport Watcher, should_stop
from dpp_ext.workspace cimport LINE, aligned

import numpy as np

# Subtraction leaves too few digits of a gain that is this far below an item's first one.
cdef double LEAST_SHARE = 1e-9

cdef GreedyKernels kernels
load_kernels(&kernels)


def choose(
    const double[:, ::1] rows not None, bint are_features, const double[:] diagonal not None,
    Py_ssize_t most, double floor,
):
    """Choose up to `most` items while a gain is above `floor`.

    `rows` is L, or features whose Gram matrix is L off its `diagonal`. Returns the items in
    order, or None if rounding would decide one of them.
    """
    cdef Py_ssize_t n = rows.shape[0], width = rows.shape[1], count = 0, best, doubted, i
    if not (0 <= most <= diagonal.shape[0] == n <= INT_MAX // 2 and width <= INT_MAX):
        raise ValueError("there must be a diagonal entry for each row, and enough rows")
    if not (width if are_features else width == n):
        raise ValueError("L must be square, and features must have a column")
    if not most:
        return []
    cdef Py_ssize_t padded = (n + STRIP - 1) // STRIP * STRIP
    cdef double[::1] work = np.empty(LINE + padded * (most + 3) + most)
    cdef double* gains = aligned(&work[0])
    cdef double* doubts = gains + padded
    cdef double* products = doubts + padded
    cdef double* factor = products + padded
    cdef Greedy state = Greedy(n, 0, most, factor, gains, factor + padded * most)
    cdef Py_ssize_t[::1] chosen = np.empty(most, np.intp)
    cdef Watcher watcher = Watcher()
    cdef bint is_doubtful = False
    with nogil:
        for i in range(padded):
            gains[i] = diagonal[i] if i < n else -INFINITY
            doubts[i] = LEAST_SHARE * gains[i]
        best = doubted = largest(gains, n)
        while not should_stop(&watcher.watch):
            # Chosen items leave the doubts only when that could matter.
            if doubts[doubted] > max(gains[best], floor):
                for i in range(count):
                    doubts[chosen[i]] = -INFINITY
                doubted = largest(doubts, n)
                is_doubtful = doubts[doubted] > max(gains[best], floor)
            if is_doubtful or not gains[best] > floor:
                break
            chosen[count] = best
            count += 1
            if count == most:
                break
            if are_features:
                gemv(False, n, width, 1, &rows[0, 0], width, &rows[best, 0], 0, products)
                best = kernels.add(&state, best, products)
            else:
                best = kernels.add(&state, best, &rows[best, 0])
    watcher.raise_if_stopped()
    return None if is_doubtful else [chosen[i] for i in range(count)]


cdef Py_ssize_t largest(const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t best = 0, i
    cdef double top = values[0]
    for i in range(n):
        if values[i] > top:
            best, top = i, values[i]
    return best
