"""The engine for L = diag(d) + B B^T.

Most sets go to features_simd.pyx; huge ones, or large ones of a high rank, go to dense routines.
"""

from libc.math cimport INFINITY, NAN, log, sqrt

from dpp_ext.likelihood.rooms cimport direct_room, in_doubles, whole_vectors, woodbury_room
from dpp_ext.likelihood.sums cimport (
    LEAST_DIAGONAL,
    FeatureKernels,
    run_length,
    set_at,
    size_of,
    weigh_one,
    weight_of,
)
from dpp_ext.linalg.dense cimport dot, gram, log_det, log_det_workspace, multiply
from dpp_ext.simd.cpu cimport lane_count
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.workspace cimport aligned, carve, carved

cdef enum:
    # Beyond these, Woodbury's identity in lanes outgrows the cache.
    LARGEST_RANK_IN_LANES = 48
    LARGEST_SET_IN_LANES = 512

cdef struct AloneRoom:
    double* X
    double* solved
    double* C
    double* work

cdef FeatureKernels kernels
load_kernels(&kernels)


cpdef Py_ssize_t largest_direct_set(Py_ssize_t rank) noexcept nogil:
    """Larger sets than this go through Woodbury's identity."""
    return rank + 2


cpdef Py_ssize_t padded_rank(Py_ssize_t rank) noexcept nogil:
    """The columns that B needs for a gradient."""
    return whole_vectors(rank, lane_count())


cdef AloneRoom carve_alone(double** cursor, Py_ssize_t k, Py_ssize_t rank) noexcept nogil:
    cdef AloneRoom room
    room.X, room.solved = carve(cursor, k * rank), carve(cursor, k * rank)
    room.C, room.work = carve(cursor, rank * rank), carve(cursor, log_det_workspace(rank))
    return room


cdef Py_ssize_t features_workspace(Py_ssize_t largest, Py_ssize_t rank) noexcept nogil:
    """Enough for any smaller set and any lower rank too, whichever path those take."""
    cdef Py_ssize_t vectors = direct_room(min(largest, largest_direct_set(rank)), rank).end
    cdef double* cursor = NULL
    while rank and largest <= largest_direct_set(rank):
        rank -= 1
    if rank:
        carve_alone(&cursor, largest, rank)
        vectors = max(vectors, woodbury_room(
            min(largest, LARGEST_SET_IN_LANES), min(rank, LARGEST_RANK_IN_LANES), lane_count()
        ).end)
    return max(in_doubles(vectors, lane_count()), carved(cursor))


cdef int size_for_woodbury_lanes(
    const Features* features, const Sets* sets, Py_ssize_t position
) noexcept nogil:
    """0 if there is no set here that suits them."""
    if position == sets.count or features.rank > LARGEST_RANK_IN_LANES:
        return 0
    cdef int size = size_of(sets, set_at(sets, position))
    return size if largest_direct_set(features.rank) < size <= LARGEST_SET_IN_LANES else 0


cdef double feature_sums(const Features* features, const Sets* sets, double* work) noexcept nogil:
    cdef Py_ssize_t stop, first = 0
    cdef double total = 0
    cdef int size
    while first < sets.count:
        size, stop = size_of(sets, set_at(sets, first)), first + 1
        if size == 0:
            weigh_one(sets, set_at(sets, first), 0)
        elif size <= largest_direct_set(features.rank):
            stop = first + run_length(sets, first)
            total += kernels.direct_sums(features, sets, first, stop, size, aligned(work))
        elif size_for_woodbury_lanes(features, sets, first):
            while size_for_woodbury_lanes(features, sets, stop):
                size, stop = max(size, size_of(sets, set_at(sets, stop))), stop + 1
            total += kernels.woodbury_sums(features, sets, first, stop, size, aligned(work))
        else:
            total += woodbury_alone(features, sets, set_at(sets, first), work)
        first = stop
    return total


cdef double woodbury_alone(
    const Features* features, const Sets* sets, Py_ssize_t s, double* work
) noexcept nogil:
    """With X = B / sqrt(d) and C = I + X^T X, the determinant is det C times the product of d."""
    cdef Py_ssize_t i, j, k = size_of(sets, s), rank = features.rank
    cdef const int* items = sets.indices + sets.indptr[s]
    cdef AloneRoom room = carve_alone(&work, k, rank)
    cdef const double* row
    cdef double* gradient
    cdef double d, scale, value = 0
    cdef bint wants_gradient = features.B_gradient != NULL
    for i in range(k):
        row, d = features.B + items[i] * features.stride, features.diagonal[items[i]]
        if not d > LEAST_DIAGONAL * dot(rank, row, row):
            return weigh_one(sets, s, NAN)
        value += log(d)
        scale = 1 / sqrt(d)
        for j in range(rank):
            room.X[i * rank + j] = row[j] * scale
    gram(k, rank, room.X, room.C)
    for j in range(rank):
        room.C[j * rank + j] += 1
    value += log_det(rank, 0, room.C, wants_gradient, room.work)
    if wants_gradient and value > -INFINITY:
        multiply(False, k, rank, rank, room.X, room.C, room.solved)
        for i in range(k):
            gradient = features.B_gradient + items[i] * features.stride
            scale = 2 * weight_of(sets, s) / sqrt(features.diagonal[items[i]])
            for j in range(rank):
                gradient[j] += scale * room.solved[i * rank + j]
    return weigh_one(sets, s, value)
