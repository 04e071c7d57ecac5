"""Shares each set among the classes, which is also the gradient of their likelihood."""

from libc.math cimport INFINITY

from dpp_ext.classes.kernels cimport BLOCK, Classes, MembershipKernels
from dpp_ext.likelihood.sums cimport Sets, weight_of
from dpp_ext.simd.exponential cimport exponential
from dpp_ext.simd.logarithm cimport Product, log_product, multiply_by, start_product
from dpp_ext.simd.vector cimport (
    LANES,
    lane,
    lane_sum,
    larger,
    set_lane,
    splat,
    transpose,
    vec,
)

cdef enum:
    # Vectors of classes that are held in registers at once.
    STRIP = 4


cdef inline void gather(
    int count, const vec* scores, Py_ssize_t width, const vec* offsets, const int* items,
    const int* end, vec* out,
) noexcept nogil:
    cdef vec sums[STRIP]
    cdef int j
    for j in range(count):
        sums[j] = offsets[j]
    while items < end:
        for j in range(count):
            sums[j] += scores[items[0] * width + j]
        items += 1
    for j in range(count):
        out[j] = sums[j]


cdef inline void scatter(
    int count, const vec* terms, double scale, Py_ssize_t width, vec* totals, const int* items,
    const int* end, vec* counts,
) noexcept nogil:
    cdef vec shares[STRIP]
    cdef int j
    for j in range(count):
        shares[j] = terms[j] * splat(scale)
        totals[j] += shares[j]
    while items < end:
        for j in range(count):
            counts[items[0] * width + j] += shares[j]
        items += 1


cdef inline void score(
    const Classes* classes, const int* items, const int* end, vec* out
) noexcept nogil:
    cdef Py_ssize_t width = classes.width // LANES, left = width
    cdef const vec* scores = <const vec*> classes.scores
    cdef Py_ssize_t last = classes.n_items * width
    while left >= STRIP:
        gather(STRIP, scores, width, scores + last, items, end, out)
        scores, out, left = scores + STRIP, out + STRIP, left - STRIP
    if left == 3:
        gather(3, scores, width, scores + last, items, end, out)
    elif left == 2:
        gather(2, scores, width, scores + last, items, end, out)
    elif left == 1:
        gather(1, scores, width, scores + last, items, end, out)


cdef inline void share(
    const Classes* classes, const int* items, const int* end, const vec* terms, double scale
) noexcept nogil:
    cdef Py_ssize_t width = classes.width // LANES, left = width
    cdef vec* counts = <vec*> classes.counts
    cdef Py_ssize_t last = classes.n_items * width
    while left >= STRIP:
        scatter(STRIP, terms, scale, width, counts + last, items, end, counts)
        counts, terms, left = counts + STRIP, terms + STRIP, left - STRIP
    if left == 3:
        scatter(3, terms, scale, width, counts + last, items, end, counts)
    elif left == 2:
        scatter(2, terms, scale, width, counts + last, items, end, counts)
    elif left == 1:
        scatter(1, terms, scale, width, counts + last, items, end, counts)


cdef inline vec add_vector_of_sets(
    const Classes* classes, const Sets* sets, Py_ssize_t first, int count, vec* rows
) noexcept nogil:
    """A transposition turns each set's vector over classes into one lane of a vector over sets."""
    cdef Py_ssize_t j, width = classes.width // LANES
    cdef const int* items[BLOCK + 1]
    cdef vec parts[BLOCK]
    cdef vec tops, totals, scales, weights = splat(0)
    cdef Product product
    cdef int s
    for s in range(count + 1):
        items[s] = sets.indices + sets.indptr[first + s]
    for s in range(LANES):
        parts[s] = splat(0)
    for s in range(count):
        set_lane(&weights, s, weight_of(sets, first + s))
        score(classes, items[s], items[s + 1], rows + s * width)
        parts[s] = splat(-INFINITY)
        for j in range(width):
            parts[s] = larger(rows[s * width + j], parts[s])
    transpose(parts)
    tops = parts[0]
    for s in range(1, LANES):
        tops = larger(parts[s], tops)

    for s in range(LANES):
        parts[s] = splat(0 if s < count else 1)
    for s in range(count):
        for j in range(s * width, (s + 1) * width):
            rows[j] = exponential(rows[j] - splat(lane(tops, s)))
            parts[s] += rows[j]
    transpose(parts)
    totals = parts[0]
    for s in range(1, LANES):
        totals += parts[s]

    scales = weights / totals
    for s in range(count):
        share(classes, items[s], items[s + 1], rows + s * width, lane(scales, s))
    start_product(&product, splat(1))
    multiply_by(&product, totals)
    return weights * (tops + log_product(&product))


cdef double sums(const Classes* classes, const Sets* sets, double* work) noexcept nogil:
    cdef vec total = splat(0)
    cdef Py_ssize_t first = 0
    while first < sets.count:
        total += add_vector_of_sets(
            classes, sets, first, min(sets.count - first, <Py_ssize_t> LANES), <vec*> work
        )
        first += LANES
    return lane_sum(total)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<MembershipKernels*> kernels)[0] = MembershipKernels(sums)
