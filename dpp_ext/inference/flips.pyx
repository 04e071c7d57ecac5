"""Random changes to the signs of a kernel's links, of the kinds that data would notice least."""

from libc.math cimport ceil, exp
from libc.stdint cimport uint64_t

import numpy as np

from dpp_ext.fitting.noise cimport below, uniform
from dpp_ext.linalg.dense cimport dot

cdef enum:
    MAX_SWEEPS = 100


def flip_signs(const double[:, ::1] weights not None, double sweeps, uint64_t seed):
    """Symmetric signs after heat-bath updates of random links, `sweeps` for each, from all ones.

    A triangle whose product of signs is -1 costs the product of its weights, in nats. The weights'
    diagonal must be zero.
    """
    cdef int i, j, n = weights.shape[0]
    if weights.shape[1] != n or n < 2:
        raise ValueError("the weights must be square, with two rows or more")
    if not 0 <= sweeps <= MAX_SWEEPS:
        raise ValueError(f"sweeps must be from 0 to {MAX_SWEEPS}")
    signed = np.array(weights)
    cdef double[:, ::1] S = signed
    with nogil:
        for _ in range(<Py_ssize_t> ceil(sweeps * n * (n - 1) / 2)):
            i, j = below(&seed, n), below(&seed, n - 1)
            j += j >= i
            if uniform(&seed) * (1 + exp(S[i, j] * dot(n, &S[i, 0], &S[j, 0]))) < 1:
                S[i, j] = S[j, i] = -S[i, j]
    return np.copysign(1, signed)
