"""The sequential sampler of Poulson (2019): a factorisation of K that draws at each pivot.

Item j is taken with chance K_jj; otherwise 1 is subtracted from K_jj. Either way the Schur
complement is the marginal kernel of the remaining items, given that outcome.
"""

from libc.string cimport memcpy

from dpp_ext.linalg.lapack cimport gemm
from dpp_ext.sampling.common cimport INTERRUPTED
from dpp_ext.sampling.sequential_kernels cimport PANEL, SequentialKernels
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.watch cimport should_stop
from dpp_ext.workspace cimport LINE, aligned, row_stride, whole_lines

cdef SequentialKernels kernels
load_kernels(&kernels)


cdef inline Py_ssize_t panel_height(Py_ssize_t n) noexcept nogil:
    """A matrix that stays in the cache is one panel, and needs no BLAS."""
    return n if n <= 8 * PANEL else PANEL


cdef Py_ssize_t sequential_workspace(Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t multipliers = 4 if panel_height(n) == n else PANEL
    return LINE + n * (row_stride(n) + 1 + multipliers)


cdef Py_ssize_t sample_sequential(
    const double* K, Py_ssize_t n, Py_ssize_t parts, bitgen_t* rng, double* work, int* out,
    Watch* watch,
) noexcept nogil:
    cdef Py_ssize_t stride = row_stride(n), first = 0, size = 0, height, start, i, j
    cdef double* rows = aligned(work)
    cdef double* inverse_pivots = rows + n * stride
    cdef double* multipliers = inverse_pivots + n
    cdef double* panel
    while first < n:
        height = min(panel_height(n), n - first)
        panel = rows + first * stride + first
        for i in range(first, first + height):
            start = first if first else i // LINE * LINE
            for j in range(LINE):
                rows[i * stride + whole_lines(n) - LINE + j] = 0
            memcpy(rows + i * stride + start, K + i * n + start, (n - start) * sizeof(double))
        if first:
            if should_stop(watch):
                return INTERRUPTED
            for i in range(first):
                for j in range(height):
                    multipliers[i * height + j] = rows[i * stride + first + j] * inverse_pivots[i]
            gemm(True, False, height, n - first, first, -1, multipliers, height, rows + first,
                 stride, 1, panel, stride)
        kernels.decide_panel(panel, stride, height, n - first, parts, rng,
                             inverse_pivots + first, multipliers)
        first += height
    for i in range(n // parts):
        out[size] = i
        size += inverse_pivots[parts * i] > 0
    return size
