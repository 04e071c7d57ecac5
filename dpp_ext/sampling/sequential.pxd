from dpp_ext.sampling.common cimport bitgen_t
from dpp_ext.watch cimport Watch

# Doubles of workspace for `sample_sequential`.
cdef Py_ssize_t sequential_workspace(Py_ssize_t n_items) noexcept nogil

# One draw from a marginal kernel, in n^3 / 3 operations and with no set-up. K is n by n and is
# not changed; it must satisfy 0 <= K <= I. `out` has room for n items. `watch` may be NULL.
cdef Py_ssize_t sample_sequential(
    const double* K, Py_ssize_t n, bitgen_t* rng, double* work, int* out, Watch* watch
) noexcept nogil
