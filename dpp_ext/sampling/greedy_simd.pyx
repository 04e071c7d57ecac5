"""One step of the greedy search, in a single pass over the factor."""

from libc.math cimport INFINITY, sqrt

from dpp_ext.sampling.greedy_kernels cimport STRIP, Greedy, GreedyKernels
from dpp_ext.simd.vector cimport LANES, lane, larger, splat, vec


cdef inline double extend_strip(
    vec* strip, Py_ssize_t n_rows, const double* weights, const vec* entries, double scale,
    vec* gains,
) noexcept nogil:
    """Append a row to the strip, lower its gains, and return the largest."""
    cdef vec sums[STRIP]
    cdef vec top = splat(-INFINITY)
    cdef double largest = -INFINITY
    cdef Py_ssize_t t, j
    for j in range(STRIP // LANES):
        sums[j] = entries[j]
    for t in range(n_rows):
        for j in range(STRIP // LANES):
            sums[j] -= splat(weights[t]) * strip[j]
        strip += STRIP // LANES
    for j in range(STRIP // LANES):
        sums[j] *= splat(scale)
        strip[j] = sums[j]
        gains[j] -= sums[j] * sums[j]
        top = larger(gains[j], top)
    for j in range(LANES):
        largest = max(largest, lane(top, j))
    return largest


cdef Py_ssize_t add(Greedy* state, Py_ssize_t item, const double* row) noexcept nogil:
    cdef Py_ssize_t n = state.n_items, n_rows = state.n_rows, first = 0, best = 0, i
    cdef double scale = 1 / sqrt(state.gains[item]), top = -INFINITY, largest
    cdef double padded[STRIP]
    cdef const double* own = state.factor + item // STRIP * STRIP * state.most + item % STRIP
    cdef const double* entries
    for i in range(n_rows):
        state.weights[i] = own[i * STRIP]
    state.gains[item] = -INFINITY
    while first < n:
        entries = row + first
        if first + STRIP > n:
            for i in range(STRIP):
                padded[i] = entries[i] if first + i < n else 0
            entries = padded
        largest = extend_strip(<vec*> (state.factor + first * state.most), n_rows, state.weights,
                               <const vec*> entries, scale, <vec*> (state.gains + first))
        if largest > top:
            best, top = first, largest
        first += STRIP
    state.n_rows += 1
    while best < n - 1 and state.gains[best] < top:
        best += 1
    return best


cdef public void fill_kernels(void* out) noexcept nogil:
    (<GreedyKernels*> out).add = add
