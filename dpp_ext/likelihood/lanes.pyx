"""The engine for data in which few subsets are observed.

Runs of small sets go to the lanes of lanes_simd.pyx; large sets go one by one to dense routines.
"""

from libc.math cimport INFINITY, NAN, log, sqrt

from dpp_ext.likelihood.jobs cimport (
    GRADIENT,
    MOMENTS,
    PRODUCT,
    VALUE,
    LaneKernels,
    set_at,
    size_of,
    weight_of,
)
from dpp_ext.likelihood.woodbury cimport least_diagonal
from dpp_ext.linalg.dense cimport congruence, dot, gram, log_det, log_det_workspace, multiply
from dpp_ext.simd.alignment cimport ALIGNMENT_SLACK, aligned
from dpp_ext.simd.cpu cimport lane_count
from dpp_ext.simd.variants cimport load_kernels

cdef enum:
    # Beyond this a block of lanes outgrows the cache, and LAPACK wins.
    LARGEST_IN_LANES = 96
    # From here on, a set that would have a block to itself is better off alone.
    SMALLEST_ALONE = 24
    # The same for Woodbury's identity: the largest rank, and the largest set, taken in lanes.
    LARGEST_RANK_IN_LANES = 48
    LARGEST_SET_IN_LANES = 512

cdef LaneKernels kernels
load_kernels(&kernels)


cdef Py_ssize_t lanes_workspace(Py_ssize_t largest, Order order) noexcept nogil:
    cdef Py_ssize_t k = largest if order == MOMENTS else min(largest, LARGEST_IN_LANES)
    cdef Py_ssize_t matrices = 4 if order == PRODUCT else 1
    return ALIGNMENT_SLACK + max(
        (matrices * k * (k + 1) + 3 * k) * lane_count(),
        matrices * largest * largest + log_det_workspace(largest) + largest,
    )


cdef double set_nanoseconds(double size, Order order) noexcept nogil:
    cdef double arithmetic = size * size * size / lane_count()
    if order == VALUE:
        return 4 + 0.35 * size * size + 0.06 * arithmetic
    if order == GRADIENT:
        return 5 + 0.8 * size * size + 0.18 * arithmetic
    if order == PRODUCT:
        return 8 + 2 * size * size + 0.7 * arithmetic
    return 10 + 3 * size * size + 0.12 * size * size * size * size


cdef Py_ssize_t run_length(const Sets* sets, Py_ssize_t first) noexcept nogil:
    cdef int size = size_of(sets, set_at(sets, first))
    cdef Py_ssize_t stop = first + 1
    while stop < sets.count and size_of(sets, set_at(sets, stop)) == size:
        stop += 1
    return stop - first


cdef double weigh(const Sets* sets, Py_ssize_t s, double value) noexcept nogil:
    if sets.log_dets != NULL:
        sets.log_dets[s] = value
    return weight_of(sets, s) * value if weight_of(sets, s) > 0 else 0


cdef double lane_sums(const Sums* sums, const Sets* sets, double* work) noexcept nogil:
    cdef Py_ssize_t count, in_lanes, position, first = 0
    cdef double total = 0
    cdef int size, k
    while first < sets.count:
        count = in_lanes = run_length(sets, first)
        size = size_of(sets, set_at(sets, first))
        k = size + sums.n_border
        if sums.order != MOMENTS:
            if k > LARGEST_IN_LANES:
                in_lanes = 0
            elif k >= SMALLEST_ALONE and count % lane_count() == 1:
                in_lanes -= 1
        if in_lanes:
            total += kernels.sums(sums, sets, first, in_lanes, size, aligned(work))
        for position in range(first + in_lanes, first + count):
            total += dense_sums(sums, sets, set_at(sets, position), work)
        first += count
    return total


cdef void gather(
    Py_ssize_t k, const Py_ssize_t* items, const double* matrix, Py_ssize_t n, double* block
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(k):
        for j in range(k):
            block[i * k + j] = matrix[items[i] * n + items[j]]


cdef void scatter(
    Py_ssize_t k, const Py_ssize_t* items, double weight, const double* block, double* matrix,
    Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(k):
        for j in range(i + 1):
            matrix[items[i] * n + items[j]] += weight * block[i * k + j]


cdef double dense_sums(
    const Sums* sums, const Sets* sets, Py_ssize_t s, double* work
) noexcept nogil:
    cdef Py_ssize_t i, size = size_of(sets, s), k = size + sums.n_border
    cdef Py_ssize_t* items = <Py_ssize_t*> work
    cdef double* A = work + k
    cdef double* rest = A + k * k
    for i in range(k):
        items[i] = sets.indices[sets.indptr[s] + i] if i < size else sums.size - k + i
    gather(k, items, sums.matrix, sums.size, A)
    cdef double value = log_det(k, sums.n_border, A, sums.order != VALUE, rest)
    if sums.order != VALUE and value > -INFINITY:
        scatter(k, items, weight_of(sets, s), A, sums.gradient, sums.size)
        if sums.order == PRODUCT:
            gather(k, items, sums.direction, sums.size, rest)
            congruence(k, k, A, rest, rest, rest + k * k)
            scatter(k, items, weight_of(sets, s), rest, sums.product, sums.size)
    return weigh(sets, s, value)


cdef inline Py_ssize_t largest_without_woodbury(Py_ssize_t rank) noexcept nogil:
    return rank + 2


def largest_direct_set(int rank):
    """Larger sets than this go through Woodbury's identity."""
    return largest_without_woodbury(rank)


cdef Py_ssize_t features_workspace(Py_ssize_t largest, Py_ssize_t rank) noexcept nogil:
    cdef Py_ssize_t k = min(largest, largest_without_woodbury(rank))
    cdef Py_ssize_t size = (k * (2 * k + rank + 4) + 2 * rank + 32) * lane_count()
    cdef Py_ssize_t rows = min(largest, LARGEST_SET_IN_LANES) + 2
    if largest == k:
        return size + ALIGNMENT_SLACK
    if rank <= LARGEST_RANK_IN_LANES:
        size = max(size, (rows * (rank + 3) + 2 * rank * (rank + 4) + 32) * lane_count())
    return max(size + ALIGNMENT_SLACK, 2 * largest * rank + rank * rank + log_det_workspace(rank))


cdef bint suits_woodbury_lanes(
    const Features* features, const Sets* sets, Py_ssize_t position
) noexcept nogil:
    return (
        position < sets.count
        and features.rank <= LARGEST_RANK_IN_LANES
        and largest_without_woodbury(features.rank)
        < size_of(sets, set_at(sets, position)) <= LARGEST_SET_IN_LANES
    )


cdef double feature_sums(const Features* features, const Sets* sets, double* work) noexcept nogil:
    cdef Py_ssize_t count, first = 0
    cdef double total = 0
    cdef int size
    while first < sets.count:
        size, count = size_of(sets, set_at(sets, first)), 1
        if size == 0:
            weigh(sets, set_at(sets, first), 0)
        elif size <= largest_without_woodbury(features.rank):
            count = run_length(sets, first)
            total += kernels.feature_sums(features, sets, first, count, size, aligned(work))
        elif suits_woodbury_lanes(features, sets, first):
            while suits_woodbury_lanes(features, sets, first + count):
                count += 1
            total += kernels.feature_sums(features, sets, first, count, 0, aligned(work))
        else:
            total += woodbury_alone(features, sets, set_at(sets, first), work)
        first += count
    return total


cdef double woodbury_alone(
    const Features* features, const Sets* sets, Py_ssize_t s, double* work
) noexcept nogil:
    """With X = B / sqrt(d) and C = I + X^T X, the determinant is det C times the product of d."""
    cdef Py_ssize_t i, j, item, k = size_of(sets, s), rank = features.rank
    cdef const int* items = sets.indices + sets.indptr[s]
    cdef double* X = work
    cdef double* solved = X + k * rank
    cdef double* C = solved + k * rank
    cdef double d, scale, value = 0, weight = weight_of(sets, s)
    cdef bint wants_gradient = features.B_gradient != NULL
    for i in range(k):
        item = items[i]
        d = features.diagonal[item]
        if not d > least_diagonal() * dot(rank, features.B + item * rank, features.B + item * rank):
            return weigh(sets, s, NAN)
        value += log(d)
        scale = 1 / sqrt(d)
        for j in range(rank):
            X[i * rank + j] = features.B[item * rank + j] * scale
    gram(k, rank, X, C)
    for j in range(rank):
        C[j * rank + j] += 1
    value += log_det(rank, 0, C, wants_gradient, C + rank * rank)
    if wants_gradient and value > -INFINITY:
        multiply(False, k, rank, rank, X, C, solved)
        for i in range(k):
            item = items[i]
            d = features.diagonal[item]
            features.diagonal_gradient[item] += (
                weight * (1 - dot(rank, X + i * rank, solved + i * rank)) / d
            )
            scale = 2 * weight / sqrt(d)
            for j in range(rank):
                features.B_gradient[item * rank + j] += scale * solved[i * rank + j]
    return weigh(sets, s, value)
