from dpp_ext.sampling.common cimport bitgen_t

cdef enum:
    # Items decided between two BLAS updates.
    PANEL = 64


cdef struct SequentialKernels:
    # Decides the first n_rows items of a conditional kernel whose upper triangle is in `rows`,
    # `width` wide and padded with zeros to whole lines. Leaves U of U^T D^-1 U in `rows`, and D^-1,
    # which is positive for the items taken, in `inverse_pivots`. `work` holds 4 n_rows doubles.
    # With 2 `parts`, each item has two rows.
    void (*decide_panel)(
        double* rows, Py_ssize_t stride, Py_ssize_t n_rows, Py_ssize_t width, Py_ssize_t parts,
        bitgen_t* rng, double* inverse_pivots, double* work,
    ) noexcept nogil
