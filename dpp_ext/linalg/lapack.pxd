# Every BLAS and LAPACK call, for row-major matrices and with sizes by value.
#
# A symmetric or triangular matrix lives in its lower triangle, which Fortran sees as the upper.
# `ld*` is the distance between rows. Routines that can fail return LAPACK's `info`.
# Pivots need the room of as many doubles, since LAPACK's integers may have 64 bits.

from blas_integer cimport blas_int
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
    bint transpose_a, bint transpose_b, blas_int rows, blas_int columns, blas_int inner,
    double alpha, const double* a, blas_int lda, const double* b, blas_int ldb, double beta,
    double* c, blas_int ldc,
) noexcept nogil:
    """c = alpha op(a) op(b) + beta c, where c is rows by columns."""
    cdef char op_a = b"T" if transpose_a else b"N"
    cdef char op_b = b"T" if transpose_b else b"N"
    dgemm(&op_b, &op_a, &columns, &rows, &inner, &alpha, <double*> b, &ldb, <double*> a, &lda,
          &beta, c, &ldc)


cdef inline void gemv(
    bint transpose, blas_int rows, blas_int columns, double alpha, const double* a, blas_int lda,
    const double* x, double beta, double* y,
) noexcept nogil:
    """y = alpha op(a) x + beta y, where a is rows by columns."""
    cdef char op = b"N" if transpose else b"T"
    cdef blas_int one = 1
    dgemv(&op, &columns, &rows, &alpha, <double*> a, &lda, <double*> x, &one, &beta, y, &one)


cdef inline void syrk(
    bint transpose, blas_int n, blas_int inner, double alpha, const double* a, blas_int lda,
    double beta, double* c, blas_int ldc,
) noexcept nogil:
    """c = alpha op(a) op(a)^T + beta c, where op(a) is n by inner."""
    cdef char op = b"N" if transpose else b"T"
    dsyrk(b"U", &op, &n, &inner, &alpha, <double*> a, &lda, &beta, c, &ldc)


cdef inline void trsm(
    bint from_right, bint transpose, blas_int rows, blas_int columns, const double* factor,
    blas_int ldf, double* b, blas_int ldb,
) noexcept nogil:
    """b = op(factor)^-1 b, or b op(factor)^-1, where b is rows by columns."""
    cdef char side = b"L" if from_right else b"R"
    cdef char op = b"T" if transpose else b"N"
    cdef double one = 1
    dtrsm(&side, b"U", &op, b"N", &columns, &rows, &one, <double*> factor, &ldf, b, &ldb)


cdef inline int potrf(blas_int n, double* a, blas_int lda) noexcept nogil:
    """Overwrite a with its Cholesky factor."""
    cdef blas_int info
    dpotrf(b"U", &n, a, &lda, &info)
    return info


cdef inline int single_potrf(blas_int n, float* a) noexcept nogil:
    cdef blas_int info
    spotrf(b"U", &n, a, &n, &info)
    return info


cdef inline int transposed_pstrf(
    blas_int n, double* a, int* pivots, double tolerance, double* work,
) noexcept nogil:
    """The rank. The rows of a's upper triangle become the columns of a factor of a with its
    rows in the order `pivots`, counted from 1; work holds 2n."""
    cdef blas_int i, rank, info
    dpstrf(b"L", &n, a, &n, <blas_int*> pivots, &rank, &tolerance, work, &info)
    for i in range(n):
        pivots[i] = (<blas_int*> pivots)[i]
    return rank


cdef inline void trtri(blas_int n, double* factor, blas_int ldf) noexcept nogil:
    cdef blas_int info
    dtrtri(b"U", b"N", &n, factor, &ldf, &info)


cdef inline void potrs(blas_int n, const double* factor, blas_int ldf, double* x) noexcept nogil:
    """x = (factor factor^T)^-1 x."""
    cdef blas_int info, one = 1
    dpotrs(b"U", &n, &one, <double*> factor, &ldf, x, &n, &info)


cdef inline void potri(blas_int n, double* factor, blas_int ldf) noexcept nogil:
    """Overwrite a nonsingular Cholesky factor with the inverse of the matrix it came from."""
    cdef blas_int info
    trtri(n, factor, ldf)
    dlauum(b"U", &n, factor, &ldf, &info)


cdef inline int getrf(blas_int n, double* a, void* pivots) noexcept nogil:
    cdef blas_int info
    dgetrf(&n, &n, a, &n, <blas_int*> pivots, &info)
    return info


cdef inline void getrs(blas_int n, double* a, void* pivots, double* x) noexcept nogil:
    """Solve after `getrf` of a symmetric matrix."""
    cdef blas_int info, one = 1
    dgetrs(b"N", &n, &one, a, &n, <blas_int*> pivots, x, &n, &info)


cdef inline void getri(blas_int n, double* a, void* pivots, double* work) noexcept nogil:
    """Invert after `getrf`; work holds n doubles."""
    cdef blas_int info
    dgetri(&n, a, &n, <blas_int*> pivots, work, &n, &info)


cdef inline Py_ssize_t syevd_workspace(Py_ssize_t n) noexcept nogil:
    return (2 * n * n + 6 * n + 1) + (5 * n + 3)


cdef inline int syevd(blas_int n, double* a, double* eigenvalues, double* work) noexcept nogil:
    """Ascending eigenvalues; the rows of a become the eigenvectors."""
    cdef blas_int info, n_work = 2 * n * n + 6 * n + 1, n_integers = 5 * n + 3
    dsyevd(b"V", b"U", &n, a, &n, eigenvalues, work, &n_work, <blas_int*> (work + n_work),
           &n_integers, &info)
    return info


cdef inline int gesvd(
    blas_int n, double* a, double* values, double* left, double* right, double* work,
    blas_int n_work,
) noexcept nogil:
    """a = left diag(values) right, by the QR iteration; work holds at least 5n."""
    cdef blas_int info
    dgesvd(b"A", b"A", &n, &n, a, &n, values, right, &n, left, &n, work, &n_work, &info)
    return info
