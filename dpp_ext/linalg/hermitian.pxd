# Hermitian matrices, row-major, with a real and then an imaginary part for each entry.

from blas_integer cimport blas_int
from scipy.linalg.cython_lapack cimport zheevd


cdef inline void real_form(Py_ssize_t n, const double* a, double* out) noexcept nogil:
    """The 2n by 2n matrix with the block [[x, -y], [y, x]] for each entry x + yi."""
    cdef Py_ssize_t i, j
    cdef double* row
    for i in range(n):
        row = out + 4 * i * n
        for j in range(n):
            row[2 * j] = row[2 * n + 2 * j + 1] = a[2 * (i * n + j)]
            row[2 * n + 2 * j] = a[2 * (i * n + j) + 1]
            row[2 * j + 1] = -a[2 * (i * n + j) + 1]


cdef inline Py_ssize_t heevd_workspace(Py_ssize_t n) noexcept nogil:
    return 2 * (n * n + 2 * n) + (2 * n * n + 5 * n + 1) + (5 * n + 3)


cdef inline int heevd(blas_int n, double* a, double* eigenvalues, double* work) noexcept nogil:
    """Ascending eigenvalues; the rows of a become the conjugates of the eigenvectors."""
    cdef blas_int info, n_complex = n * n + 2 * n, n_real = 2 * n * n + 5 * n + 1
    cdef blas_int n_integers = 5 * n + 3
    cdef double* reals = work + 2 * n_complex
    zheevd(b"V", b"U", &n, <double complex*> a, &n, eigenvalues, <double complex*> work,
           &n_complex, reals, &n_real, <blas_int*> (reals + n_real), &n_integers, &info)
    return info
