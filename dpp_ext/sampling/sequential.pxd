from dpp_ext.sampling.common cimport bitgen_t
from dpp_ext.watch cimport Watch

# Doubles of workspace for `sample_sequential`.
cdef Py_ssize_t sequential_workspace(Py_ssize_t n) noexcept nogil

# One draw from a marginal kernel, in n^3 / 3 operations and with no set-up. K is n by n and is
# not changed; it must satisfy 0 <= K <= I. `out` has room for n items. `watch` may be NULL.
# With 2 `parts`, K is the real form of a Hermitian kernel on n / 2 items, in which each entry
# a + bi is the block [[a, -b], [b, a]].
cdef Py_ssize_t sample_sequential(
    const double* K, Py_ssize_t n, Py_ssize_t parts, bitgen_t* rng, double* work, int* out,
    Watch* watch,
) noexcept nogil
