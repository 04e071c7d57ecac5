# The log-determinant and the inverse of one packed matrix in each lane.
#
# A small matrix is factorised as L D L^T, in registers if its size is a constant. A larger one is
# swept a panel of pivots at a time, so that each entry is loaded once for several multiplications.

from libc.math cimport INFINITY

from dpp_ext.linalg.triangle cimport PIVOT_FLOOR, border_growth, triangle
from dpp_ext.simd.logarithm cimport Product, log_product, multiply_by, start_product
from dpp_ext.simd.vector cimport bits, choose, greater, keep, magnitude, splat, vec

cdef enum:
    PANEL = 4
    LARGEST_SMALL = 6

cdef struct Pivots:
    Product product
    bits sound


cdef inline Py_ssize_t sweep_workspace(Py_ssize_t n) noexcept nogil:
    """In vectors."""
    return (PANEL + 1) * n


cdef inline void start_pivots(
    Pivots* pivots, int n, int n_border, const vec* A, vec* floors
) noexcept nogil:
    cdef int j
    for j in range(n):
        floors[j] = splat(PIVOT_FLOOR) * A[triangle(j) + j] if j < n - n_border else splat(0)
    start_product(&pivots.product, splat(1))
    pivots.sound = greater(splat(1), splat(0))


cdef inline vec rounding(vec term) noexcept nogil:
    """A border's diagonal may be zero, so its floor grows with each term taken from it."""
    return splat(PIVOT_FLOOR) * magnitude(term)


cdef inline vec log_det_of(const Pivots* pivots) noexcept nogil:
    return choose(pivots.sound, log_product(&pivots.product), splat(-INFINITY))


cdef inline void factor(int n, int n_positive, vec* floors, vec* A, Pivots* pivots) noexcept nogil:
    """Overwrite A with L, and its diagonal with 1 / D."""
    cdef vec column[LARGEST_SMALL]
    cdef vec pivot, size, inverse
    cdef bits sound
    cdef int i, j, m
    for j in range(n):
        pivot = A[triangle(j) + j]
        size = pivot if j < n_positive else -pivot
        sound = greater(size, floors[j])
        pivots.sound &= sound
        multiply_by(&pivots.product, size)
        A[triangle(j) + j] = inverse = keep(sound, splat(1) / pivot)
        for i in range(j + 1, n):
            column[i] = A[triangle(i) + j]
            A[triangle(i) + j] = column[i] * inverse
            for m in range(j + 1, i + 1):
                A[triangle(i) + m] -= A[triangle(i) + j] * column[m]
        for i in range(j + 1, n if n_positive < n else 0):
            floors[i] += rounding(A[triangle(i) + j] * column[i]) if i >= n_positive else splat(0)


cdef inline void invert(int n, vec* A) noexcept nogil:
    """Overwrite the factors with the inverse Z, from the last column to the first.

    Below the diagonal, column j of Z is -Z times that of L (Takahashi's recurrence).
    """
    cdef vec column[LARGEST_SMALL]
    cdef vec z[LARGEST_SMALL]
    cdef int i, j, m
    for j in range(n - 2, -1, -1):
        for i in range(j + 1, n):
            column[i] = A[triangle(i) + j]
            z[i] = -A[triangle(i) + i] * column[i]
            for m in range(j + 1, i):
                z[i] -= A[triangle(i) + m] * column[m]
                z[m] -= A[triangle(i) + m] * column[i]
        for i in range(j + 1, n):
            A[triangle(j) + j] -= z[i] * column[i]
            A[triangle(i) + j] = z[i]


cdef inline vec small_log_det(int n, int n_border, vec* A, bint inverts) noexcept nogil:
    """`swept_log_det` for up to LARGEST_SMALL rows."""
    cdef vec floors[LARGEST_SMALL]
    cdef Pivots pivots
    start_pivots(&pivots, n, n_border, A, floors)
    factor(n, n - n_border, floors, A, &pivots)
    if inverts:
        invert(n, A)
    return log_det_of(&pivots)


cdef inline void cross_panel(
    int width, const vec* factors, int first, int i, bint is_swept, bint inverts, vec* A, vec* W,
    vec* y,
) noexcept nogil:
    """For row i's entries x in the panel: W's row is L^-1 x, and y is that over D."""
    cdef vec* entries[PANEL]
    cdef vec x[PANEL]
    cdef int m, other
    for m in range(width):
        entries[m] = A + (triangle(first + m) + i if is_swept else triangle(i) + first + m)
        x[m] = entries[m][0]
        for other in range(m):
            x[m] -= factors[triangle(m) + other] * x[other]
        W[i * PANEL + m] = x[m]
        y[m] = (-x[m] if is_swept else x[m]) * factors[triangle(m) + m]
    if inverts:
        for m in range(width - 1, -1, -1):
            x[m] = y[m]
            for other in range(m + 1, width):
                x[m] -= factors[triangle(other) + m] * x[other]
            entries[m][0] = x[m]


cdef inline vec lowered(int width, vec entry, const vec* y, const vec* w) noexcept nogil:
    cdef int m
    for m in range(width):
        entry -= y[m] * w[m]
    return entry


cdef inline void lower_two_rows(
    int width, const vec* y, const vec* W, int start, int stop, vec* row, vec* next_row
) noexcept nogil:
    cdef vec upper, lower
    cdef Py_ssize_t j
    for j in range(start, stop):
        upper = lowered(width, row[j], y, W + j * PANEL)
        lower = lowered(width, next_row[j], y + PANEL, W + j * PANEL)
        row[j], next_row[j] = upper, lower


cdef inline void sweep_two_rows(
    int width, const vec* factors, int first, int i, bint is_swept, bint inverts, vec* A, vec* W
) noexcept nogil:
    cdef vec y[2 * PANEL]
    cdef vec* row = A + triangle(i)
    cdef vec* next_row = row + i + 1
    cross_panel(width, factors, first, i, is_swept, inverts, A, W, y)
    cross_panel(width, factors, first, i + 1, is_swept, inverts, A, W, y + PANEL)
    if inverts and not is_swept:
        lower_two_rows(width, y, W, 0, first, row, next_row)
    lower_two_rows(width, y, W, 0 if is_swept else first + width, i + 1, row, next_row)
    next_row[i + 1] = lowered(width, next_row[i + 1], y + PANEL, W + (i + 1) * PANEL)


cdef inline void sweep_panel(
    int width, int first, int n, int n_border, bint inverts, vec* floors, vec* A, vec* W,
    Pivots* pivots,
) noexcept nogil:
    """The rows before the panel hold the inverse of their block, and those after it their Schur
    complement. An even number of rows must follow."""
    cdef vec factors[PANEL * PANEL]
    cdef vec y[PANEL]
    cdef int i, j
    for i in range(width):
        for j in range(i + 1):
            factors[triangle(i) + j] = A[triangle(first + i) + first + j]
    factor(width, n - n_border - first, floors + first, factors, pivots)
    if inverts:
        if first % 2:
            cross_panel(width, factors, first, 0, True, True, A, W, y)
            A[0] = lowered(width, A[0], y, W)
        for i in range(first % 2, first, 2):
            sweep_two_rows(width, factors, first, i, True, True, A, W)
    for i in range(first + width, n, 2):
        sweep_two_rows(width, factors, first, i, False, inverts, A, W)
    for i in range(max(first + width, n - n_border), n):
        for j in range(width):
            floors[i] += splat(border_growth(n)) * rounding(
                W[i * PANEL + j] * (W[i * PANEL + j] * factors[triangle(j) + j])
            )
    if inverts:
        invert(width, factors)
        for i in range(width):
            for j in range(i + 1):
                A[triangle(first + i) + first + j] = factors[triangle(i) + j]


cdef inline vec swept_log_det(int n, int n_border, vec* A, bint inverts, vec* work) noexcept nogil:
    """log |det A|, or -inf in lanes that are singular; see `dense.log_det` for the border.

    A becomes its inverse, or else is spoilt.
    """
    cdef Pivots pivots
    cdef int first
    start_pivots(&pivots, n, n_border, A, work)
    if n % PANEL == 1:
        sweep_panel(1, 0, n, n_border, inverts, work, A, work + n, &pivots)
    elif n % PANEL == 2:
        sweep_panel(2, 0, n, n_border, inverts, work, A, work + n, &pivots)
    elif n % PANEL == 3:
        sweep_panel(3, 0, n, n_border, inverts, work, A, work + n, &pivots)
    for first in range(n % PANEL, n, 4):
        sweep_panel(PANEL, first, n, n_border, inverts, work, A, work + n, &pivots)
    return log_det_of(&pivots)
