"""Factorisations for Python. Unlike SciPy's wrappers they release the GIL, and they cost a small
matrix next to nothing."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

import numpy as np

from dpp_ext.linalg cimport dense, lapack
from dpp_ext.linalg.arrays cimport new_matrix, new_vector, square_size, start_of

cnp.import_array()

LARGEST_IN_ONE_PIECE = 256


cdef void copy_block(
    Py_ssize_t rows, Py_ssize_t columns, const double* a, Py_ssize_t stride, double sign,
    double shift, double scale, double* out,
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(rows):
        for j in range(columns):
            out[i * columns + j] = sign * a[i * stride + j]
        if i < columns:
            out[i * columns + i] = (out[i * columns + i] + shift) * scale


def is_definite(const double[:, ::1] matrix not None, double sign, double shift, double scale=1):
    """Whether sign A + shift I is positive definite, once its diagonal is multiplied by `scale`.

    It needs half a matrix: the last rows' Schur complement takes the place of the first's factor.
    """
    cdef Py_ssize_t n = square_size(matrix)
    cdef Py_ssize_t rest = n // 2 if n > LARGEST_IN_ONE_PIECE else 0, first = n - rest
    cdef bint definite = True
    copy = new_matrix(n, first)
    cdef double* work = start_of(copy)
    with nogil:
        if n:
            copy_block(n, first, &matrix[0, 0], n, sign, shift, scale, work)
            definite = dense.cholesky(first, work)
        if definite and rest:
            lapack.trsm(True, True, rest, first, work, first, work + first * first, first)
            copy_block(rest, rest, &matrix[first, first], n, sign, shift, scale, work)
            lapack.syrk(False, rest, first, -1, work + first * first, first, 1, work, rest)
            definite = dense.cholesky(rest, work)
    return definite


def is_plainly_definite(const double[:, ::1] matrix not None, double sign, double shift):
    """`is_definite` in single precision, with a margin that covers the rounding; it may miss."""
    cdef Py_ssize_t i, j, n = square_size(matrix)
    cdef double least = INFINITY, largest = 0, scale
    cdef bint definite
    for i in range(n):
        least = min(least, sign * matrix[i, i] + shift)
        largest = max(largest, sign * matrix[i, i] + shift)
    if n == 0 or not least > max(1e-4 * largest, 1e-300):
        return False
    copy = new_vector(n * n // 2 + 1)
    cdef float* single = <float*> start_of(copy)
    with nogil:
        scale = sign / largest
        for i in range(n):
            for j in range(i):
                # Far below the margin, the addition keeps the factor from slow subnormals.
                single[i * n + j] = <float> (scale * matrix[i, j] + 1e-14)
            single[i * n + i] = (1 - n * 2.0**-23) * (sign * matrix[i, i] + shift) / largest
        definite = lapack.single_potrf(n, single) == 0 and single[n * n - 1] > 0
    return definite


def cholesky(
    const double[:, ::1] matrix not None, double shift=0, bint invert=False, double sign=1
):
    """The lower factor of sign A + shift I, or its inverse; None unless that is definite."""
    cdef Py_ssize_t i, n = square_size(matrix)
    cdef bint definite = True
    factor = new_matrix(n, n)
    cdef double* lower = start_of(factor)
    with nogil:
        if n:
            definite = dense.is_definite(n, sign, &matrix[0, 0], shift, 1, lower)
        if n and definite and invert:
            lapack.trtri(n, lower, n)
        for i in range(n - 1):
            memset(lower + i * n + i + 1, 0, (n - 1 - i) * sizeof(double))
    return factor if definite else None


def pivoted_cholesky(
    const double[:, ::1] matrix not None, const double[::1] scales not None, double tolerance
):
    """F with F F^T = D A D for D = diag(scales), but for pivots below `tolerance`; None past half
    of the full rank."""
    cdef Py_ssize_t i, j, n = square_size(matrix)
    cdef int rank = 0
    if scales.shape[0] != n:
        raise ValueError("needs a scale for each row")
    copy = new_vector(n * n + 3 * n)
    cdef double* lower = start_of(copy)
    cdef int* pivots = <int*> (lower + n * n + 2 * n)
    with nogil:
        for i in range(n):
            for j in range(n):
                lower[i * n + j] = scales[i] * matrix[i, j] * scales[j]
        if n:
            rank = lapack.transposed_pstrf(n, lower, pivots, tolerance, lower + n * n)
    if 2 * rank > n:
        return None
    factor = new_matrix(n, rank)
    cdef double* out = start_of(factor)
    for i in range(n):
        for j in range(rank):
            out[(pivots[i] - 1) * <Py_ssize_t> rank + j] = lower[j * n + i] if j <= i else 0
    return factor


def resolvent_ratio(
    const double[:, ::1] matrix not None, double sign, double[:, ::1] factor not None
):
    """Overwrite the factor of I + sign A with A (I + sign A)^-1, accurately also if A is tiny."""
    cdef Py_ssize_t i, j, n = square_size(matrix)
    cdef double diagonal
    if square_size(factor) != n:
        raise ValueError("the factor must have the shape of the matrix")
    with nogil:
        if n:
            lapack.potri(n, &factor[0, 0], n)
            dense.mirror(n, &factor[0, 0])
        for i in range(n):
            diagonal = sign * (1 - factor[i, i])
            if fabs(diagonal) < 0.01:
                diagonal = dense.dot(n, &matrix[i, 0], &factor[i, 0])
            # These forms leave no negative zeros.
            for j in range(n):
                factor[i, j] = 0 - sign * factor[i, j]
            factor[i, i] = diagonal + 0


def eigh(double[:, ::1] matrix not None):
    """Ascending eigenvalues. The matrix is overwritten with the eigenvectors, as rows."""
    cdef int info = 0, n = square_size(matrix)
    values, work = new_vector(n), new_vector(lapack.syevd_workspace(n))
    cdef (double*, double*) at = (start_of(values), start_of(work))
    with nogil:
        if n:
            info = lapack.syevd(n, &matrix[0, 0], at[0], at[1])
    if info:
        raise ValueError("the eigenvalues did not converge")
    return values


def graded_svd(const double[:, ::1] matrix not None):
    """As `numpy.linalg.svd`, but the small singular values of a lower triangular matrix with its
    large entries first keep their digits."""
    cdef int info = 0, n = square_size(matrix), n_work = 128 * n
    if not np.isfinite(matrix).all():
        raise ValueError("the matrix must be finite")
    left, values, right = new_matrix(n, n), new_vector(n), new_matrix(n, n)
    work = new_vector(<Py_ssize_t> n * n + n_work)
    cdef (double*, double*, double*) out = (start_of(values), start_of(left), start_of(right))
    cdef double* copy = start_of(work)
    with nogil:
        if n:
            dense.shift_diagonal(n, 1, &matrix[0, 0], 0, copy)
            info = lapack.gesvd(n, copy, out[0], out[1], out[2], copy + <Py_ssize_t> n * n, n_work)
    if info:
        raise ValueError("the singular values did not converge")
    return left, values, right
