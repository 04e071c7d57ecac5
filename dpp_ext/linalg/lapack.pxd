# Every BLAS and LAPACK call, for row-major matrices and with sizes by value.
#
# A symmetric or triangular matrix lives in its lower triangle, which Fortran sees as the upper.
# `ld*` is the distance between rows. Routines that can fail return LAPACK's `info`.

from scipy.linalg.cython_blas cimport dgemm, dgemv, dsyrk, dtrsm
from scipy.linalg.cython_lapack cimport (
    dgesvd,
    dgetrf,
    dgetri,
    dgetrs,
    dlauum,
    dpotrf,
    dpotrs,
    dpstrf,
    dsyevd,
    dtrtri,
    spotrf,
)


cdef inline void gemm(
    bint transpose_a, bint transpose_b, int rows, int columns, int inner, double alpha,
    const double* a, int lda, const double* b, int ldb, double beta, double* c, int ldc,
) noexcept nogil:
    """c = alpha op(a) op(b) + beta c, where c is rows by columns."""
    cdef char op_a = b"T" if transpose_a else b"N"
    cdef char op_b = b"T" if transpose_b else b"N"
    dgemm(&op_b, &op_a, &columns, &rows, &inner, &alpha, <double*> b, &ldb, <double*> a, &lda,
          &beta, c, &ldc)


cdef inline void gemv(
    bint transpose, int rows, int columns, double alpha, const double* a, int lda,
    const double* x, double beta, double* y,
) noexcept nogil:
    """y = alpha op(a) x + beta y, where a is rows by columns."""
    cdef char op = b"N" if transpose else b"T"
    cdef int one = 1
    dgemv(&op, &columns, &rows, &alpha, <double*> a, &lda, <double*> x, &one, &beta, y, &one)


cdef inline void syrk(
    bint transpose, int n, int inner, double alpha, const double* a, int lda, double beta,
    double* c, int ldc,
) noexcept nogil:
    """c = alpha op(a) op(a)^T + beta c, where op(a) is n by inner."""
    cdef char op = b"N" if transpose else b"T"
    dsyrk(b"U", &op, &n, &inner, &alpha, <double*> a, &lda, &beta, c, &ldc)


cdef inline void trsm(
    bint from_right, bint transpose, int rows, int columns, const double* factor, int ldf,
    double* b, int ldb,
) noexcept nogil:
    """b = op(factor)^-1 b, or b op(factor)^-1, where b is rows by columns."""
    cdef char side = b"L" if from_right else b"R"
    cdef char op = b"T" if transpose else b"N"
    cdef double one = 1
    dtrsm(&side, b"U", &op, b"N", &columns, &rows, &one, <double*> factor, &ldf, b, &ldb)


cdef inline int potrf(int n, double* a, int lda) noexcept nogil:
    """Overwrite a with its Cholesky factor."""
    cdef int info
    dpotrf(b"U", &n, a, &lda, &info)
    return info


cdef inline int single_potrf(int n, float* a) noexcept nogil:
    cdef int info
    spotrf(b"U", &n, a, &n, &info)
    return info


cdef inline int transposed_pstrf(
    int n, double* a, int* pivots, double tolerance, double* work
) noexcept nogil:
    """The rank. The rows of a's upper triangle become the columns of a factor of a with its
    rows in the order `pivots`, counted from 1; work holds 2n."""
    cdef int rank, info
    dpstrf(b"L", &n, a, &n, pivots, &rank, &tolerance, work, &info)
    return rank


cdef inline void trtri(int n, double* factor, int ldf) noexcept nogil:
    cdef int info
    dtrtri(b"U", b"N", &n, factor, &ldf, &info)


cdef inline void potrs(int n, const double* factor, int ldf, double* x) noexcept nogil:
    """x = (factor factor^T)^-1 x."""
    cdef int info, one = 1
    dpotrs(b"U", &n, &one, <double*> factor, &ldf, x, &n, &info)


cdef inline void potri(int n, double* factor, int ldf) noexcept nogil:
    """Overwrite a nonsingular Cholesky factor with the inverse of the matrix it came from."""
    cdef int info
    trtri(n, factor, ldf)
    dlauum(b"U", &n, factor, &ldf, &info)


cdef inline int getrf(int n, double* a, int* pivots) noexcept nogil:
    cdef int info
    dgetrf(&n, &n, a, &n, pivots, &info)
    return info


cdef inline void getrs(int n, double* a, int* pivots, double* x) noexcept nogil:
    """Solve after `getrf` of a symmetric matrix."""
    cdef int info, one = 1
    dgetrs(b"N", &n, &one, a, &n, pivots, x, &n, &info)


cdef inline void getri(int n, double* a, int* pivots, double* work) noexcept nogil:
    """Invert after `getrf`; work holds n doubles."""
    cdef int info
    dgetri(&n, a, &n, pivots, work, &n, &info)


cdef inline Py_ssize_t syevd_workspace(Py_ssize_t n) noexcept nogil:
    return (2 * n * n + 6 * n + 1) + (5 * n + 3)


cdef inline int syevd(int n, double* a, double* eigenvalues, double* work) noexcept nogil:
    """Ascending eigenvalues; the rows of a become the eigenvectors."""
    cdef int info, n_work = 2 * n * n + 6 * n + 1, n_integers = 5 * n + 3
    dsyevd(b"V", b"U", &n, a, &n, eigenvalues, work, &n_work, <int*> (work + n_work),
           &n_integers, &info)
    return info


cdef inline int gesvd(
    int n, double* a, double* values, double* left, double* right, double* work, int n_work
) noexcept nogil:
    """a = left diag(values) right, by the QR iteration; work holds at least 5n."""
    cdef int info
    dgesvd(b"A", b"A", &n, &n, a, &n, values, right, &n, left, &n, work, &n_work, &info)
    return info
