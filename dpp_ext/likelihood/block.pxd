# As many sets as a vector has lanes.

from dpp_ext.likelihood.sums cimport Sets, set_at, weight_of
from dpp_ext.simd.vector cimport LANES, greater, keep, lane, set_lane, splat, vec

cdef struct Block:
    # Lanes past `filled` repeat the first set, with no weight.
    int filled
    Py_ssize_t sets[8]
    vec weights


cdef inline void choose_sets(
    Block* block, const Sets* sets, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef vec weights = splat(0)
    cdef int slot
    block.filled = min(stop - first, <Py_ssize_t> LANES)
    for slot in range(LANES):
        block.sets[slot] = set_at(sets, first + (slot if slot < block.filled else 0))
        set_lane(&weights, slot, weight_of(sets, block.sets[slot]) if slot < block.filled else 0)
    block.weights = weights


cdef inline void load_block(
    Block* block, const Sets* sets, Py_ssize_t first, Py_ssize_t stop, int size, Py_ssize_t* items
) noexcept nogil:
    """For sets of one size; items[i * LANES + slot] becomes item i of that lane."""
    cdef const int* members
    cdef int i, slot
    choose_sets(block, sets, first, stop)
    for slot in range(LANES):
        members = sets.indices + sets.indptr[block.sets[slot]]
        for i in range(size):
            items[i * LANES + slot] = members[i]


cdef inline vec weigh(const Block* block, const Sets* sets, vec log_dets) noexcept nogil:
    cdef int slot
    if sets.log_dets != NULL:
        for slot in range(block.filled):
            sets.log_dets[block.sets[slot]] = lane(log_dets, slot)
    return block.weights * keep(greater(block.weights, splat(0)), log_dets)
