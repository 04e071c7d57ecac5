"""Dense matrix operations, each sent to our vector loops or to LAPACK by size.

Besides their overhead, tiny LAPACK calls take a lock inside OpenBLAS and stop threads scaling.
"""

from libc.math cimport INFINITY, log

from dpp_ext.linalg cimport lapack
from dpp_ext.linalg.dense_kernels cimport SMALL_CHOLESKY, SMALL_INVERSE, TINY_INVERSE, DenseKernels
from dpp_ext.linalg.triangle cimport PIVOT_FLOOR, border_growth
from dpp_ext.simd.variants cimport load_kernels

cdef enum:
    SMALL_PRODUCT = 48 * 48 * 48

LARGEST_WITHOUT_LAPACK = SMALL_INVERSE

cdef DenseKernels kernels
load_kernels(&kernels)


cdef double dot(Py_ssize_t n, const double* x, const double* y) noexcept nogil:
    return kernels.dot(n, x, y)


cdef double add_then_dot(
    Py_ssize_t n, double alpha, const double* x, double* y, const double* z
) noexcept nogil:
    return kernels.add_then_dot(n, alpha, x, y, z)


cdef void combine(
    Py_ssize_t n, double alpha, const double* x, double beta, const double* y, double* out
) noexcept nogil:
    kernels.combine(n, alpha, x, beta, y, out)


cdef void scale_and_damp(
    int rows, int columns, const double* scales, const double* w, double* v
) noexcept nogil:
    kernels.scale_and_damp(rows, columns, scales, w, v)


cdef inline bint is_small(double rows, double columns, double inner) noexcept nogil:
    return rows * columns * inner <= SMALL_PRODUCT


cdef void multiply(
    bint transpose_a, int rows, int columns, int inner, const double* a, const double* b, double* c
) noexcept nogil:
    if not is_small(rows, columns, inner):
        lapack.gemm(transpose_a, False, rows, columns, inner, 1,
                    a, rows if transpose_a else inner, b, columns, 0, c, columns)
    elif transpose_a:
        kernels.multiply(rows, columns, inner, a, 1, rows, b, c)
    else:
        kernels.multiply(rows, columns, inner, a, inner, 1, b, c)


cdef void gram(int rows, int n, const double* f, double* c) noexcept nogil:
    if is_small(n, n, rows):
        kernels.multiply(n, n, rows, f, 1, n, f, c)
    else:
        lapack.syrk(True, n, rows, 1, f, n, 0, c, n)
        mirror(n, c)


cdef void congruence(
    int rows, int n, const double* f, const double* a, double* c, double* work
) noexcept nogil:
    multiply(False, rows, n, rows, a, f, work)
    multiply(True, n, n, rows, f, work, c)


cdef void transpose(int rows, int columns, const double* a, double* out) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(rows):
        for j in range(columns):
            out[j * rows + i] = a[i * columns + j]


cdef void mirror(int n, double* a) noexcept nogil:
    cdef Py_ssize_t strip, i, j
    if n <= 32:
        for i in range(1, n):
            for j in range(i):
                a[j * n + i] = a[i * n + j]
        return
    # In strips, so that the rows being written stay in cache.
    for strip in range(0, n, 32):
        for i in range(strip + 1, n):
            for j in range(strip, min(i, strip + 32)):
                a[j * n + i] = a[i * n + j]


cdef bint cholesky(int n, double* a) noexcept nogil:
    if n <= SMALL_CHOLESKY:
        return kernels.cholesky(n, a)
    # OpenBLAS lets NaN through.
    return lapack.potrf(n, a, n) == 0 and a[<Py_ssize_t> n * n - 1] > 0


cdef void cholesky_solve(int n, const double* factor, double* x) noexcept nogil:
    if n <= SMALL_CHOLESKY:
        kernels.cholesky_solve(n, factor, x)
    else:
        lapack.potrs(n, factor, n, x)


cdef double log_det(int n, int n_border, double* a, bint invert, double* work) noexcept nogil:
    cdef double total
    if n <= TINY_INVERSE:
        return kernels.sweep(n, n_border, a, work)
    if n > SMALL_INVERSE:
        return log_det_by_blocks(n, n_border, a, invert, work)
    total = kernels.panel_sweep(n, n_border, a, invert)
    if invert:
        mirror(n, a)
    return total


cdef double factor_log_det(
    int n, double* a, Py_ssize_t stride, double floor, double* diagonal
) noexcept nogil:
    cdef double total = 0, root
    cdef Py_ssize_t i
    for i in range(n):
        diagonal[i] = a[i * stride + i]
    if n and lapack.potrf(n, a, stride):
        return -INFINITY
    for i in range(n):
        root = a[i * stride + i]
        if not root * root > floor * diagonal[i]:
            return -INFINITY
        total += 2 * log(root)
    return total


cdef double log_det_by_blocks(int n, int m, double* a, bint invert, double* work) noexcept nogil:
    """With a = [[A, V^T], [V, T]] and S = V A^-1 V^T - T, |det a| = det A det S."""
    cdef int k = n - m
    cdef Py_ssize_t i, j, stride = n
    cdef double* V = a + k * stride
    cdef double* S = V + k
    cdef double total = factor_log_det(k, a, n, PIVOT_FLOOR, work)
    if m and total > -INFINITY:
        lapack.trsm(True, True, m, k, a, n, V, n)
        lapack.syrk(False, m, k, 1, V, n, -1, S, n)
        total += factor_log_det(m, S, n, PIVOT_FLOOR * border_growth(n), work)
    if not invert or total == -INFINITY:
        return total

    # With Y = V A^-1, the inverse is [[A^-1 - Y^T S^-1 Y, .], [S^-1 Y, -S^-1]].
    if m:
        lapack.trsm(True, False, m, k, a, n, V, n)
        lapack.trsm(False, False, m, k, S, n, V, n)
    lapack.potri(k, a, n)
    if m:
        lapack.syrk(True, k, m, -1, V, n, 1, a, n)
        lapack.trsm(False, True, m, k, S, n, V, n)
        lapack.potri(m, S, n)
        for i in range(m):
            for j in range(i + 1):
                S[i * stride + j] = -S[i * stride + j]
    mirror(n, a)
    return total
