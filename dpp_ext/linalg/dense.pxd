# Contiguous row-major matrices. Small ones go to our vector loops, large ones to LAPACK.

cdef double dot(Py_ssize_t n, const double* x, const double* y) noexcept nogil

# y += alpha x, then y . z, in one pass.
cdef double add_then_dot(
    Py_ssize_t n, double alpha, const double* x, double* y, const double* z
) noexcept nogil

# out = alpha x + beta y; out may be either.
cdef void combine(
    Py_ssize_t n, double alpha, const double* x, double beta, const double* y, double* out
) noexcept nogil

# Multiply each column of v by diag(scales) - w w^T, for the same column of w.
cdef void scale_and_damp(
    int rows, int columns, const double* scales, const double* w, double* v
) noexcept nogil

# c = a b, or a^T b, where c is rows by columns.
cdef void multiply(
    bint transpose_a, int rows, int columns, int inner, const double* a, const double* b, double* c
) noexcept nogil

# c = f^T f, where f is rows by n.
cdef void gram(int rows, int n, const double* f, double* c) noexcept nogil

# c = f^T a f, where f is rows by n; work holds rows * n.
cdef void congruence(
    int rows, int n, const double* f, const double* a, double* c, double* work
) noexcept nogil

cdef void transpose(int rows, int columns, const double* a, double* out) noexcept nogil

# Copy the lower triangle to the upper.
cdef void mirror(int n, double* a) noexcept nogil

# Overwrite the lower triangle with the Cholesky factor; false unless positive definite.
cdef bint cholesky(int n, double* a) noexcept nogil
cdef void cholesky_solve(int n, const double* factor, double* x) noexcept nogil

# log |det a| of a bordered matrix: positive definite but for its last n_border rows, whose Schur
# complement is negative definite. -inf if it is not, to rounding. With `invert`, a becomes its
# inverse; without, it is spoilt. work holds `log_det_workspace(n)`.
cdef double log_det(int n, int n_border, double* a, bint invert, double* work) noexcept nogil


cdef inline Py_ssize_t log_det_workspace(Py_ssize_t n) noexcept nogil:
    return n * n + n


cdef inline void shift_diagonal(
    Py_ssize_t n, double sign, const double* a, double shift, double* out
) noexcept nogil:
    """out = sign a + shift I."""
    cdef Py_ssize_t i
    for i in range(n * n):
        out[i] = sign * a[i]
    for i in range(n):
        out[i * n + i] += shift


cdef inline bint is_definite(
    Py_ssize_t n, double sign, const double* a, double shift, double scale, double* work
) noexcept nogil:
    """Whether sign a + shift I is, once its diagonal is multiplied by `scale`; work holds n^2."""
    cdef Py_ssize_t i
    shift_diagonal(n, sign, a, shift, work)
    for i in range(n):
        work[i * n + i] *= scale
    return cholesky(n, work)
