from dpp_ext.sampling.common cimport bitgen_t
from dpp_ext.sampling.projection_kernels cimport Basis
from dpp_ext.watch cimport Watch

# Writes `basis.cumulative` from its vectors.
cdef void fill_cumulative(const Basis* basis) noexcept nogil

# Doubles of workspace for `sample_projection`, whichever vectors are kept.
cdef Py_ssize_t projection_workspace(
    Py_ssize_t n_items, Py_ssize_t n_vectors, Py_ssize_t parts
) noexcept nogil

# One draw from the DPP that projects on k columns of the basis, listed in increasing order in
# `kept`. It has k items, and costs about 4 k^3 operations. `watch` may be NULL.
cdef Py_ssize_t sample_projection(
    const Basis* basis, const int* kept, Py_ssize_t k, bitgen_t* rng, double* work, int* out,
    Watch* watch,
) noexcept nogil
