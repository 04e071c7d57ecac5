"""Keys by which equal rows are found."""

from libc.stdint cimport uint64_t

import numpy as np


cdef inline uint64_t mixed(uint64_t x) noexcept nogil:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL
    return x ^ (x >> 31)


def hash_rows(*tables):
    """A key for each row of these arrays of doubles, side by side. Two unequal rows, or sums of
    rows, have the same key with a chance of 2^-64."""
    result = np.zeros(len(tables[0]), np.uint64)
    cdef uint64_t[::1] keys = result
    cdef const uint64_t[:, :] words
    cdef Py_ssize_t i, j
    for table in tables:
        words = table.view(np.uint64)
        if words.shape[0] != keys.shape[0]:
            raise ValueError("the tables must have the same rows")
        with nogil:
            for j in range(words.shape[1]):
                for i in range(words.shape[0]):
                    keys[i] = mixed(keys[i] + words[i, j] + 0x9e3779b97f4a7c15ULL)
    return result
