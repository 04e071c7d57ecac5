"""Least squares on the third moments; see `MisfitKernels`."""

from dpp_ext.low_rank.kernels cimport MisfitKernels
from dpp_ext.simd.vector cimport LANES, lane_sum, splat, vec
from dpp_ext.workspace cimport whole_lines


cdef double triples(
    Py_ssize_t n, Py_ssize_t stride, const double* T, const double* R, double* G
) noexcept nogil:
    """From k = j on, both T and row j of R are zero, so the last vector needs no mask."""
    cdef Py_ssize_t i, j, k
    cdef vec link, ik, jk, error, in_link, total = splat(0), squares
    for i in range(2, n):
        for j in range(1, i):
            link, in_link, squares = splat(R[i * stride + j]), splat(0), splat(0)
            for k in range((j + LANES - 1) // LANES):
                ik, jk = (<const vec*> (R + i * stride))[k], (<const vec*> (R + j * stride))[k]
                error = (<const vec*> T)[k] - link * (ik * jk)
                squares += error * error
                in_link += error * (ik * jk)
                (<vec*> (G + i * stride))[k] += (error * link) * jk
                (<vec*> (G + j * stride))[k] += (error * link) * ik
            # Set aside, since a scalar store into row i would stall the next load from it.
            G[n * stride + j] = lane_sum(in_link)
            total += squares
            T += whole_lines(j)
        for j in range(1, i):
            G[i * stride + j] += G[n * stride + j]
    return lane_sum(total)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<MisfitKernels*> kernels).triples = triples
