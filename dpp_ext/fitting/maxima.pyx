"""A short list of local maxima, best first, told apart by their values."""

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

from dpp_ext.workspace cimport carve

# The relative distance within which two kernels are alike.
cdef double RESEMBLANCE = 0.25


cdef void carve_maxima(Maxima* maxima, int n, double** cursor) noexcept nogil:
    cdef int rank
    maxima.n = n
    for rank in range(MAX_MAXIMA):
        maxima.best[rank].K = carve(cursor, n * n)


cdef int rank_of(const Maxima* maxima, double value) noexcept nogil:
    cdef int rank = 0
    while rank < maxima.count and maxima.best[rank].value > value + maxima.resolution:
        rank += 1
    return rank


cdef inline bint is_known(const Maxima* maxima, int rank, double value) noexcept nogil:
    return rank < maxima.count and maxima.best[rank].value > value - maxima.resolution


cdef bint is_news(const Maxima* maxima, double value) noexcept nogil:
    cdef int rank = rank_of(maxima, value)
    return value > -INFINITY and rank < MAX_MAXIMA and not is_known(maxima, rank, value)


cdef void file_maximum(Maxima* maxima, Maximum end) noexcept nogil:
    cdef int place, rank = rank_of(maxima, end.value)
    cdef Maximum* best = maxima.best
    if is_news(maxima, end.value):
        maxima.count = min(maxima.count + 1, <int> MAX_MAXIMA)
        for place in range(maxima.count - 1, rank, -1):
            best[place], best[place - 1] = best[place - 1], best[place]
        best[rank] = Maximum(-INFINITY, best[rank].K, 0, 0)
    elif not (end.value > -INFINITY and is_known(maxima, rank, end.value)):
        return
    best[rank].hits += end.hits
    if end.K != NULL and end.value > best[rank].value:
        best[rank].value, best[rank].signs = end.value, end.signs
        memcpy(best[rank].K, end.K, maxima.n * maxima.n * sizeof(double))


cdef bint resembles_best(const Maxima* maxima, const double* K) noexcept nogil:
    cdef const double* best = maxima.best[0].K
    cdef Py_ssize_t i, j, n = maxima.n
    cdef double distance = 0, size = 0
    for i in range(n):
        for j in range(i * n, i * n + i):
            distance += (fabs(K[j]) - fabs(best[j])) ** 2
            size += best[j] ** 2
    return distance <= RESEMBLANCE ** 2 * size


cdef void crown_best(Maxima* maxima) noexcept nogil:
    cdef Maximum* best = maxima.best
    cdef int rank
    for rank in range(1, maxima.count):
        if best[rank].value > best[0].value:
            best[0], best[rank] = best[rank], best[0]
    for rank in range(1, maxima.count):
        if best[rank].value > best[0].value - maxima.resolution:
            best[0].hits += best[rank].hits
