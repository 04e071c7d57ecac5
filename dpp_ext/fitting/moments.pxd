from libc.stdint cimport uint64_t

from dpp_ext.likelihood.observations cimport Observations

cdef struct Moments:
    const Observations* data
    # P(i and j in Y), N by N, so the diagonal is each item's frequency.
    double* pairs
    # The number of samples, as far as the weights tell; they need not be counts.
    double n_samples
    # Third central moments over their variances: N by N by N, or for large N one N by N slice.
    double* triples
    bint has_all_triples
    int* members

cdef void carve_moments(Moments* moments, const Observations* data, double** cursor) noexcept nogil
cdef void measure_moments(Moments* moments) noexcept nogil

# A symmetric matrix, often not a valid kernel, that matches the moments. Its signs come from the
# triangles through `anchor`. With `random`, the moments are first moved by their standard errors.
cdef void moment_start(Moments* moments, int anchor, uint64_t* random, double* K) noexcept nogil
