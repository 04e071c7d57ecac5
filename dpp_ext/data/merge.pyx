"""Finds the equal ones among packed sets."""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

from dpp_ext.data.packed cimport count_sets

cdef enum:
    FIRST_CAPACITY = 256


cdef inline uint64_t hash_set(const int32_t* items, Py_ssize_t size) noexcept nogil:
    cdef uint64_t state = size
    cdef Py_ssize_t i
    for i in range(size):
        state = (state + <uint64_t>items[i]) * 0x9E3779B97F4A7C15ULL
        state ^= state >> 32
    return state


cdef inline bint same_items(const int32_t* a, const int32_t* b, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t difference = 0
    for i in range(size):
        difference |= a[i] ^ b[i]
    return difference == 0


cdef class DistinctSets:
    """An open-addressed hash table, at most half full, of the first copy of each set."""

    cdef int64_t[::1] slots  # the number of a distinct set plus 1; 0 is free
    cdef int64_t[::1] rows
    cdef uint64_t[::1] hashes
    cdef double[::1] weights
    cdef Py_ssize_t count

    def __cinit__(self, Py_ssize_t n_sets):
        # Pages of these that are never written take no memory.
        self.rows = np.empty(n_sets, np.int64)
        self.hashes = np.empty(n_sets, np.uint64)
        self.weights = np.empty(n_sets)
        self.resize(FIRST_CAPACITY)

    cdef int resize(self, Py_ssize_t capacity) except -1:
        cdef Py_ssize_t i, slot
        self.slots = np.zeros(capacity, np.int64)
        for i in range(self.count):
            slot = self.hashes[i] & (capacity - 1)
            while self.slots[slot]:
                slot = (slot + 1) & (capacity - 1)
            self.slots[slot] = i + 1
        return 0


cdef inline void add_set(
    DistinctSets seen, const int64_t* indptr, const int32_t* indices, Py_ssize_t row, double weight
) noexcept nogil:
    cdef const int32_t* items = indices + indptr[row]
    cdef Py_ssize_t size = indptr[row + 1] - indptr[row], mask = seen.slots.shape[0] - 1
    cdef uint64_t code = hash_set(items, size)
    cdef Py_ssize_t known, first, slot = code & mask
    while seen.slots[slot]:
        known = seen.slots[slot] - 1
        if seen.hashes[known] == code:
            first = seen.rows[known]
            if (
                indptr[first + 1] - indptr[first] == size
                and same_items(indices + indptr[first], items, size)
            ):
                seen.weights[known] += weight
                return
        slot = (slot + 1) & mask
    seen.rows[seen.count] = row
    seen.hashes[seen.count] = code
    seen.weights[seen.count] = weight
    seen.count += 1
    seen.slots[slot] = seen.count


def merge_equal_sets(
    const int64_t[::1] indptr not None,
    const int32_t[::1] indices not None,
    const double[::1] weights,
):
    """For each distinct set of positive weight: its first row, its hash and its total weight."""
    cdef Py_ssize_t row = 0, n_sets = count_sets(indptr, indices.shape[0])
    cdef bint weighted = weights is not None
    if weighted and weights.shape[0] != n_sets:
        raise ValueError("there must be one weight for each set")
    cdef int32_t nothing = 0
    cdef const int32_t* items = &indices[0] if indices.shape[0] else &nothing
    cdef DistinctSets seen = DistinctSets(n_sets)
    while True:
        with nogil:
            while row < n_sets and 2 * seen.count < seen.slots.shape[0]:
                if not weighted or weights[row] > 0:
                    add_set(seen, &indptr[0], items, row, weights[row] if weighted else 1)
                row += 1
        if row == n_sets:
            break
        seen.resize(4 * seen.slots.shape[0])
    cdef Py_ssize_t count = seen.count
    return seen.rows.base[:count], seen.hashes.base[:count], seen.weights.base[:count]
