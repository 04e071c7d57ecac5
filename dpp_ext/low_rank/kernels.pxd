# What the `*_simd.pyx` files of this package compute.

from dpp_ext.workspace cimport whole_lines

cdef enum:
    # Items are taken this many at a time, so that their features stay in the cache.
    STRIP = 192
    # The triples of this many items are taken together, to fetch the other rows less often.
    BAND = 4

# Up to STRIP items. Each array is padded with zeros to `width`, a whole number of cache lines.
cdef struct Strip:
    Py_ssize_t rank
    Py_ssize_t width
    # `rank` rows: the transpose of B.
    const double* B
    const double* d
    const double* odds

# One determinant det(I + zL). A complex array is its real part followed by its imaginary part.
cdef struct Node:
    bint is_complex
    double z[2]
    # The log of the determinant so far.
    double log_det[2]
    # The core, of `core_size` doubles for each part: I + B^T diag(w) B, and then its inverse.
    double* core


cdef inline Py_ssize_t core_size(Py_ssize_t rank) noexcept nogil:
    return rank * whole_lines(rank)


cdef inline Py_ssize_t strip_workspace(Py_ssize_t rank) noexcept nogil:
    return (2 * rank + 4) * STRIP + 2 * whole_lines(rank)

cdef struct EnsembleKernels:
    # Adds the strip to the core's lower triangle, and its diagonal to the log.
    void (*add_strip)(const Strip* strip, Node* node, double* work) noexcept nogil
    void (*invert_core)(Py_ssize_t rank, Node* node, double* work) noexcept nogil
    # Adds the real part of `weight` times the derivatives to `rank + 2` rows of `out`: in the
    # columns of B, in d, and in the log of the odds.
    void (*add_gradient)(
        const Strip* strip, const Node* node, const double* weight, double* out, double* work
    ) noexcept nogil

cdef struct MisfitKernels:
    # The sum of e^2 over i > j > k, where e = T_ijk - R_ij R_jk R_ki; adds that of e times the
    # product's derivative to G. R and G are strictly lower triangles padded to `stride` rows and
    # columns, and G has BAND spare rows. For each band of items i, and each j up to its end, T has
    # a row of `whole_lines(j)` entries for each i.
    double (*triples)(
        Py_ssize_t n, Py_ssize_t stride, const float* T, const double* R, double* G
    ) noexcept nogil
