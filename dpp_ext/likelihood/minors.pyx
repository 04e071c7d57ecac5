"""Tables of principal minors and of probabilities. See minors_simd.pyx."""

from libc.math cimport INFINITY, ldexp, logb, rint
from libc.string cimport memcpy

import numpy as np

from dpp_ext.likelihood.sums cimport MinorKernels, Part
from dpp_ext.likelihood.tree cimport count_parts, fixed_items
from dpp_ext.linalg.dense cimport log_det, log_det_workspace
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.simd.cpu cimport lane_count
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.workspace cimport LINE, aligned

cdef MinorKernels kernels
load_kernels(&kernels)


cdef Py_ssize_t minors_workspace(int n) noexcept nogil:
    cdef Py_ssize_t walk = (n + 2) * (triangle(n) + 1) * lane_count() + LINE
    return 2 * n * n + n + log_det_workspace(n) + walk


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


cdef bint prepare(int n, const double* matrix, bint marginal, double* work) noexcept nogil:
    """Put the scales, then the scaled matrix, at the start of work. True if it is definite."""
    cdef double* scaled = work + n
    cdef double* copy = scaled + n * n
    cdef int i
    for i in range(n):
        work[i] = 1
    memcpy(scaled, matrix, n * n * sizeof(double))
    memcpy(copy, matrix, n * n * sizeof(double))
    if marginal or log_det(n, 0, copy, False, copy + n * n) > -INFINITY:
        return True
    equilibrate(n, scaled, work, copy)
    return False


cdef void fill_table(
    int n, const double* matrix, bint marginal, double* table, double* work
) noexcept nogil:
    cdef bint definite = prepare(n, matrix, marginal, work)
    kernels.minors(n, work + n, work, marginal, definite, Part(0, 0), table,
                   aligned(work + n + n * n))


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

    def __cinit__(self, const double[:, ::1] matrix not None, bint marginal):
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError("the matrix must be square")
        self.n_parts = count_parts(matrix.shape[0])
        self.n = matrix.shape[0]
        self.marginal = marginal
        self.prepared = np.empty(minors_workspace(self.n))
        self.definite = prepare(self.n, &matrix[0, 0], marginal, &self.prepared[0])
        if not self.definite:
            # A shifted pivot ties the two halves of the table together.
            self.n_parts = 1

    def fill(self, double[::1] table not None, Py_ssize_t first, Py_ssize_t stop):
        cdef int n = self.n
        cdef Part part
        cdef double[::1] work = np.empty(minors_workspace(n))
        cdef Py_ssize_t index
        if first < 0 or stop > self.n_parts or table.shape[0] != <Py_ssize_t> 1 << n:
            raise ValueError(f"the table must have 2^{n} entries, in {self.n_parts} parts")
        with nogil:
            for index in range(first, stop):
                part = Part(fixed_items(n) if self.definite else 0, index)
                kernels.minors(n, &self.prepared[n], &self.prepared[0], self.marginal,
                               self.definite, part, &table[0], aligned(&work[0]))
