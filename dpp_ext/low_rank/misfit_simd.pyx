"""Least squares on the third moments; see `MisfitKernels`."""

from dpp_ext.low_rank.kernels cimport BAND, MisfitKernels
from dpp_ext.simd.vector cimport LANES, lane_sum, splat, vec
from dpp_ext.workspace cimport whole_lines


cdef extern from * nogil:
    """
    typedef float narrow __attribute__((vector_size(4 * LANES), aligned(4)));
    #define widened(x) __builtin_convertvector(*(const narrow*)(x), vec)
    """
    vec widened(const float* x)


cdef double triples(
    Py_ssize_t n, Py_ssize_t stride, const float* T, const double* R, double* G
) noexcept nogil:
    """Unless i > j > k, both T and the product are zero, so nothing needs a mask."""
    cdef Py_ssize_t i, j, k, m, first = 0
    cdef vec links[BAND]
    cdef vec in_links[BAND]
    cdef vec ik, jk, error, in_jk, squares, total = splat(0)
    while first < n:
        for j in range(1, first + BAND):
            for m in range(BAND):
                links[m], in_links[m] = splat(R[(first + m) * stride + j]), splat(0)
            for k in range((j + LANES - 1) // LANES):
                jk, in_jk, squares = (<const vec*> (R + j * stride))[k], splat(0), splat(0)
                for m in range(BAND):
                    i = first + m
                    ik = (<const vec*> (R + i * stride))[k]
                    error = widened(T + m * whole_lines(j) + k * LANES) - links[m] * (ik * jk)
                    squares += error * error
                    in_links[m] += error * (ik * jk)
                    in_jk += (error * links[m]) * ik
                    (<vec*> (G + i * stride))[k] += (error * links[m]) * jk
                (<vec*> (G + j * stride))[k] += in_jk
                total += squares
            # Set aside, since a scalar store into row i would stall the next load from it.
            for m in range(BAND):
                G[(stride + m) * stride + j] = lane_sum(in_links[m])
            T += BAND * whole_lines(j)
        for m in range(BAND):
            for j in range(1, first + m):
                G[(first + m) * stride + j] += G[(stride + m) * stride + j]
        first += BAND
    return lane_sum(total)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<MisfitKernels*> kernels).triples = triples
