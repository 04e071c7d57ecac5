# Elimination in the items' own order, a panel of them at a time. It needs no row exchanges where
# the pivots are chances, or where the matrix has a definite symmetric part.

from libc.string cimport memcpy

from dpp_ext.linalg.lapack cimport gemm
from dpp_ext.watch cimport Watch, should_stop

cdef enum:
    SHORT_PANEL = 8
    TALL_PANEL = 32


cdef inline Py_ssize_t panel_height(Py_ssize_t n) noexcept nogil:
    return SHORT_PANEL if n <= 200 else TALL_PANEL


cdef inline Py_ssize_t elimination_workspace(Py_ssize_t n) noexcept nogil:
    return panel_height(n) * (panel_height(n) + 2 * n)


cdef inline void invert_corner(
    Py_ssize_t height, Py_ssize_t count, const double* A, Py_ssize_t n, const double* levels,
    double* pivots, double* corner,
) noexcept nogil:
    """The first `count` rows and columns of A, into a square of this height."""
    cdef double row[TALL_PANEL]
    cdef double inverse, ratio
    cdef Py_ssize_t i, j, t
    for i in range(count):
        for j in range(height):
            corner[i * height + j] = A[i * n + j] if j < count else 0
    for t in range(count):
        pivots[t] = corner[t * height + t]
        inverse = 1 / (pivots[t] - (levels != NULL and levels[t] >= pivots[t]))
        for j in range(height):
            row[j] = (1 if j == t else corner[t * height + j]) * inverse
        for i in range(count):
            ratio = corner[i * height + t]
            for j in range(height):
                corner[i * height + j] -= ratio * row[j]
            corner[i * height + t] = -ratio * inverse
        for j in range(height):
            corner[t * height + j] = row[j]


cdef inline bint eliminate(
    Py_ssize_t n, double* A, const double* levels, double* pivots, double* work, Watch* watch
) noexcept nogil:
    """Writes the n pivots, and returns false if it was stopped. Without `levels`, it inverts A.

    With them, A is a marginal kernel, and is spoilt. Each pivot is then an item's chance given the
    outcomes before it. The item is taken if that is above its level, and otherwise 1 is subtracted
    from the pivot (Poulson 2019).
    """
    cdef Py_ssize_t height = panel_height(n), first = 0, count, start, width, i, j
    cdef double* corner = work
    cdef double* rows = corner + height * height
    cdef double* columns = rows + height * n
    cdef const double* own_levels = NULL
    while first < n:
        count = min(height, n - first)
        if levels != NULL:
            own_levels = levels + first
        # With a constant height, the rows are whole vectors.
        if height == SHORT_PANEL:
            invert_corner(SHORT_PANEL, count, A + first * (n + 1), n, own_levels, pivots + first,
                          corner)
        else:
            invert_corner(TALL_PANEL, count, A + first * (n + 1), n, own_levels, pivots + first,
                          corner)
            if should_stop(watch):
                return False
        start = 0 if levels == NULL else first + count
        width = n - start
        for i in range(start, n):
            for j in range(count):
                columns[i * count + j], A[i * n + first + j] = A[i * n + first + j], i == first + j
        if width:
            gemm(False, False, count, width, count, 1, corner, height, A + first * n + start, n,
                 0, rows, n)
            gemm(False, False, width, width, count, -1, columns + start * count, count, rows, n,
                 1, A + start * (n + 1), n)
        if levels == NULL:
            memcpy(A + first * n, rows, count * n * sizeof(double))
        first += count
    return True
