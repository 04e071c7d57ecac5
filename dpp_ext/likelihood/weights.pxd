# Passes over the data that come before any engine.

from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.string cimport memset

from dpp_ext.likelihood.sums cimport Sets, size_of


cdef inline double total_weight(const double* weights, Py_ssize_t count) noexcept nogil:
    """NaN if a weight is negative. Separate lanes are what the compiler can vectorise."""
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef double[8] lows = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef double total = 0, lowest = 0
    cdef Py_ssize_t i, lane
    for i in range(count // 8):
        for lane in range(8):
            sums[lane] += weights[8 * i + lane]
            lows[lane] = min(lows[lane], weights[8 * i + lane])
    for i in range(count - count % 8, count):
        total, lowest = total + weights[i], min(lowest, weights[i])
    for lane in range(8):
        total, lowest = total + sums[lane], min(lowest, lows[lane])
    return NAN if lowest < 0 else total


cdef inline void visit_by_size(
    Sets* sets, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t largest, int64_t* work
) noexcept nogil:
    """Have `sets` visit a range of them, counting-sorted: only runs of one size fill the lanes.

    work holds stop - first + largest + 2, and must outlive the visit.
    """
    cdef int64_t* starts = work + stop - first
    cdef Py_ssize_t s
    memset(starts, 0, (largest + 2) * sizeof(int64_t))
    for s in range(first, stop):
        starts[size_of(sets, s) + 1] += 1
    for s in range(largest):
        starts[s + 1] += starts[s]
    for s in range(first, stop):
        work[starts[size_of(sets, s)]] = s
        starts[size_of(sets, s)] += 1
    sets.count, sets.visit = stop - first, work
