"""Weighted sums over a list of sets: one set in each lane, all of one size."""

from dpp_ext.likelihood.jobs cimport (
    MOMENTS,
    PRODUCT,
    VALUE,
    Features,
    LaneKernels,
    Sets,
    Sums,
    set_at,
    weight_of,
)
from dpp_ext.likelihood.ldl cimport factor, invert
from dpp_ext.linalg.packed cimport place, triangle
from dpp_ext.simd.vector cimport LANES, greater, keep, lane, lane_sum, set_lane, splat, vec

cdef struct Block:
    # Lanes past `filled` repeat the first set, with no weight.
    int filled
    Py_ssize_t sets[8]
    vec weights


cdef inline void load_block(
    Block* block, const Sets* sets, Py_ssize_t first, Py_ssize_t stop, int size, Py_ssize_t* items
) noexcept nogil:
    """items[i * LANES + l] becomes item i of lane l."""
    cdef const int* members
    cdef vec weights = splat(0)
    cdef int i, slot
    block.filled = min(stop - first, <Py_ssize_t> LANES)
    for slot in range(LANES):
        block.sets[slot] = set_at(sets, first + (slot if slot < block.filled else 0))
        set_lane(&weights, slot, weight_of(sets, block.sets[slot]) if slot < block.filled else 0)
        members = sets.indices + sets.indptr[block.sets[slot]]
        for i in range(size):
            items[i * LANES + slot] = members[i]
    block.weights = weights


cdef inline vec weigh(const Block* block, const Sets* sets, vec log_dets) noexcept nogil:
    cdef int slot
    if sets.log_dets != NULL:
        for slot in range(block.filled):
            sets.log_dets[block.sets[slot]] = lane(log_dets, slot)
    return block.weights * keep(greater(block.weights, splat(0)), log_dets)


cdef inline void gather(
    int k, const Py_ssize_t* items, const double* matrix, Py_ssize_t stride, vec* A
) noexcept nogil:
    cdef const double* rows[8]
    cdef vec entry = splat(0)
    cdef int i, j, slot
    for i in range(k):
        for slot in range(LANES):
            rows[slot] = matrix + items[i * LANES + slot] * stride
        for j in range(i + 1):
            for slot in range(LANES):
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


cdef void sandwich(int k, const vec* A, vec* V, vec* work) noexcept nogil:
    """V = A V A; work holds 3 k^2 vectors."""
    cdef vec* full_A = work
    cdef vec* full_V = full_A + k * k
    cdef vec* AV = full_V + k * k
    cdef int i, j
    for i in range(k):
        for j in range(k):
            full_A[i * k + j], full_V[i * k + j] = A[place(i, j)], V[place(i, j)]
    for i in range(k):
        for j in range(k):
            AV[i * k + j] = lane_dot(k, full_A + i * k, full_V + j * k)
        for j in range(i + 1):
            V[triangle(i) + j] = lane_dot(k, AV + i * k, full_A + j * k)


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
    const Sums* out, const Sets* sets, Py_ssize_t first, Py_ssize_t count, int k, double* work
) noexcept nogil:
    cdef Block block
    cdef Py_ssize_t* items = <Py_ssize_t*> work
    cdef vec* A = <vec*> work + k
    cdef vec* rest = A + triangle(k)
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
        total += weigh(&block, sets, factor(k, out.n_border, A, rest))
        if out.order == VALUE:
            continue
        invert(k, A, rest)
        scatter(k, items, block.weights, A, out.gradient, out.size)
        if out.order == PRODUCT:
            add_product(out, k, &block, items, A, rest)
        elif out.order == MOMENTS:
            add_moments(k, &block, items, A, out.moments, <Py_ssize_t*> rest)
    return lane_sum(total)


cdef void add_product(
    const Sums* out, int k, const Block* block, const Py_ssize_t* items, const vec* A, vec* work
) noexcept nogil:
    gather(k, items, out.direction, out.size, work)
    sandwich(k, A, work, work + triangle(k))
    scatter(k, items, block.weights, work, out.product, out.size)


cdef double lane_sums(
    const Sums* out, const Sets* sets, Py_ssize_t first, Py_ssize_t count, int size, double* work
) noexcept nogil:
    # Constant sizes unroll, and small sets are most of real data.
    cdef int k = size + out.n_border
    if k == 2:
        return sum_blocks(out, sets, first, count, 2, work)
    if k == 3:
        return sum_blocks(out, sets, first, count, 3, work)
    if k == 4:
        return sum_blocks(out, sets, first, count, 4, work)
    if k == 5:
        return sum_blocks(out, sets, first, count, 5, work)
    if k == 6:
        return sum_blocks(out, sets, first, count, 6, work)
    return sum_blocks(out, sets, first, count, k, work)


cdef inline void gather_features(
    const Features* features, int k, const Py_ssize_t* items, vec* A, vec* B
) noexcept nogil:
    """A = diag(diagonal) + B B^T on each lane's set."""
    cdef const double* rows[8]
    cdef vec entry = splat(0)
    cdef int i, j, slot, rank = features.rank
    for i in range(k):
        for slot in range(LANES):
            rows[slot] = features.B + items[i * LANES + slot] * rank
        for j in range(rank):
            for slot in range(LANES):
                set_lane(&entry, slot, rows[slot][j])
            B[i * rank + j] = entry
        for j in range(i + 1):
            A[triangle(i) + j] = lane_dot(rank, B + i * rank, B + j * rank)
        for slot in range(LANES):
            set_lane(&entry, slot, features.diagonal[items[i * LANES + slot]])
        A[triangle(i) + i] += entry


cdef inline void scatter_features(
    const Features* features, int k, const Block* block, const Py_ssize_t* items, const vec* A,
    const vec* B, vec* row,
) noexcept nogil:
    """The derivatives of log det are 2 A B and the diagonal of A, for the inverse A."""
    cdef double* targets[8]
    cdef vec sums[4]
    cdef int i, j, c, m, slot, rank = features.rank
    for i in range(k):
        for j in range(k):
            row[j] = splat(2) * block.weights * A[place(i, j)]
        for slot in range(LANES):
            targets[slot] = features.B_gradient + items[i * LANES + slot] * rank
            features.diagonal_gradient[items[i * LANES + slot]] += 0.5 * lane(row[i], slot)
        # Four columns at a time; those past the last are read from spare workspace and dropped.
        for c in range(0, rank, 4):
            for m in range(4):
                sums[m] = splat(0)
            for j in range(k):
                for m in range(4):
                    sums[m] += row[j] * B[j * rank + c + m]
            for m in range(4):
                if c + m < rank:
                    for slot in range(LANES):
                        targets[slot][c + m] += lane(sums[m], slot)


cdef double feature_sums(
    const Features* features, const Sets* sets, Py_ssize_t first, Py_ssize_t count, int k,
    double* work,
) noexcept nogil:
    cdef Block block
    cdef Py_ssize_t* items = <Py_ssize_t*> work
    cdef vec* B = <vec*> work + k
    cdef vec* A = B + k * features.rank
    cdef vec* rest = A + triangle(k)
    cdef vec total = splat(0)
    cdef Py_ssize_t stop = first + count
    while first < stop:
        load_block(&block, sets, first, stop, k, items)
        first += LANES
        gather_features(features, k, items, A, B)
        total += weigh(&block, sets, factor(k, 0, A, rest))
        if features.B_gradient != NULL:
            invert(k, A, rest)
            scatter_features(features, k, &block, items, A, B, rest)
    return lane_sum(total)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<LaneKernels*> kernels)[0] = LaneKernels(lane_sums, feature_sums)
