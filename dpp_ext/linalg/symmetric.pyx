"""Quick checks of a kernel, for calls so short that NumPy's checks would dominate them."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from dpp_ext.linalg.dense cimport log_det, log_det_workspace, shift_diagonal

cnp.import_array()


def symmetrized(const double[:, ::1] matrix not None):
    """(A + A^T) / 2, and the largest |A - A^T| over the largest |A|; NaN unless A is finite."""
    cdef Py_ssize_t n = matrix.shape[0], strip, i, j
    if matrix.shape[1] != n:
        raise ValueError("the matrix must be square")
    cdef cnp.npy_intp[2] shape = [n, n]
    result = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    cdef double* out = <double*> cnp.PyArray_DATA(result)
    cdef double own, other, gap = 0, largest = 1e-300
    cdef bint is_finite = True
    if n and is_symmetric(n, &matrix[0, 0]):
        memcpy(out, &matrix[0, 0], n * n * sizeof(double))
        return result, 0.0
    with nogil:
        # In strips, so that the rows being written stay in cache.
        for strip in range(0, n, 32):
            for i in range(strip, n):
                for j in range(strip, min(i + 1, strip + 32)):
                    own, other = matrix[i, j] / 2, matrix[j, i] / 2
                    out[i * n + j] = out[j * n + i] = own + other
                    gap, largest = max(gap, fabs(own - other)), max(largest, fabs(own))
                    is_finite &= fabs(own - other) < INFINITY
    return result, gap / largest if is_finite else NAN


cdef bint is_symmetric(Py_ssize_t n, const double* a) noexcept nogil:
    """Exactly, and finite: the usual case, which needs only a copy."""
    cdef Py_ssize_t strip, i, j
    cdef bint fine = True
    for strip in range(0, n, 32):
        for i in range(strip, n):
            for j in range(strip, min(i + 1, strip + 32)):
                fine &= a[i * n + j] - a[j * n + i] == 0
        if not fine:
            break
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
        for i in range(n):
            shift += slack * fabs(matrix[i, i])
        shift_diagonal(n, 1, &matrix[0, 0], shift, shifted)
        definite = log_det(n, 0, shifted, False, shifted + n * n) > -INFINITY
    free(shifted)
    return definite
