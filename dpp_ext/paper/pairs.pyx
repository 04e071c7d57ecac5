"""The counts (5.11) to (5.14): for each block, the weight of neither item, the first, the second
and both. A block is two rows of a kernel; a single item is followed by -1.
"""

from libc.math cimport NAN
from libc.stdint cimport int64_t

import numpy as np

from dpp_ext.likelihood.observations cimport Prepared
from dpp_ext.likelihood.tree cimport count_parts
from dpp_ext.likelihood.walk cimport members_at, weight_at


cdef int check_blocks(const Py_ssize_t[:, ::1] blocks, Py_ssize_t n_items) except -1:
    cdef Py_ssize_t b
    if blocks.shape[1] != 2:
        raise ValueError("each block needs two entries")
    for b in range(blocks.shape[0]):
        if not (0 <= blocks[b, 0] < n_items and -1 <= blocks[b, 1] < n_items):
            raise ValueError(f"block {b} has an item out of range")
    return 0


def count_in_tables(const double[:, ::1] tables not None, const Py_ssize_t[:, ::1] blocks not None):
    """4 by tables by blocks; NaN for a table with a negative weight."""
    cdef Py_ssize_t row, b, s, cell, first, second, n = int(tables.shape[1]).bit_length() - 1
    cdef double[4] sums
    count_parts(n)
    check_blocks(blocks, n)
    result = np.empty((4, tables.shape[0], blocks.shape[0]))
    cdef double[:, :, ::1] counts = result
    with nogil:
        for row in range(tables.shape[0]):
            for b in range(blocks.shape[0]):
                first, second = blocks[b, 0], blocks[b, 1] if blocks[b, 1] >= 0 else n
                sums[0] = sums[1] = sums[2] = sums[3] = 0
                for s in range(tables.shape[1]):
                    cell = (s >> first & 1) + 2 * (s >> second & 1)
                    sums[cell] += tables[row, s] if tables[row, s] >= 0 else NAN
                for cell in range(4):
                    counts[cell, row, b] = sums[cell]
    return result


def count_in_sets(Prepared prepared not None, const Py_ssize_t[:, ::1] blocks not None):
    """4 by blocks, in time proportional to the items in the sets. Blocks must not overlap."""
    cdef Py_ssize_t b, s, n_sets = 0, n = prepared.data.n_items
    cdef int i, size, item, with_partner
    cdef const int* members
    cdef double weight
    check_blocks(blocks, n)
    if prepared.data.table != NULL:
        raise ValueError("the data must be listed sets")
    # The last place stands for the missing partner of a single item.
    cdef int64_t[::1] partners = np.full(n + 1, n, np.int64)
    cdef int64_t[::1] last_set = np.full(n + 1, -1, np.int64)
    # For each item: its weight alone and with its partner, and the same in numbers of sets.
    cdef double[:, ::1] seen = np.zeros((n + 1, 4))
    result = np.empty((4, blocks.shape[0]))
    cdef double[:, ::1] counts = result
    with nogil:
        for b in range(blocks.shape[0]):
            if blocks[b, 1] >= 0:
                partners[blocks[b, 0]], partners[blocks[b, 1]] = blocks[b, 1], blocks[b, 0]
        for s in range(prepared.data.sets.count):
            weight = weight_at(&prepared.data, s)
            if weight > 0:
                n_sets += 1
                members = members_at(&prepared.data, s, &size, NULL)
                for i in range(size):
                    last_set[members[i]] = s
                for i in range(size):
                    item = members[i]
                    with_partner = last_set[partners[item]] == s
                    seen[item, with_partner] += weight
                    seen[item, 2 + with_partner] += 1
        for b in range(blocks.shape[0]):
            item, i = blocks[b, 0], partners[blocks[b, 0]]
            counts[1, b], counts[2, b], counts[3, b] = seen[item, 0], seen[i, 0], seen[item, 1]
            # Subtracting real weights would not leave an exact zero, which decides if L exists.
            counts[0, b] = (seen[item, 2] + seen[i, 2] + seen[item, 3] < n_sets) * max(
                prepared.data.total - counts[1, b] - counts[2, b] - counts[3, b], 0.0
            )
    return result
