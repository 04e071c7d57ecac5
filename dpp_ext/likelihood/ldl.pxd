# L D L^T factorisation and inversion of one packed matrix in each lane.

from libc.math cimport INFINITY

from dpp_ext.linalg.packed cimport PIVOT_FLOOR, triangle
from dpp_ext.simd.vector cimport bits, choose, greater, keep, logarithm, splat, vec


cdef inline vec factor(int n, int n_border, vec* A, vec* t) noexcept nogil:
    """Overwrite A with L, and its diagonal with 1 / D; t holds n vectors.

    Returns log |det A|, or -inf in lanes that are singular; see `dense.log_det` for the border.
    """
    cdef vec log_det = splat(0), pivot, inverse, size, floor, first, second
    cdef vec* row
    cdef vec* other
    cdef bits sound, all_sound = greater(splat(1), splat(0))
    cdef int i, j, m
    for j in range(n):
        # Row j holds L D until now.
        row = A + triangle(j)
        pivot = row[j]
        floor = splat(PIVOT_FLOOR) * pivot if j < n - n_border else splat(0)
        for m in range(j):
            t[m] = row[m] * A[triangle(m) + m]
            pivot -= t[m] * row[m]
            row[m] = t[m]
        size = pivot if j < n - n_border else -pivot
        sound = greater(size, floor)
        all_sound &= sound
        inverse = keep(sound, splat(1) / pivot)
        row[j] = inverse
        log_det += logarithm(size)
        for i in range(j + 1, n - 1, 2):
            row, other = A + triangle(i), A + triangle(i + 1)
            first, second = row[j], other[j]
            for m in range(j):
                first -= row[m] * t[m]
                second -= other[m] * t[m]
            row[j], other[j] = first, second
        if (n - j) % 2 == 0:
            row = A + triangle(n - 1)
            first = row[j]
            for m in range(j):
                first -= row[m] * t[m]
            row[j] = first
    return choose(all_sound, log_det, splat(-INFINITY))


cdef inline void invert(int n, vec* A, vec* t) noexcept nogil:
    """Overwrite the factors with the inverse Z, from the last column to the first.

    Below the diagonal, column j of Z is -Z times that of L (Takahashi's recurrence).
    t holds 2 n vectors.
    """
    cdef vec* z = t + n
    cdef vec* row
    cdef vec total, corner
    cdef int i, j, m
    for j in range(n - 2, -1, -1):
        for i in range(j + 1, n):
            row = A + triangle(i)
            t[i] = row[j]
            total = -row[i] * t[i]
            for m in range(j + 1, i):
                total -= row[m] * t[m]
                z[m] -= row[m] * t[i]
            z[i] = total
        corner = A[triangle(j) + j]
        for i in range(j + 1, n):
            corner -= z[i] * t[i]
            A[triangle(i) + j] = z[i]
        A[triangle(j) + j] = corner
