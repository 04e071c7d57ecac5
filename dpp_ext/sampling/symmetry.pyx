"""Averages a large matrix with its transpose, in tiles that stay in the cache."""

from libc.math cimport fabs

import numpy as np

cdef enum:
    TILE = 32


def symmetrized(const double[:, ::1] matrix not None):
    """(A + A^T) / 2, and the largest |A - A^T|, which is not finite unless A is."""
    cdef Py_ssize_t n = matrix.shape[0], tile_row, tile_column, i, j
    if matrix.shape[1] != n:
        raise ValueError("the matrix must be square")
    result = np.empty((n, n))
    cdef double[:, ::1] out = result
    cdef double gap = 0, own, other
    cdef bint is_finite = True
    with nogil:
        for tile_row in range((n + TILE - 1) // TILE):
            for tile_column in range(tile_row + 1):
                for i in range(tile_row * TILE, min(tile_row * TILE + TILE, n)):
                    for j in range(tile_column * TILE, min(tile_column * TILE + TILE, i + 1)):
                        own, other = matrix[i, j] / 2, matrix[j, i] / 2
                        out[i, j] = out[j, i] = own + other
                        gap = max(gap, fabs(own - other))
                        is_finite &= own - other == own - other
    return result, 2 * gap if is_finite else np.nan
