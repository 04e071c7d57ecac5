"""How far R = B B^T is from explaining the moments of pairs and triples of items.

With z the standardised indicators, v their variances and R_ij = K_ij / (v_i v_j)^(1/4), distinct
items have E z_i z_j = -R_ij^2 and E z_i z_j z_k = 2 R_ij R_jk R_ki.
"""

from libc.string cimport memset

import numpy as np

from dpp_ext.likelihood.observations cimport Prepared
from dpp_ext.likelihood.sums cimport Sets, size_of, weight_of
from dpp_ext.linalg.dense cimport multiply
from dpp_ext.low_rank.kernels cimport BAND, MisfitKernels
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.workspace cimport LINE, aligned, whole_lines

cdef MisfitKernels kernels
load_kernels(&kernels)


cdef class Moments:
    """`pairs` holds the chances of pairs, with those of the items on its diagonal, and `scales` the
    inverse standard deviations. The sets' weights over their total are chances too."""

    cdef Py_ssize_t n
    cdef double[:, ::1] second
    # Half the third moments, laid out as `MisfitKernels` says. Reading them is most of the time, so
    # they are in single precision.
    cdef float[::1] third

    def __cinit__(
        self, Prepared sets not None, const double[:, ::1] pairs not None,
        const double[::1] scales not None,
    ):
        cdef Py_ssize_t i, j, k, n = sets.data.n_items, first = 0, size = 0
        if sets.data.table != NULL or not pairs.shape[0] == pairs.shape[1] == scales.shape[0] == n:
            raise ValueError("needs a list of sets, and the pairs and scales of their items")
        cdef Py_ssize_t[:, ::1] starts = np.zeros((n, n), np.intp)
        cdef const double[::1] p = np.diagonal(pairs).copy()
        cdef float* row
        while first < n:
            for j in range(first + BAND):
                for i in range(max(first, j + 1), min(first + BAND, n)):
                    starts[i, j] = size + (i - first) * whole_lines(j)
                size += BAND * whole_lines(j)
            first += BAND
        self.n, self.second, self.third = n, np.zeros((n, n)), np.zeros(size + 1, np.float32)
        with nogil:
            count_triples(&sets.data.sets, n, &starts[0, 0], &self.third[0])
            for i in range(n):
                for j in range(i):
                    self.second[i, j] = (pairs[i, j] - p[i] * p[j]) * scales[i] * scales[j]
                    row = &self.third[starts[i, j]]
                    for k in range(j):
                        row[k] = scales[i] * scales[j] * scales[k] / 2 * (
                            row[k] / sets.data.total - p[i] * pairs[j, k] - p[j] * pairs[i, k]
                            - p[k] * (pairs[i, j] - 2 * p[i] * p[j])
                        )


cdef void count_triples(
    const Sets* sets, Py_ssize_t n, const Py_ssize_t* starts, float* counts
) noexcept nogil:
    cdef Py_ssize_t s, i, j, k
    cdef const int* items
    cdef float* row
    cdef double weight
    for s in range(sets.count):
        items, weight = sets.indices + sets.indptr[s], weight_of(sets, s)
        for i in range(2, size_of(sets, s)):
            for j in range(1, i):
                row = counts + starts[items[i] * n + items[j]]
                for k in range(j):
                    row[items[k]] += weight


cdef class Misfit:
    """The sum of the pairs' squared errors, and `weight` times the triples'; for one thread."""

    cdef Moments moments
    cdef Py_ssize_t rank, stride
    cdef double weight
    cdef double[::1] work

    def __cinit__(self, Moments moments not None, int rank, double weight):
        if rank < 1:
            raise ValueError("there must be at least one feature")
        self.moments, self.rank, self.weight = moments, rank, weight
        self.stride = whole_lines(moments.n)
        self.work = np.zeros(2 * (self.stride + rank + BAND) * self.stride + LINE)

    def evaluate(self, double[:, ::1] B not None):
        """Returns minus the misfit, and overwrites B with the gradient of that."""
        cdef Py_ssize_t i, j, n = self.moments.n, rank = self.rank, stride = self.stride
        cdef double* R = aligned(&self.work[0])
        cdef double* G = R + stride * stride
        cdef double* transposed = G + (stride + BAND) * stride
        cdef double* product = transposed + rank * stride
        cdef double error, total, weight = 4 * self.weight
        if B.shape[0] != n or B.shape[1] != rank:
            raise ValueError(f"needs {n} by {rank} features")
        with nogil:
            for i in range(n):
                for j in range(rank):
                    transposed[j * stride + i] = B[i, j]
            multiply(True, stride, stride, rank, transposed, transposed, R)
            for i in range(n):
                memset(R + i * stride + i, 0, (stride - i) * sizeof(double))
            memset(G, 0, stride * stride * sizeof(double))
            total = weight * kernels.triples(n, stride, &self.moments.third[0], R, G)
            for i in range(n):
                for j in range(i):
                    error = self.moments.second[i, j] + R[i * stride + j] * R[i * stride + j]
                    total += error * error
                    G[j * stride + i] = G[i * stride + j] = (
                        2 * weight * G[i * stride + j] - 4 * error * R[i * stride + j]
                    )
            multiply(False, rank, stride, stride, transposed, G, product)
            for i in range(n):
                for j in range(rank):
                    B[i, j] = product[j * stride + i]
        return -total
