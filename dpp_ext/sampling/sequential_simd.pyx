"""The inner loops of the sequential sampler: a left-looking factorisation, four rows at a time."""

from dpp_ext.linalg.product cimport Factor, multiply_by_tiles
from dpp_ext.sampling.common cimport bitgen_t, uniform
from dpp_ext.sampling.sequential_kernels cimport SequentialKernels
from dpp_ext.simd.vector cimport LANES, splat, vec


cdef inline void decide_rows(
    Py_ssize_t count, double* rows, Py_ssize_t stride, Py_ssize_t first, Py_ssize_t width,
    Py_ssize_t parts, bitgen_t* rng, double* inverse_pivots,
) noexcept nogil:
    """Decide up to four items from `first` on, given all the items before them."""
    cdef double corner[4][4]
    cdef double ratios[4][4]
    cdef double uniforms[4]
    cdef vec column[4]
    cdef Py_ssize_t i, j, t
    cdef double inverse, left_out = 0
    rows += first * stride
    for i in range(count):
        uniforms[i] = 0 if i & (parts - 1) else uniform(rng)
    for i in range(count):
        for j in range(4):
            corner[i][j] = rows[i * stride + first + j] if i <= j < count else 0
    for i in range(count):
        if not i & (parts - 1):
            left_out = <double> (uniforms[i] >= corner[i][i])
        inverse = 1 / (corner[i][i] - left_out)
        inverse_pivots[first + i] = inverse
        for j in range(i + 1, count):
            ratios[i][j] = corner[i][j] * inverse
            for t in range(j, count):
                corner[j][t] -= ratios[i][j] * corner[i][t]
    for t in range((first + count) // LANES, (width + LANES - 1) // LANES):
        for j in range(count):
            column[j] = (<vec*> (rows + j * stride))[t]
            for i in range(j):
                column[j] -= splat(ratios[i][j]) * column[i]
            (<vec*> (rows + j * stride))[t] = column[j]


cdef void decide_panel(
    double* rows, Py_ssize_t stride, Py_ssize_t n_rows, Py_ssize_t width, Py_ssize_t parts,
    bitgen_t* rng, double* inverse_pivots, double* work,
) noexcept nogil:
    cdef Py_ssize_t first = 0, start, i, j
    while first < n_rows:
        for i in range(first):
            for j in range(4):
                work[4 * i + j] = rows[i * stride + first + j] * inverse_pivots[i]
        start = first // LANES * LANES
        if first:
            multiply_by_tiles(
                min(n_rows - first, 4), width - start, first, Factor(work, 1, 4),
                rows + start, stride, rows + first * stride + start, stride, True,
            )
        if n_rows - first >= 4:
            decide_rows(4, rows, stride, first, width, parts, rng, inverse_pivots)
        else:
            decide_rows((n_rows - first) & 3, rows, stride, first, width, parts, rng,
                        inverse_pivots)
        first += 4


cdef public void fill_kernels(void* out) noexcept nogil:
    (<SequentialKernels*> out).decide_panel = decide_panel
