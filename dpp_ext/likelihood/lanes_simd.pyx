"""Weighted sums over a list of sets: one set in each lane, all of one size."""

from dpp_ext.likelihood.block cimport Block, load_block, weigh
from dpp_ext.likelihood.sums cimport MOMENTS, PRODUCT, VALUE, LaneKernels, Sets, Sums
from dpp_ext.likelihood.ldl cimport LARGEST_SMALL, small_log_det, swept_log_det
from dpp_ext.likelihood.rooms cimport BlockRoom, block_room
from dpp_ext.linalg.triangle cimport place, triangle
from dpp_ext.simd.vector cimport LANES, lane, lane_sum, set_lane, splat, vec


cdef inline void gather(
    int k, const Py_ssize_t* items, const double* matrix, Py_ssize_t stride, vec* A
) noexcept nogil:
    cdef const double* rows[8]
    cdef vec entry
    cdef int i, j, slot
    for i in range(k):
        for slot in range(LANES):
            rows[slot] = matrix + items[i * LANES + slot] * stride
        for j in range(i + 1):
            entry = splat(rows[0][items[j * LANES]])
            for slot in range(1, LANES):
                set_lane(&entry, slot, rows[slot][items[j * LANES + slot]])
            A[triangle(i) + j] = entry


cdef inline void scatter(
    int k, const Py_ssize_t* items, vec weights, const vec* A, double* matrix, Py_ssize_t stride
) noexcept nogil:
    cdef double* rows[8]
    cdef vec entry
    cdef int i, j, slot
    for i in range(k):
        for slot in range(LANES):
            rows[slot] = matrix + items[i * LANES + slot] * stride
        for j in range(i + 1):
            entry = weights * A[triangle(i) + j]
            for slot in range(LANES):
                rows[slot][items[j * LANES + slot]] += lane(entry, slot)


cdef void add_product(const Sums* out, int k, const Block* block, vec* work) noexcept nogil:
    """Add A V A."""
    cdef BlockRoom room = block_room(k, PRODUCT)
    cdef const Py_ssize_t* items = <Py_ssize_t*> work
    cdef const vec* A = work + room.A
    cdef vec* V = work + room.V
    cdef vec* full_A = work + room.full_A
    cdef vec* full_V = work + room.full_V
    cdef vec* AV = work + room.AV
    cdef int i, j
    gather(k, items, out.direction, out.size, V)
    for i in range(k):
        for j in range(k):
            full_A[i * k + j], full_V[i * k + j] = A[place(i, j)], V[place(i, j)]
    for i in range(k):
        for j in range(k):
            AV[i * k + j] = lane_dot(k, full_A + i * k, full_V + j * k)
        for j in range(i + 1):
            V[triangle(i) + j] = lane_dot(k, AV + i * k, full_A + j * k)
    scatter(k, items, block.weights, V, out.product, out.size)


cdef inline vec lane_dot(int n, const vec* x, const vec* y) noexcept nogil:
    cdef vec even = splat(0), odd = x[n - 1] * y[n - 1] if n % 2 else splat(0)
    cdef int i
    for i in range(0, n - 1, 2):
        even += x[i] * y[i]
        odd += x[i + 1] * y[i + 1]
    return even + odd


cdef void add_moments(
    int k, const Block* block, const Py_ssize_t* items, const vec* A, double* moments,
    Py_ssize_t* places,
) noexcept nogil:
    cdef Py_ssize_t c, d
    cdef const double* a
    cdef double* row
    cdef double scaled
    cdef int i, j, slot
    for slot in range(block.filled):
        a = <const double*> A + slot
        for i in range(k):
            for j in range(i + 1):
                places[triangle(i) + j] = (
                    triangle(items[i * LANES + slot]) + items[j * LANES + slot]
                )
        for c in range(triangle(k)):
            row = moments + triangle(places[c])
            scaled = lane(block.weights, slot) * a[c * LANES]
            for d in range(c + 1):
                row[places[d]] += scaled * a[d * LANES]


cdef inline double sum_blocks(
    const Sums* out, const Sets* sets, Py_ssize_t first, Py_ssize_t count, int k, bint is_small,
    double* work,
) noexcept nogil:
    cdef Block block
    cdef BlockRoom room = block_room(k, out.order)
    cdef Py_ssize_t* items = <Py_ssize_t*> work
    cdef vec own[LARGEST_SMALL * LARGEST_SMALL]
    cdef vec* kept = <vec*> work + room.A
    # The compiler holds an array in registers only if nothing else can see it.
    cdef vec* A = &own[0] if is_small else kept
    cdef vec total = splat(0)
    cdef Py_ssize_t stop = first + count
    cdef int i, slot, size = k - out.n_border
    for i in range(size, k):
        for slot in range(LANES):
            items[i * LANES + slot] = out.size - k + i
    while first < stop:
        load_block(&block, sets, first, stop, size, items)
        first += LANES
        gather(k, items, out.matrix, out.size, A)
        total += weigh(
            &block, sets, small_log_det(k, out.n_border, A, out.order != VALUE) if is_small
            else swept_log_det(k, out.n_border, A, out.order != VALUE, <vec*> work + room.sweep),
        )
        if out.order == VALUE:
            continue
        for i in range(triangle(k) if is_small else 0):
            kept[i] = A[i]
        scatter(k, items, block.weights, kept, out.gradient, out.size)
        if out.order == PRODUCT:
            add_product(out, k, &block, <vec*> work)
        elif out.order == MOMENTS:
            add_moments(k, &block, items, kept, out.moments, items + room.places * LANES)
    return lane_sum(total)


cdef double lane_sums(
    const Sums* out, const Sets* sets, Py_ssize_t first, Py_ssize_t count, int size, double* work
) noexcept nogil:
    # Constant sizes unroll, and small sets are most of real data.
    cdef int k = size + out.n_border
    if k == 1:
        return sum_blocks(out, sets, first, count, 1, True, work)
    if k == 2:
        return sum_blocks(out, sets, first, count, 2, True, work)
    if k == 3:
        return sum_blocks(out, sets, first, count, 3, True, work)
    if k == 4:
        return sum_blocks(out, sets, first, count, 4, True, work)
    if k == 5:
        return sum_blocks(out, sets, first, count, 5, True, work)
    if k == 6:
        return sum_blocks(out, sets, first, count, 6, True, work)
    return sum_blocks(out, sets, first, count, k, False, work)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<LaneKernels*> kernels).sums = lane_sums
