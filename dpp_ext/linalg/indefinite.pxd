# Inverses of symmetric matrices that need not be positive definite.

from libc.math cimport fabs

from dpp_ext.linalg cimport lapack
from dpp_ext.linalg.sweeps cimport Product, invert_in_registers

cdef enum:
    LARGEST_UNROLLED = 8
    LARGEST_WITHOUT_LAPACK = 24


cdef inline bint invert(int n, double* a, double* work) noexcept nogil:
    """In place; false if a pivot is exactly zero. work holds 2 n."""
    if n <= 3 and invert_by_cofactors(n, a):
        return True
    if 3 < n <= LARGEST_UNROLLED and invert_if_definite(n, a):
        return True
    return invert_by_pivoting(n, a, work)


cdef inline bint invert_by_pivoting(int n, double* a, double* work) noexcept nogil:
    if n <= LARGEST_WITHOUT_LAPACK:
        return eliminate(n, a, <int*> work)
    if lapack.getrf(n, a, work):
        return False
    lapack.getri(n, a, work, work + n)
    return True


cdef inline bint invert_by_cofactors(int n, double* a) noexcept nogil:
    """One division and no search for pivots. Declines if the determinant is near over- or
    underflow."""
    cdef double c00 = 1, c10 = 0, c11 = 0, c20 = 0, c21 = 0, c22 = 0, det
    if n == 0:
        return True
    if n == 1:
        det = a[0]
    elif n == 2:
        c00, c10, c11 = a[3], -a[2], a[0]
        det = a[0] * c00 + a[2] * c10
    else:
        c00, c10 = a[4] * a[8] - a[7] * a[7], a[6] * a[7] - a[3] * a[8]
        c11, c20 = a[0] * a[8] - a[6] * a[6], a[3] * a[7] - a[4] * a[6]
        c21, c22 = a[3] * a[6] - a[0] * a[7], a[0] * a[4] - a[3] * a[3]
        det = a[0] * c00 + a[3] * c10 + a[6] * c20
    if not 1e-100 < fabs(det) < 1e100:
        return False
    det = 1 / det
    a[0] = c00 * det
    if n > 1:
        a[1] = a[n] = c10 * det
        a[n + 1] = c11 * det
    if n > 2:
        a[2] = a[6] = c20 * det
        a[5] = a[7] = c21 * det
        a[8] = c22 * det
    return True


cdef inline bint invert_if_definite(int n, double* a) noexcept nogil:
    """A constant size lets the compiler unroll the sweep."""
    cdef Product unused = Product(0, 1)
    if n == 4:
        return invert_in_registers(4, 0, a, &unused)
    if n == 5:
        return invert_in_registers(5, 0, a, &unused)
    if n == 6:
        return invert_in_registers(6, 0, a, &unused)
    if n == 7:
        return invert_in_registers(7, 0, a, &unused)
    return invert_in_registers(8, 0, a, &unused)


cdef inline bint eliminate(int n, double* a, int* pivots) noexcept nogil:
    """Gauss-Jordan elimination with partial pivoting."""
    cdef int i, j, k, best
    cdef double factor
    cdef double* row
    for k in range(n):
        row, best = a + k * n, k
        for i in range(k + 1, n):
            if fabs(a[i * n + k]) > fabs(a[best * n + k]):
                best = i
        pivots[k] = best
        if best != k:
            for j in range(n):
                row[j], a[best * n + j] = a[best * n + j], row[j]
        if row[k] == 0:
            return False
        factor, row[k] = 1 / row[k], 1
        for j in range(n):
            row[j] *= factor
        for i in range(n):
            if i != k:
                factor, a[i * n + k] = a[i * n + k], 0
                for j in range(n):
                    a[i * n + j] -= factor * row[j]
    for k in range(n - 1, -1, -1):
        for i in range(n if pivots[k] != k else 0):
            row = a + i * n
            row[k], row[pivots[k]] = row[pivots[k]], row[k]
    return True
