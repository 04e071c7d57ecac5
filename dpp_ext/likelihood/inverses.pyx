"""The inverse of every principal block of a symmetric matrix.

The output has N^2 entries for each subset, so nothing is gained by going below that cost. For a
definite matrix, each block is one Gauss-Jordan sweep away from the block without its first item.
Any other block is factorised afresh, with pivoting.
"""

from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memcpy, memset

import numpy as np

from dpp_ext.likelihood.tree cimport count_parts
from dpp_ext.likelihood.walk cimport list_items
from dpp_ext.linalg.dense cimport log_det
from dpp_ext.linalg.indefinite cimport invert_by_pivoting
from dpp_ext.linalg.triangle cimport PIVOT_FLOOR
from dpp_ext.linalg.sweeps cimport sweep_pivot
from dpp_ext.watch cimport Watch, Watcher, should_stop


cdef void sweep_subsets(
    int n, int n_free, Py_ssize_t subset, double* swept, double* out, Watch* watch
) noexcept nogil:
    """`swept` has the subset's items swept; visit it with every choice of the first n_free."""
    cdef int items[32]
    cdef int i, j, size = list_items(n, subset, items)
    cdef double* block = out + subset * n * n
    memset(block, 0, n * n * sizeof(double))
    for i in range(size):
        for j in range(i + 1):
            block[items[i] * n + items[j]] = block[items[j] * n + items[i]] = (
                swept[items[i] * n + items[j]]
            )
    if n_free >= 8 and should_stop(watch):
        return
    for i in range(n_free):
        sweep_pivot(n, i, swept, swept + n * n)
        sweep_subsets(n, i, subset | <Py_ssize_t> 1 << i, swept + n * n, out, watch)


cdef void invert_block(
    int n, const double* matrix, Py_ssize_t subset, double* out, double* work
) noexcept nogil:
    cdef int items[32]
    cdef double room[64]
    cdef double scales[32]
    cdef int i, j, k = list_items(n, subset, items)
    cdef double largest
    memset(out, 0, n * n * sizeof(double))
    for i in range(k):
        largest = 1e-300
        for j in range(k):
            largest = max(largest, fabs(matrix[items[i] * n + items[j]]))
        scales[i] = 1 / sqrt(largest)
    for i in range(k):
        for j in range(k):
            work[i * k + j] = matrix[items[i] * n + items[j]] * scales[i] * scales[j]

    cdef bint singular = not invert_by_pivoting(k, work, room)
    for i in range(k):
        for j in range(k):
            # An entry and its inverse's whose product is 1 / eps: rounding decides the result.
            singular |= not PIVOT_FLOOR * fabs(
                work[i * k + j] * (matrix[items[i] * n + items[j]] * scales[i] * scales[j])
            ) < 1
    for i in range(k):
        for j in range(k):
            out[items[i] * n + items[j]] = (
                NAN if singular else work[max(i, j) * k + min(i, j)] * scales[i] * scales[j]
            )


def all_inverses(const double[:, ::1] matrix not None):
    """A 2^N by N by N array, padded with zeros; a singular block is NaN."""
    count_parts(matrix.shape[0])
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError("the matrix must be square")
    cdef int n = matrix.shape[0]
    cdef Py_ssize_t subset, count = <Py_ssize_t> 1 << n
    inverses = np.empty((count, n, n))
    cdef double[:, :, ::1] out = inverses
    cdef double[::1] work = np.empty((n + 2) * n * n)
    cdef Watcher watcher = Watcher()
    with nogil:
        memcpy(&work[0], &matrix[0, 0], n * n * sizeof(double))
        if log_det(n, 0, &work[0], True, &work[n * n]) > -INFINITY and is_sound(n, matrix, work):
            memcpy(&work[0], &matrix[0, 0], n * n * sizeof(double))
            sweep_subsets(n, n, 0, &work[0], &out[0, 0, 0], &watcher.watch)
        else:
            for subset in range(count):
                if should_stop(&watcher.watch):
                    break
                invert_block(n, &matrix[0, 0], subset, &out[subset, 0, 0], &work[0])
    watcher.raise_if_stopped()
    return inverses


cdef bint is_sound(int n, const double[:, ::1] matrix, const double[::1] inverse) noexcept nogil:
    """Whether no pivot, in any order of elimination, comes near rounding."""
    cdef int i
    for i in range(n):
        if not matrix[i, i] * inverse[i * n + i] < 1e12:
            return False
    return True
