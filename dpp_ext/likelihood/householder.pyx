"""Conditioning diag(d) + B B^T by reflections, for features whose Gram matrix would lose digits.

Each row in turn is reflected onto the column of its largest entry, so a huge column never cancels
against a small one. That column is then shrunk to what the row leaves unexplained. The rows'
pivots give a set's determinant.
"""

from libc.math cimport fabs, hypot, log, sqrt
from libc.stdint cimport int64_t

from dpp_ext.watch cimport Watcher, should_stop

import numpy as np

# An entry this far below its peak, the largest number that has gone into it, is rounding.
cdef double NOISE = 2e-14


def log_dets(
    const double[:, ::1] features not None, const double[::1] diagonal not None,
    const int64_t[::1] starts not None, const int64_t[::1] ends not None,
    const int[::1] indices not None,
):
    """One value for each set `indices[starts[s]:ends[s]]`; -inf where singular to rounding."""
    cdef Py_ssize_t rank = features.shape[1], most = 1, s, i, size
    if not rank or diagonal.shape[0] != features.shape[0] or starts.shape[0] != ends.shape[0]:
        raise ValueError("the shapes do not agree")
    for s in range(starts.shape[0]):
        if not 0 <= starts[s] <= ends[s] <= indices.shape[0]:
            raise ValueError("a set is out of range")
        most = max(most, ends[s] - starts[s])
        for i in range(starts[s], ends[s]):
            if not 0 <= indices[i] < features.shape[0]:
                raise ValueError("an item is out of range")
    result = np.empty(starts.shape[0])
    cdef double[::1] out = result, own = np.empty(most)
    cdef double[:, ::1] rows = np.empty((rank, most)), peaks = np.empty((rank, most))
    cdef double[::1] work = np.empty(rank + 2 * most)
    cdef Watcher watcher = Watcher()
    cdef Py_ssize_t j
    with nogil:
        for s in range(starts.shape[0]):
            size = ends[s] - starts[s]
            for i in range(size):
                own[i] = diagonal[indices[starts[s] + i]]
                for j in range(rank):
                    (&rows[0, 0])[j * size + i] = features[indices[starts[s] + i], j]
            for i in range(size * rank):
                (&peaks[0, 0])[i] = fabs((&rows[0, 0])[i])
            out[s] = log_det(&rows[0, 0], &peaks[0, 0], &own[0], size, rank, &work[0])
            if should_stop(&watcher.watch):
                break
    watcher.raise_if_stopped()
    return result


def absorb(double[:, ::1] columns not None, const double[::1] row not None, double own):
    """Condition on an item with these features, not all zero, and this diagonal entry.

    `columns` has the features of the others in its columns, and is overwritten. Returns the feature
    that was shrunk, the root of the item's pivot, and its column of the Cholesky factor.
    """
    cdef Py_ssize_t rank = columns.shape[0], count = columns.shape[1], pivot
    if not (count and rank == row.shape[0] and np.any(row)):
        raise ValueError("the row must have an entry for each feature, and not be zero")
    cdef double[::1] normal = np.array(row), work = np.zeros((rank + 2) * count)
    cdef double whole = eliminate(&columns[0, 0], &work[2 * count], count, count, &normal[0], rank,
                                  sqrt(own), &pivot, &work[0])
    return pivot, whole, np.array(work[:count])


cdef double log_det(
    double* columns, double* peaks, const double* own, Py_ssize_t size, Py_ssize_t rank,
    double* work,
) noexcept nogil:
    """`columns` and `peaks` are rank by size, with an item in each column."""
    cdef double* row = work + 2 * size
    cdef double total = 0
    cdef Py_ssize_t i, j, pivot
    for i in range(size):
        for j in range(rank):
            row[j] = columns[j * size + i]
            if fabs(row[j]) <= NOISE * peaks[j * size + i]:
                row[j] = 0
        total += log(eliminate(columns + i + 1, peaks + i + 1, size - i - 1, size, row, rank,
                               sqrt(own[i]), &pivot, work))
    return 2 * total


cdef inline double eliminate(
    double* columns, double* peaks, Py_ssize_t count, Py_ssize_t stride, double* row,
    Py_ssize_t rank, double root, Py_ssize_t* shrunk, double* work,
) noexcept nogil:
    """As `absorb`, with the factor's column left in `work`, which holds 2 count. Spoils `row`."""
    cdef Py_ssize_t pivot = 0, i, j
    for j in range(rank):
        if fabs(row[j]) > fabs(row[pivot]):
            pivot = j
    cdef double largest = row[pivot], length = 0
    shrunk[0] = pivot
    if largest == 0:
        return root
    for j in range(rank):
        row[j] /= largest
        length += row[j] * row[j]
    length = sqrt(length)
    row[pivot] += length
    reflect(columns, peaks, count, stride, row, rank, 1 / (length * (length + 1)), work)
    cdef double whole = hypot(length * largest, root)
    for i in range(count):
        work[i] = columns[pivot * stride + i] * (-length * largest / whole)
        columns[pivot * stride + i] *= root / whole
        peaks[pivot * stride + i] *= root / whole
    return whole


cdef inline void reflect(
    double* columns, double* peaks, Py_ssize_t count, Py_ssize_t stride, const double* normal,
    Py_ssize_t rank, double weight, double* work,
) noexcept nogil:
    cdef double* along = work
    cdef double* sizes = work + count
    cdef double entry, share
    cdef Py_ssize_t i, j
    for i in range(2 * count):
        work[i] = 0
    for j in range(rank):
        entry = weight * normal[j]
        for i in range(count):
            along[i] += entry * columns[j * stride + i]
            sizes[i] = max(sizes[i], fabs(entry) * peaks[j * stride + i])
    for j in range(rank):
        entry = normal[j]
        share = min(fabs(entry), 1)
        for i in range(count):
            columns[j * stride + i] -= entry * along[i]
            peaks[j * stride + i] = max(peaks[j * stride + i], share * sizes[i])
