"""Newton's steps for a stack of concave problems."""

from libc.math cimport NAN, fabs

import numpy as np

from dpp_ext.linalg.dense cimport cholesky_solve, dot, is_definite


def newton_steps(
    const double[:, :, ::1] information not None, const double[:, ::1] slopes not None
):
    """The steps, twice the gain that each promises, and each one's largest entry.

    A matrix that rounding has left indefinite gets the least ridge that mends it.
    """
    cdef Py_ssize_t b, j, count = slopes.shape[0], n = slopes.shape[1]
    if count != information.shape[0] or not 0 < n == information.shape[1] == information.shape[2]:
        raise ValueError("each gradient needs a square matrix of its size")
    arrays = np.array(slopes), np.empty(count), np.zeros(count)
    cdef double[:, ::1] steps = arrays[0]
    cdef double[::1] gains = arrays[1], longest = arrays[2], work = np.empty(n * n)
    cdef double ridge
    with nogil:
        for b in range(count):
            ridge = 1e-17
            while ridge < 1 and not is_definite(n, 1, &information[b, 0, 0], ridge, 1, &work[0]):
                ridge *= 10
            cholesky_solve(n, &work[0], &steps[b, 0])
            gains[b] = dot(n, &steps[b, 0], &slopes[b, 0])
            for j in range(n):
                longest[b] = max(longest[b], fabs(steps[b, j]))
            if not ridge < 1:
                gains[b] = longest[b] = NAN
    return arrays
