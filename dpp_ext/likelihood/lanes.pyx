"""The engine for data in which few subsets are observed.

Runs of small sets go to the lanes of lanes_simd.pyx; large sets go one by one to dense routines.
"""

from libc.math cimport INFINITY

from dpp_ext.likelihood.rooms cimport block_room, in_doubles
from dpp_ext.likelihood.sums cimport (
    GRADIENT,
    MOMENTS,
    PRODUCT,
    VALUE,
    LaneKernels,
    run_length,
    set_at,
    size_of,
    weigh_one,
    weight_of,
)
from dpp_ext.linalg.dense cimport congruence, log_det, log_det_workspace
from dpp_ext.simd.cpu cimport lane_count
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.workspace cimport aligned, carve, carved

cdef enum:
    # Beyond this a block of lanes outgrows the cache, and LAPACK wins.
    LARGEST_IN_LANES = 96
    # From here on, a set that would have a block to itself is better off alone.
    SMALLEST_ALONE = 24

cdef struct AloneRoom:
    Py_ssize_t* items
    double* A
    double* V
    double* work

cdef LaneKernels kernels
load_kernels(&kernels)


cdef AloneRoom carve_alone(double** cursor, Py_ssize_t k, Order order) noexcept nogil:
    cdef AloneRoom room
    room.items, room.A = <Py_ssize_t*> carve(cursor, k), carve(cursor, k * k)
    room.V = carve(cursor, k * k if order == PRODUCT else 0)
    room.work = carve(cursor, max(log_det_workspace(k), k * k))
    return room


cdef inline Py_ssize_t most_in_lanes(Py_ssize_t k, Order order) noexcept nogil:
    return k if order == MOMENTS else min(k, LARGEST_IN_LANES)


cdef Py_ssize_t lanes_workspace(Py_ssize_t largest, Order order) noexcept nogil:
    cdef Py_ssize_t vectors = block_room(most_in_lanes(largest, order), order).end
    cdef double* cursor = NULL
    carve_alone(&cursor, largest, order)
    return max(in_doubles(vectors, lane_count()), carved(cursor))


cdef double set_nanoseconds(double size, Order order) noexcept nogil:
    cdef double arithmetic = size * size * size / lane_count()
    if order == VALUE:
        return 5 + 0.33 * size * size + 0.022 * arithmetic
    if order == GRADIENT:
        return 6 + 0.7 * size * size + 0.06 * arithmetic
    if order == PRODUCT:
        return 6 + 1.4 * size * size + 0.48 * arithmetic
    return 7 + 2.2 * size * size + 0.087 * size * size * size * size


cdef double lane_sums(const Sums* sums, const Sets* sets, double* work) noexcept nogil:
    cdef Py_ssize_t count, in_lanes, position, first = 0
    cdef double total = 0
    cdef int size, k
    while first < sets.count:
        count = in_lanes = run_length(sets, first)
        size = size_of(sets, set_at(sets, first))
        k = size + sums.n_border
        if k > most_in_lanes(k, sums.order):
            in_lanes = 0
        elif sums.order != MOMENTS and k >= SMALLEST_ALONE and count % lane_count() == 1:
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
    cdef AloneRoom room = carve_alone(&work, k, sums.order)
    for i in range(k):
        room.items[i] = sets.indices[sets.indptr[s] + i] if i < size else sums.size - k + i
    gather(k, room.items, sums.matrix, sums.size, room.A)
    cdef double value = log_det(k, sums.n_border, room.A, sums.order != VALUE, room.work)
    if sums.order != VALUE and value > -INFINITY:
        scatter(k, room.items, weight_of(sets, s), room.A, sums.gradient, sums.size)
        if sums.order == PRODUCT:
            gather(k, room.items, sums.direction, sums.size, room.V)
            congruence(k, k, room.A, room.V, room.V, room.work)
            scatter(k, room.items, weight_of(sets, s), room.V, sums.product, sums.size)
    return weigh_one(sets, s, value)
