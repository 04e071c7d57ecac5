"""Quick checks of a kernel, for calls so short that NumPy's checks would dominate them."""

from libc.math cimport INFINITY, fabs
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from dpp_ext.linalg.dense cimport log_det, log_det_workspace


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


def is_semidefinite(const double[:, ::1] matrix not None, double slack):
    """Whether adding `slack` times the trace to the diagonal makes the matrix definite."""
    cdef Py_ssize_t i, n = matrix.shape[0]
    cdef double shift = 1e-300
    cdef bint definite
    if matrix.shape[1] != n:
        raise ValueError("the matrix must be square")
    if n == 0:
        return True
    cdef double* shifted = <double*> malloc((n * n + log_det_workspace(n)) * sizeof(double))
    if shifted == NULL:
        raise MemoryError
    with nogil:
        memcpy(shifted, &matrix[0, 0], n * n * sizeof(double))
        for i in range(n):
            shift += slack * fabs(matrix[i, i])
        for i in range(n):
            shifted[i * n + i] += shift
        definite = log_det(n, 0, shifted, False, shifted + n * n) > -INFINITY
    free(shifted)
    return definite
