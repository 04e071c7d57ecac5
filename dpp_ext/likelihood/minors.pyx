"""Tables of principal minors and of probabilities. See minors_simd.pyx."""

from libc.math cimport INFINITY, ldexp, logb, rint
from libc.string cimport memcpy

import numpy as np

from dpp_ext.likelihood.rooms cimport in_doubles, minor_room
from dpp_ext.likelihood.sums cimport MinorKernels, Part
from dpp_ext.likelihood.tree cimport count_parts, fixed_items
from dpp_ext.linalg.dense cimport log_det, log_det_workspace
from dpp_ext.simd.cpu cimport lane_count
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.workspace cimport aligned, carve, carved

cdef struct Room:
    double* scales
    double* scaled
    double* copy
    double* work

cdef MinorKernels kernels
load_kernels(&kernels)


cdef Py_ssize_t walk_workspace(int n) noexcept nogil:
    cdef Py_ssize_t vectors = minor_room(n)
    cdef int level
    for level in range(1, n + 1):
        vectors += minor_room(level)
    return in_doubles(vectors, lane_count())


cdef Room carve_room(double** cursor, int n) noexcept nogil:
    cdef Room room
    room.scales, room.scaled = carve(cursor, n), carve(cursor, n * n)
    room.copy = carve(cursor, n * n)
    room.work = carve(cursor, max(log_det_workspace(n), walk_workspace(n)))
    return room


cdef Py_ssize_t minors_workspace(int n) noexcept nogil:
    cdef double* cursor = NULL
    carve_room(&cursor, n)
    return carved(cursor)


cdef void equilibrate(int n, double* matrix, double* scales, double* sizes) noexcept nogil:
    """Scale rows and columns by powers of two, so that pivots can be judged on one scale.

    Balancing geometric means first undoes any scaling of the rows (Curtis and Reid, 1972); then
    each row's largest entry is brought near 1 (Ruiz, 2001). `scales` gets the squared factors.
    """
    cdef double shifts[32]
    cdef double size, total, largest
    cdef int i, j, count, sweep
    for i in range(n):
        shifts[i] = 0
        for j in range(n):
            sizes[i * n + j] = logb(matrix[i * n + j])
    for sweep in range(32):
        for i in range(n):
            total, largest, count = 0, -INFINITY, 0
            for j in range(n):
                size = sizes[i * n + j] - shifts[i] - shifts[j]
                if size > -INFINITY:
                    total, largest, count = total + size, max(largest, size), count + 1
            if count:
                shifts[i] += (total / count if sweep < 16 else largest) / 2
    for i in range(n):
        shifts[i] = rint(min(max(shifts[i], -500.0), 500.0))
        scales[i] = ldexp(1, 2 * <int> shifts[i])
    for i in range(n):
        for j in range(n):
            matrix[i * n + j] = ldexp(matrix[i * n + j], -<int> (shifts[i] + shifts[j]))


cdef bint prepare(int n, const double* matrix, bint marginal, Room room) noexcept nogil:
    """Fill in the scales and the scaled matrix. True if it is definite."""
    cdef int i
    for i in range(n):
        room.scales[i] = 1
    memcpy(room.scaled, matrix, n * n * sizeof(double))
    memcpy(room.copy, matrix, n * n * sizeof(double))
    if marginal or log_det(n, 0, room.copy, False, room.work) > -INFINITY:
        return True
    equilibrate(n, room.scaled, room.scales, room.copy)
    return False


cdef void fill_table(
    int n, const double* matrix, bint marginal, double* table, double* work
) noexcept nogil:
    cdef Room room = carve_room(&work, n)
    cdef bint definite = prepare(n, matrix, marginal, room)
    kernels.minors(
        n, room.scaled, room.scales, marginal, definite, Part(0, 0), table, aligned(room.work)
    )


cdef void all_minors(int n, const double* matrix, double* table, double* work) noexcept nogil:
    fill_table(n, matrix, False, table, work)


cdef void all_probabilities(int n, const double* K, double* table, double* work) noexcept nogil:
    fill_table(n, K, True, table, work)


cdef class TableFiller:
    """Fills a table of minors, or with `marginal` of probabilities, in `n_parts` separate parts."""

    cdef readonly Py_ssize_t n_parts
    cdef int n
    cdef bint marginal, definite
    cdef double[::1] prepared
    cdef Room room

    def __cinit__(self, const double[:, ::1] matrix not None, bint marginal):
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError("the matrix must be square")
        self.n_parts = count_parts(matrix.shape[0])
        self.n = matrix.shape[0]
        self.marginal = marginal
        self.prepared = np.empty(minors_workspace(self.n))
        cdef double* cursor = &self.prepared[0]
        self.room = carve_room(&cursor, self.n)
        self.definite = prepare(self.n, &matrix[0, 0], marginal, self.room)
        if not self.definite:
            # A shifted pivot ties the two halves of the table together.
            self.n_parts = 1

    def fill(self, double[::1] table not None, Py_ssize_t first, Py_ssize_t stop):
        cdef int n = self.n
        cdef Part part
        cdef double[::1] work = np.empty(walk_workspace(n))
        cdef Py_ssize_t index
        if first < 0 or stop > self.n_parts or table.shape[0] != <Py_ssize_t> 1 << n:
            raise ValueError(f"the table must have 2^{n} entries, in {self.n_parts} parts")
        with nogil:
            for index in range(first, stop):
                part = Part(fixed_items(n) if self.definite else 0, index)
                kernels.minors(n, self.room.scaled, self.room.scales, self.marginal,
                               self.definite, part, &table[0], aligned(&work[0]))
