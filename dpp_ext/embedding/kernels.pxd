# The public kernels; `cimport dpp_ext` gives them all. docs/embedding.md has the details.
#
# Matrices are row-major, n by n and symmetric: K is a marginal kernel and L an ensemble kernel.
# `work` is scratch space of `n_work` doubles, at least what the `*_workspace` function above each
# group returns; those return -1 for a bad size. No output may overlap another argument.

from dpp_ext.embedding.types cimport Data, FitOptions, FitResult, Generator, Status

# Cython looks this name up when a module that cimports us is imported, and so checks the version.
cdef int interface_version_1

cdef const char* status_message(Status status) noexcept nogil


cdef ptrdiff_t convert_workspace(ptrdiff_t n) noexcept nogil
cdef Status marginal_kernel(
    ptrdiff_t n, const double* L, double* K, double* work, ptrdiff_t n_work
) noexcept nogil
# SINGULAR if K has an eigenvalue 1, for then there is no L.
cdef Status ensemble_kernel(
    ptrdiff_t n, const double* K, double* L, double* work, ptrdiff_t n_work
) noexcept nogil


# One draw with no set-up: `size` items in increasing order. `items` has room for n.
cdef ptrdiff_t sample_workspace(ptrdiff_t n) noexcept nogil
cdef Status sample(
    ptrdiff_t n, const double* K, Generator* rng, int* items, ptrdiff_t* size, double* work,
    ptrdiff_t n_work,
) noexcept nogil
# For a K known to be valid. Any other gives a set with no meaning.
cdef Status sample_unchecked(
    ptrdiff_t n, const double* K, Generator* rng, int* items, ptrdiff_t* size, double* work,
    ptrdiff_t n_work,
) noexcept nogil


# Many draws from one K. A sampler is `sampler_size` doubles, which may be copied and shared.
cdef ptrdiff_t sampler_size(ptrdiff_t n) noexcept nogil
cdef ptrdiff_t sampler_workspace(ptrdiff_t n) noexcept nogil
cdef Status prepare_sampler(
    ptrdiff_t n, const double* K, double* sampler, ptrdiff_t n_sampler, double* work,
    ptrdiff_t n_work,
) noexcept nogil
cdef Status draw(
    const double* sampler, Generator* rng, int* items, ptrdiff_t* size, double* work,
    ptrdiff_t n_work,
) noexcept nogil


# Tables of 2^n entries; bit i of the index says whether item i is in the subset.
cdef ptrdiff_t table_workspace(ptrdiff_t n) noexcept nogil
cdef Status principal_minors(
    ptrdiff_t n, const double* A, double* table, double* work, ptrdiff_t n_work
) noexcept nogil
cdef Status probabilities(
    ptrdiff_t n, const double* K, double* table, double* work, ptrdiff_t n_work
) noexcept nogil


# `n_sets` is 0 for a table. A workspace for a list of sets serves any shorter list too.
cdef ptrdiff_t likelihood_workspace(
    ptrdiff_t n, ptrdiff_t n_sets, bint with_hessian
) noexcept nogil
# One value for each of a list of sets; -inf for one that is impossible.
cdef Status log_prob(
    const Data* data, const double* L, double* out, double* work, ptrdiff_t n_work
) noexcept nogil
# The mean. `gradient` (n by n) and `hessian` (p by p, for p = n (n + 1) / 2) may each be NULL.
cdef Status log_likelihood(
    const Data* data, const double* L, double* value, double* gradient, double* hessian,
    double* work, ptrdiff_t n_work,
) noexcept nogil
# The derivative of the gradient along a symmetric V.
cdef Status hessian_vector(
    const Data* data, const double* L, const double* V, double* product, double* work,
    ptrdiff_t n_work,
) noexcept nogil


# Maximum likelihood. `options` and `result` may be NULL. K is also written on NOT_CONVERGED.
cdef ptrdiff_t fit_workspace(ptrdiff_t n, ptrdiff_t n_sets) noexcept nogil
cdef Status fit(
    const Data* data, const FitOptions* options, double* K, FitResult* result, double* work,
    ptrdiff_t n_work,
) noexcept nogil


# Draws from a Hermitian K, given as 2 n^2 doubles: each entry's real and then imaginary part.
cdef ptrdiff_t complex_sample_workspace(ptrdiff_t n) noexcept nogil
cdef Status complex_sample(
    ptrdiff_t n, const double* K, Generator* rng, int* items, ptrdiff_t* size, double* work,
    ptrdiff_t n_work,
) noexcept nogil
# `draw` takes this sampler too, with this workspace.
cdef ptrdiff_t complex_sampler_size(ptrdiff_t n) noexcept nogil
cdef ptrdiff_t complex_sampler_workspace(ptrdiff_t n) noexcept nogil
cdef Status prepare_complex_sampler(
    ptrdiff_t n, const double* K, double* sampler, ptrdiff_t n_sampler, double* work,
    ptrdiff_t n_work,
) noexcept nogil
