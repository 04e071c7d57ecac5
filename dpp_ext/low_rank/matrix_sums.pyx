"""The mean of log det L_A for L = diag(d) + B B^T, by way of the whole matrix L.

With few items and many sets, reading a block from L costs far less than forming it from B.
"""

from libc.string cimport memset

import numpy as np

from dpp_ext.likelihood.observations cimport Prepared, add_sums, average_sums, sums_workspace
from dpp_ext.likelihood.sums cimport GRADIENT, Sums
from dpp_ext.linalg.dense cimport combine, multiply


cdef class MatrixSums:
    """Call `form`, then `add` for each chunk, on any threads, and then `finish`."""

    cdef readonly Py_ssize_t n_chunks
    cdef Prepared prepared
    cdef Py_ssize_t n, rank
    cdef object results
    cdef Py_ssize_t[::1] bounds
    cdef double[:, ::1] L, transposed, product, in_B, gradients, work
    cdef double[::1] in_d, totals

    def __cinit__(self, Prepared prepared not None, int rank, int n_chunks):
        cdef Py_ssize_t n = prepared.data.n_items
        if rank < 1:
            raise ValueError("there must be at least one feature")
        self.prepared, self.n, self.rank = prepared, n, rank
        self.bounds = np.array(prepared.cut(GRADIENT, n_chunks), np.intp)
        self.n_chunks = self.bounds.shape[0] - 1
        self.L, self.gradients = np.zeros((n, n)), np.zeros((self.n_chunks, n * n))
        self.transposed, self.product = np.zeros((2, rank, n))
        self.in_B, self.in_d = self.results = np.empty((n, rank)), np.empty(n)
        self.work = np.empty((self.n_chunks, sums_workspace(&prepared.data, 0, GRADIENT) + 1))
        self.totals = np.zeros(self.n_chunks)

    def form(self, const double[:, :] B not None, const double[:] d not None):
        cdef Py_ssize_t i, a, n = self.n
        cdef double* transposed = &self.transposed[0, 0]
        if not (B.shape[0] == d.shape[0] == n and B.shape[1] == self.rank):
            raise ValueError(f"needs {n} by {self.rank} features, and their diagonal")
        with nogil:
            for i in range(n):
                for a in range(self.rank):
                    transposed[a * n + i] = B[i, a]
            multiply(True, n, n, self.rank, transposed, transposed, &self.L[0, 0])
            for i in range(n):
                self.L[i, i] += d[i]

    cdef Sums sums(self, Py_ssize_t chunk) noexcept nogil:
        return Sums(GRADIENT, self.n, 0, &self.L[0, 0], NULL, &self.gradients[chunk, 0], NULL, NULL)

    def add(self, Py_ssize_t chunk):
        if not 0 <= chunk < self.n_chunks:
            raise ValueError("there is no such chunk to add")
        cdef Sums sums = self.sums(chunk)
        with nogil:
            memset(sums.gradient, 0, self.n * self.n * sizeof(double))
            self.totals[chunk] = add_sums(
                &self.prepared.data, &sums, False, self.bounds[chunk], self.bounds[chunk + 1],
                &self.work[chunk, 0],
            )

    def finish(self):
        """The value, and its derivatives in B and in d, which the next call overwrites."""
        cdef Py_ssize_t i, a, chunk, n = self.n
        cdef Sums sums = self.sums(0)
        cdef double total = self.totals[0]
        with nogil:
            for chunk in range(1, self.n_chunks):
                total += self.totals[chunk]
                combine(n * n, 1, sums.gradient, 1, &self.gradients[chunk, 0], sums.gradient)
            average_sums(&self.prepared.data, &sums)
            multiply(
                False, self.rank, n, n, &self.transposed[0, 0], sums.gradient, &self.product[0, 0]
            )
            for i in range(n):
                self.in_d[i] = sums.gradient[i * n + i]
                for a in range(self.rank):
                    self.in_B[i, a] = 2 * self.product[a, i]
        return total / self.prepared.data.total, self.results[0], self.results[1]
