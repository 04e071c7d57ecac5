# One group in each lane. Shorter groups are padded with items that have no chance.

from libc.math cimport INFINITY

from dpp_ext.groups.job cimport Groups
from dpp_ext.simd.logarithm cimport Product, log_product, multiply_by, start_product
from dpp_ext.simd.vector cimport (
    LANES,
    bits,
    choose,
    greater,
    keep,
    lane,
    larger,
    magnitude,
    set_lane,
    splat,
    vec,
)

cdef extern from *:
    """
    #define DPP_ABSENT (-1e300)
    """
    # The log odds of padding.
    const double ABSENT "DPP_ABSENT"

cdef struct Block:
    Py_ssize_t first, filled
    # The most items, and the most chosen, in any lane.
    Py_ssize_t n, k
    Py_ssize_t starts[8]
    Py_ssize_t lengths[8]
    vec sizes, weights


cdef inline void load_block(Block* block, const Groups* groups, Py_ssize_t first) noexcept nogil:
    """Spare lanes repeat the last group, with no weight."""
    cdef Py_ssize_t slot, g
    block.first, block.filled = first, min(groups.count - first, <Py_ssize_t> LANES)
    block.n = block.k = 0
    block.sizes = block.weights = splat(0)
    for slot in range(LANES):
        g = first + min(slot, block.filled - 1)
        block.starts[slot] = groups.indptr[g]
        block.lengths[slot] = groups.indptr[g + 1] - groups.indptr[g]
        block.n, block.k = max(block.n, block.lengths[slot]), max(block.k, groups.sizes[g])
        set_lane(&block.sizes, slot, groups.sizes[g])
        set_lane(&block.weights, slot, groups.weights[g] if slot < block.filled else 0)


cdef inline void gather(
    const Block* block, const double* values, Py_ssize_t stride, double padding, vec* out
) noexcept nogil:
    cdef Py_ssize_t i, slot
    cdef vec entry = splat(0)
    for i in range(block.n):
        for slot in range(LANES):
            set_lane(
                &entry, slot,
                values[(block.starts[slot] + i) * stride] if i < block.lengths[slot] else padding,
            )
        out[i] = entry


cdef inline void scatter(const Block* block, const vec* values, double* out) noexcept nogil:
    cdef Py_ssize_t i, slot
    for slot in range(block.filled):
        for i in range(block.lengths[slot]):
            out[block.starts[slot] + i] = (<const double*> values)[i * LANES + slot]


cdef inline void store_logs(const Block* block, vec logs, const Groups* groups) noexcept nogil:
    cdef Py_ssize_t slot
    for slot in range(block.filled):
        groups.logs[block.first + slot] = lane(logs, slot)


cdef inline bits equal(vec whole, double other) noexcept nogil:
    return greater(splat(0.5), magnitude(whole - splat(other)))


cdef inline vec largest(Py_ssize_t n, const vec* x) noexcept nogil:
    cdef vec top = x[0]
    cdef Py_ssize_t i
    for i in range(1, n):
        top = larger(top, x[i])
    return top


cdef inline vec hold(const Block* block, double margin, vec* log_odds, vec* is_top) noexcept nogil:
    """Lower the log odds to at most `margin` above the k-th greatest, where an item is as good as
    certain in a set of k. Marks the k greatest with 1, and returns the sum that was taken off."""
    cdef vec above, cap = splat(INFINITY), excess, total = splat(0)
    cdef Py_ssize_t i, j
    for i in range(block.n):
        above = splat(0)
        for j in range(i):
            above += keep(~greater(log_odds[i], log_odds[j]), splat(1))
        for j in range(i + 1, block.n):
            above += keep(greater(log_odds[j], log_odds[i]), splat(1))
        is_top[i] = keep(greater(block.sizes, above), splat(1))
        cap = choose(greater(block.sizes, above) & greater(cap, log_odds[i]), log_odds[i], cap)
    for i in range(block.n):
        excess = larger(log_odds[i] - (cap + splat(margin)), splat(0))
        log_odds[i] -= excess
        total += excess
    return total


cdef inline vec logarithm(vec x) noexcept nogil:
    cdef Product product
    start_product(&product, splat(1))
    multiply_by(&product, x)
    return log_product(&product)
