"""det(I + L) and its gradient, for kernels L = diag(q) S diag(q) with no negative minor."""

from libc.math cimport log

from dpp_ext.linalg.arrays cimport square_size
from dpp_ext.nonsymmetric.elimination cimport eliminate, elimination_workspace

import numpy as np


def log_normalisers(const double[:, ::1] S not None, const double[:, ::1] qualities not None):
    """For each row q: log det(I + L), its gradient in the transpose of S, and that in log q²."""
    cdef Py_ssize_t n = square_size(S), count = qualities.shape[0], c, i, j
    if not 0 < n == qualities.shape[1]:
        raise ValueError("the qualities need a column for each item")
    cdef double[::1] logs = np.zeros(count), work = np.empty(n + elimination_workspace(n))
    cdef double[:, :, ::1] slopes = np.empty((count, n, n))
    cdef double[:, ::1] marginals = np.zeros((count, n))
    cdef const double* q
    cdef const double* entries
    cdef double* row
    cdef double* sums
    with nogil:
        for c in range(count):
            q, sums = &qualities[c, 0], &marginals[c, 0]
            for i in range(n):
                row, entries = &slopes[c, i, 0], &S[i, 0]
                for j in range(n):
                    row[j] = q[i] * entries[j] * q[j]
                row[i] += 1
            eliminate(n, &slopes[c, 0, 0], NULL, &work[0], &work[n], NULL)
            for i in range(n):
                logs[c] += log(work[i])
                row = &slopes[c, i, 0]
                sums[i] = 1 - row[i]
                for j in range(n):
                    row[j] *= q[i] * q[j]
                # There the subtraction has cancelled.
                if sums[i] < 1e-4:
                    sums[i] = 0
                    for j in range(n):
                        sums[i] += row[j] * S[j, i]
    return np.asarray(logs), np.asarray(slopes), np.asarray(marginals)
