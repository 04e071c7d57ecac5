from libc.math cimport sqrt
from libc.stdint cimport uint64_t

from dpp_ext.likelihood.observations cimport Observations

cdef struct Moments:
    const Observations* data
    # P(i and j in Y), N by N, so the diagonal is each item's frequency.
    double* pairs
    # The number of samples, as far as the weights tell; they need not be counts.
    double n_samples
    # The share of empty sets supposed to be missing from the data.
    double empty_share
    # Third central moments over their variances: N by N by N, or for large N one N by N slice.
    double* triples
    bint has_all_triples
    int* members

cdef void carve_moments(Moments* moments, const Observations* data, double** cursor) noexcept nogil
cdef void measure_moments(Moments* moments) noexcept nogil
cdef void suppose_empty_share(Moments* moments, double share) noexcept nogil

# A symmetric matrix, often not a valid kernel, that matches the moments. Its signs come from the
# triangles through `anchor`. With `random`, the moments are first moved by their standard errors.
cdef void moment_start(Moments* moments, int anchor, uint64_t* random, double* K) noexcept nogil


cdef inline double variance(const Moments* moments, int i) noexcept nogil:
    cdef double frequency = moments.pairs[i * (moments.data.n_items + 1)]
    return max(frequency * (1 - frequency), 0.0)


cdef inline double square_error(const Moments* moments, int i, int j) noexcept nogil:
    """The standard error of K_ij^2."""
    return sqrt(variance(moments, i) * variance(moments, j) / moments.n_samples)


cdef inline double link_support(
    const Moments* moments, const double* K, int i, int j
) noexcept nogil:
    """The total log-likelihood that flipping K_ij would lose, as the third moments tell it.

    Needs `has_all_triples`.
    """
    cdef int k, n = moments.data.n_items
    cdef const double* triples = moments.triples + (i * n + j) * n
    cdef double total = 0
    for k in range(n):
        total += triples[k] * K[i * n + k] * K[j * n + k]
    return 4 * moments.n_samples * K[i * n + j] * total


cdef inline void flip(int n, double* K, int i, int j) noexcept nogil:
    K[i * n + j] = K[j * n + i] = -K[i * n + j]
