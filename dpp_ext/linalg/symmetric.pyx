"""Single passes over a kernel, for calls so short that NumPy's overhead would dominate them."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs
from libc.string cimport memcpy

from dpp_ext.linalg.arrays cimport new_matrix, new_vector, square_size, start_of
from dpp_ext.linalg.components cimport label_components
from dpp_ext.linalg.dense cimport dot, log_det, log_det_workspace, shift_diagonal

cnp.import_array()


def symmetrized(const double[:, ::1] matrix not None):
    """(A + A^T) / 2, and the largest |A - A^T| over the largest |A|; NaN unless A is finite."""
    cdef Py_ssize_t n = square_size(matrix), strip, i, j
    result = new_matrix(n, n)
    cdef double* out = start_of(result)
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
    cdef Py_ssize_t i, n = square_size(matrix)
    cdef double shift = 1e-300
    cdef bint definite
    if n == 0:
        return True
    work = new_vector(n * n + log_det_workspace(n))
    cdef double* shifted = start_of(work)
    with nogil:
        for i in range(n):
            shift += slack * fabs(matrix[i, i])
        shift_diagonal(n, 1, &matrix[0, 0], shift, shifted)
        definite = log_det(n, 0, shifted, False, shifted + n * n) > -INFINITY
    return definite


def components(
    const double[:, ::1] matrix not None, const double[::1] scales not None, double tolerance
):
    """`label_components`, as an array."""
    cdef cnp.npy_intp n = square_size(matrix)
    if scales.shape[0] != n:
        raise ValueError("each row must have a scale")
    result = cnp.PyArray_EMPTY(1, &n, cnp.NPY_INT, 0)
    cdef int* labels = <int*> start_of(result)
    with nogil:
        if n:
            label_components(n, &matrix[0, 0], &scales[0], tolerance, labels)
    return result


def absolute_sum(const double[:] values not None):
    """It overflows to infinity in silence, and is NaN if any value is."""
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(values.shape[0]):
        total += fabs(values[i])
    return total


def squared_rows(const double[:, ::1] rows not None, const double[::1] weights=None):
    """The diagonal of F diag(weights) F^T."""
    cdef Py_ssize_t i, j, width = rows.shape[1]
    cdef bint is_weighted = weights is not None
    if is_weighted and weights.shape[0] != width:
        raise ValueError("each column must have a weight")
    result, work = new_vector(rows.shape[0]), new_vector(width)
    cdef double* sums = start_of(result)
    cdef double* weighted = start_of(work)
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(width if is_weighted else 0):
                weighted[j] = weights[j] * rows[i, j]
            sums[i] = 0
            if width:
                sums[i] = dot(width, weighted if is_weighted else &rows[i, 0], &rows[i, 0])
    return result
