"""Determinants and inverses of a matrix's blocks: one set in each lane, all of one size."""

from libc.math cimport NAN

from dpp_ext.likelihood.block cimport Block, load_block, weigh
from dpp_ext.likelihood.sums cimport Sets
from dpp_ext.nonsymmetric.kernels cimport BlockKernels, Matrix, Room, room_for
from dpp_ext.simd.logarithm cimport Product, log_product, multiply_by, start_product
from dpp_ext.simd.vector cimport (
    LANES,
    bits,
    choose,
    greater,
    lane,
    lane_sum,
    larger,
    load,
    magnitude,
    set_lane,
    splat,
    store,
    transpose,
    vec,
)


cdef inline void gather(
    int k, const Py_ssize_t* items, const Matrix* matrix, vec* A, vec* terms
) noexcept nogil:
    cdef const double* rows[8]
    cdef vec entry
    cdef int i, j, slot
    for i in range(k):
        for slot in range(LANES):
            rows[slot] = matrix.left + items[i * LANES + slot] * matrix.stride
        for j in range(k):
            entry = splat(rows[0][items[j * LANES]])
            for slot in range(1, LANES):
                set_lane(&entry, slot, rows[slot][items[j * LANES + slot]])
            A[i * k + j] = entry
        terms[i] = A[i * k + i]


cdef inline void scatter(
    int k, const Py_ssize_t* items, vec weights, const vec* inverse, Matrix* gradient
) noexcept nogil:
    cdef double* rows[8]
    cdef vec entry
    cdef int i, j, slot
    for i in range(k):
        for slot in range(LANES):
            rows[slot] = gradient.left + items[i * LANES + slot] * gradient.stride
        for j in range(k):
            entry = weights * inverse[j * k + i]
            for slot in range(LANES):
                rows[slot][items[j * LANES + slot]] += lane(entry, slot)


cdef void load_rows(
    int k, const Py_ssize_t* items, const double* factor, Py_ssize_t stride, vec* out
) noexcept nogil:
    cdef vec tile[8]
    cdef Py_ssize_t i, t, slot
    for i in range(k):
        for t in range(stride // LANES):
            for slot in range(LANES):
                tile[slot] = load(factor + items[i * LANES + slot] * stride + t * LANES)
            transpose(tile)
            for slot in range(LANES):
                out[i * stride + t * LANES + slot] = tile[slot]


cdef void multiply_rows(
    int k, const Py_ssize_t* items, const Matrix* matrix, const vec* left, const vec* right,
    vec* A, vec* terms,
) noexcept nogil:
    cdef Py_ssize_t stride = matrix.stride, i, j, t, slot
    cdef vec sums[8]
    cdef vec own = splat(0), total
    for i in range(k):
        for j in range(k):
            for slot in range(8):
                sums[slot] = splat(0)
            for t in range(stride // 8):
                for slot in range(8):
                    sums[slot] += left[i * stride + 8 * t + slot] * right[j * stride + 8 * t + slot]
            total = sums[0]
            for slot in range(1, 8):
                total += sums[slot]
            A[i * k + j] = total
        for slot in range(LANES):
            set_lane(&own, slot, matrix.diagonal[items[i * LANES + slot]])
        A[i * k + i] += own
        total = own
        for t in range(i * stride, (i + 1) * stride):
            total += magnitude(left[t] * right[t])
        terms[i] = total


cdef void add_rows(
    int k, const Py_ssize_t* items, vec weights, const vec* A, Py_ssize_t row_step,
    Py_ssize_t column_step, const vec* rows, Py_ssize_t stride, double* factor,
) noexcept nogil:
    """Adds the weighted product of A and `rows` to the sets' rows of the factor."""
    cdef vec tile[8]
    cdef vec entry
    cdef double* target
    cdef Py_ssize_t i, j, t, slot
    for i in range(k):
        for t in range(stride // LANES):
            for slot in range(LANES):
                tile[slot] = splat(0)
            for j in range(k):
                entry = weights * A[i * row_step + j * column_step]
                for slot in range(LANES):
                    tile[slot] += entry * rows[j * stride + t * LANES + slot]
            transpose(tile)
            for slot in range(LANES):
                target = factor + items[i * LANES + slot] * stride + t * LANES
                store(target, load(target) + tile[slot])


cdef inline vec eliminate(
    int k, vec* A, vec* terms, double least_share, bint invert
) noexcept nogil:
    """The log-determinant. With `invert`, Gauss and Jordan's steps leave the inverse in A."""
    cdef Product product
    cdef bits is_sound = greater(splat(1), splat(0))
    cdef vec pivot, inverse, ratio
    cdef int i, j, t, start
    start_product(&product, splat(1))
    for i in range(k):
        # A diagonal entry of zero gives no scale on which to judge its pivot.
        is_sound &= greater(A[i * k + i], splat(least_share) * terms[i])
    for t in range(k):
        pivot, start = A[t * k + t], 0 if invert else t + 1
        is_sound &= greater(pivot, splat(least_share) * terms[t] + splat(1e-300))
        multiply_by(&product, pivot)
        inverse, A[t * k + t] = splat(1) / pivot, splat(1)
        for j in range(start, k):
            A[t * k + j] *= inverse
        for i in range(start, k):
            if i != t:
                ratio, A[i * k + t] = A[i * k + t], splat(0)
                for j in range(start, k):
                    A[i * k + j] -= ratio * A[t * k + j]
                if i > t:
                    terms[i] = larger(terms[i], A[i * k + i])
    return choose(is_sound, log_product(&product), splat(NAN))


cdef inline double sum_blocks(
    const Matrix* matrix, Matrix* gradient, const Sets* sets, Py_ssize_t first, Py_ssize_t stop,
    int k, double least_share, vec* work,
) noexcept nogil:
    cdef Block block
    cdef Room room = room_for(matrix, k)
    cdef Py_ssize_t* items = <Py_ssize_t*> work
    cdef vec* A = work + room.block
    cdef vec* terms = work + room.terms
    cdef vec* left = work + room.left
    cdef vec* right = work + room.right
    cdef vec total = splat(0)
    cdef Py_ssize_t stride = matrix.stride, i, slot
    while first < stop:
        load_block(&block, sets, first, stop, k, items)
        first += LANES
        if matrix.right == NULL:
            gather(k, items, matrix, A, terms)
        else:
            load_rows(k, items, matrix.left, stride, left)
            load_rows(k, items, matrix.right, stride, right)
            multiply_rows(k, items, matrix, left, right, A, terms)
        if gradient == NULL:
            total += weigh(&block, sets, eliminate(k, A, terms, least_share, False))
            continue
        total += weigh(&block, sets, eliminate(k, A, terms, least_share, True))
        if matrix.right == NULL:
            scatter(k, items, block.weights, A, gradient)
            continue
        add_rows(k, items, block.weights, A, 1, k, right, stride, gradient.left)
        add_rows(k, items, block.weights, A, k, 1, left, stride, gradient.right)
        for i in range(k):
            for slot in range(LANES):
                gradient.diagonal[items[i * LANES + slot]] += lane(
                    block.weights * A[i * k + i], slot
                )
    return lane_sum(total)


cdef double block_sums(
    const Matrix* matrix, Matrix* gradient, const Sets* sets, Py_ssize_t first, Py_ssize_t count,
    int size, double least_share, double* work,
) noexcept nogil:
    # Constant sizes unroll, and small sets are most of real data.
    cdef Py_ssize_t stop = first + count
    if size == 2:
        return sum_blocks(matrix, gradient, sets, first, stop, 2, least_share, <vec*> work)
    if size == 3:
        return sum_blocks(matrix, gradient, sets, first, stop, 3, least_share, <vec*> work)
    if size == 4:
        return sum_blocks(matrix, gradient, sets, first, stop, 4, least_share, <vec*> work)
    return sum_blocks(matrix, gradient, sets, first, stop, size, least_share, <vec*> work)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<BlockKernels*> kernels).sums = block_sums
