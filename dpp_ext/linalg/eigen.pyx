"""Symmetric eigendecomposition: LAPACK's, or Jacobi's method where that call would dominate
or has failed.
"""

from libc.math cimport NAN, copysign, fabs, sqrt
from libc.string cimport memcpy

from dpp_ext.linalg cimport lapack
from dpp_ext.linalg.dense cimport mirror, multiply

cdef enum:
    LARGEST_FOR_JACOBI = 6
    LARGEST_FOR_WARM_JACOBI = 10


cdef Py_ssize_t eigen_workspace(Py_ssize_t n) noexcept nogil:
    return lapack.syevd_workspace(n)


cdef bint eigen(
    int n, const double* a, const double* basis, double* values, double* vectors, double* work
) noexcept nogil:
    cdef Py_ssize_t i, size = <Py_ssize_t> n * n
    if n > (LARGEST_FOR_JACOBI if basis == NULL else LARGEST_FOR_WARM_JACOBI):
        memcpy(vectors, a, size * sizeof(double))
        if not lapack.syevd(n, vectors, values, work):
            if basis != NULL:
                memcpy(work, vectors, size * sizeof(double))
                multiply(False, n, n, n, work, basis, vectors)
            return True
    for i in range(size):
        work[i] = a[i]
        vectors[i] = 0 if basis == NULL else basis[i]
    for i in range(n if basis == NULL else 0):
        vectors[i * n + i] = 1
    mirror(n, work)
    cdef bint converged = diagonalise(n, work, vectors)
    for i in range(n):
        values[i] = work[i * n + i] if converged else NAN
    for i in range(0 if converged else size):
        vectors[i] = NAN
    sort_rows(n, values, vectors)
    return converged


cdef inline void turn(int n, double* x, double* y, double cosine, double sine) noexcept nogil:
    cdef int k
    for k in range(n):
        x[k], y[k] = cosine * x[k] - sine * y[k], sine * x[k] + cosine * y[k]


cdef bint diagonalise(int n, double* a, double* vectors) noexcept nogil:
    cdef int i, j, k, _
    cdef double link, gap, tangent, cosine, first, second, negligible = 0
    cdef bint turned
    for i in range(n):
        negligible += 5e-17 * fabs(a[i * n + i])
    for _ in range(30):
        turned = False
        for i in range(n):
            for j in range(i):
                link = a[i * n + j]
                if fabs(link) <= negligible + 1e-150:
                    continue
                if link != link:
                    return False
                turned = True
                gap = (a[j * n + j] - a[i * n + i]) / 2
                tangent = link / (gap + copysign(sqrt(gap * gap + link * link), gap))
                cosine = 1 / sqrt(1 + tangent * tangent)
                first, second = a[i * n + i] - tangent * link, a[j * n + j] + tangent * link
                turn(n, a + i * n, a + j * n, cosine, tangent * cosine)
                turn(n, vectors + i * n, vectors + j * n, cosine, tangent * cosine)
                for k in range(n):
                    a[k * n + i], a[k * n + j] = a[i * n + k], a[j * n + k]
                a[i * n + i], a[j * n + j] = first, second
                a[i * n + j] = a[j * n + i] = 0
        if not turned:
            return True
    return False


cdef void sort_rows(int n, double* values, double* vectors) noexcept nogil:
    cdef int i, j, least
    for i in range(n - 1):
        least = i
        for j in range(i + 1, n):
            if values[j] < values[least]:
                least = j
        if least != i:
            values[i], values[least] = values[least], values[i]
            for j in range(n):
                vectors[i * n + j], vectors[least * n + j] = (
                    vectors[least * n + j], vectors[i * n + j]
                )
