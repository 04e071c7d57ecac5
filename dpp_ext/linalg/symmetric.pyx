"""Quick checks of a kernel, for calls so short that NumPy's checks would dominate them."""

from libc.math cimport INFINITY, fabs

import numpy as np

from dpp_ext.linalg.dense cimport cholesky


def is_symmetric(const double[:, ::1] matrix not None):
    """Whether the matrix is square, finite and exactly symmetric."""
    cdef Py_ssize_t i, j, n = matrix.shape[0]
    cdef bint fine = True
    if matrix.shape[1] != n:
        return False
    for i in range(n):
        for j in range(i + 1):
            fine &= (matrix[i, j] == matrix[j, i]) & (fabs(matrix[i, j]) < INFINITY)
    return fine


def is_semidefinite(matrix, double slack):
    """Whether adding `slack` times the trace to the diagonal makes the matrix definite."""
    cdef double[:, ::1] shifted = np.array(matrix, dtype=np.float64, order="C")
    cdef Py_ssize_t i, n = shifted.shape[0]
    cdef double shift = 1e-300
    cdef bint definite
    if shifted.shape[1] != n:
        raise ValueError("the matrix must be square")
    if n == 0:
        return True
    with nogil:
        for i in range(n):
            shift += slack * fabs(shifted[i, i])
        for i in range(n):
            shifted[i, i] += shift
        definite = cholesky(n, &shifted[0, 0])
    return definite
