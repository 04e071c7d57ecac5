"""Starting points from inclusion frequencies.

K_ii = P(i in Y) and K_ij^2 = -cov(i, j). The third central moment of i, j and k is
2 K_ij K_jk K_ki, which gives the signs.
"""

from libc.math cimport floor, sqrt
from libc.string cimport memset

from dpp_ext.fitting.noise cimport jitter
from dpp_ext.likelihood.walk cimport count_entries, holds, members_at, weight_at
from dpp_ext.linalg.dense cimport mirror
from dpp_ext.workspace cimport carve

cdef enum:
    LARGEST_WITH_ALL_TRIPLES = 32

# Weights that are not counts are taken as nearly exact probabilities.
cdef double SAMPLES_BEHIND_REAL_WEIGHTS = 1e7


cdef void carve_moments(Moments* moments, const Observations* data, double** cursor) noexcept nogil:
    cdef Py_ssize_t n = data.n_items
    moments.data = data
    moments.pairs = carve(cursor, n * n)
    moments.triples = carve(cursor, n * n * (n if n <= LARGEST_WITH_ALL_TRIPLES else 1))
    moments.members = <int*> carve(cursor, n)


cdef bint count_pairs(const Moments* moments, int anchor, double* pairs) noexcept nogil:
    """P(i, j and the anchor in Y), or without one if it is -1. True if the weights are whole."""
    cdef const Observations* data = moments.data
    cdef Py_ssize_t s, i, j, n = data.n_items
    cdef const int* members
    cdef double weight, total = 0
    cdef int size
    cdef bint whole = True
    memset(pairs, 0, n * n * sizeof(double))
    for s in range(count_entries(data)):
        weight = weight_at(data, s)
        total += weight
        if weight > 0 and (anchor < 0 or holds(data, s, anchor)):
            whole &= anchor >= 0 or weight == floor(weight)
            members = members_at(data, s, &size, moments.members)
            for i in range(size):
                for j in range(i + 1):
                    pairs[members[i] * n + members[j]] += weight
    total /= 1 - moments.empty_share
    # Dividing by the sum taken in the same order gives exactly 1 for an item always seen.
    for i in range(n):
        for j in range(i + 1):
            pairs[i * n + j] /= total
    mirror(n, pairs)
    return whole


cdef void measure_moments(Moments* moments) noexcept nogil:
    moments.empty_share = 0
    cdef bint whole = count_pairs(moments, -1, moments.pairs)
    moments.n_samples = moments.data.total if whole else SAMPLES_BEHIND_REAL_WEIGHTS
    moments.has_all_triples = False


cdef void suppose_empty_share(Moments* moments, double share) noexcept nogil:
    moments.empty_share = share
    moments.has_all_triples = False
    count_pairs(moments, -1, moments.pairs)
    measure_all_triples(moments)


cdef void measure_all_triples(Moments* moments) noexcept nogil:
    cdef int k, n = moments.data.n_items
    if n <= LARGEST_WITH_ALL_TRIPLES and not moments.has_all_triples:
        for k in range(n):
            measure_triples(moments, k, moments.triples + k * n * n)
        moments.has_all_triples = True


cdef void measure_triples(const Moments* moments, int k, double* triples) noexcept nogil:
    cdef int i, j, n = moments.data.n_items
    cdef const double* P = moments.pairs
    cdef double p_i, p_j, p_k = P[k * n + k]
    count_pairs(moments, k, triples)
    for i in range(n):
        for j in range(n):
            p_i, p_j = P[i * n + i], P[j * n + j]
            triples[i * n + j] = (i != j and j != k and k != i) * (
                triples[i * n + j] + 2 * p_i * p_j * p_k
                - P[i * n + j] * p_k - P[i * n + k] * p_j - P[j * n + k] * p_i
            ) / (variance(moments, i) * variance(moments, j) * variance(moments, k) + 1e-100)


cdef void moment_start(Moments* moments, int anchor, uint64_t* random, double* K) noexcept nogil:
    cdef int i, j, n = moments.data.n_items
    cdef const double* P = moments.pairs
    cdef const double* triples = moments.triples
    cdef double error, square, evidence
    measure_all_triples(moments)
    if moments.has_all_triples:
        triples += anchor * n * n
    else:
        measure_triples(moments, anchor, moments.triples)

    for i in range(n):
        K[i * n + i] = P[i * n + i]
        for j in range(i):
            error = square_error(moments, i, j)
            square = P[i * n + i] * P[j * n + j] - P[i * n + j]
            evidence = triples[i * n + j]
            if random != NULL:
                square += error * jitter(random)
                if i != anchor and j != anchor:
                    evidence += jitter(random) / (
                        moments.n_samples * error * sqrt(variance(moments, anchor)) + 1e-100
                    )
            # An entry of exactly zero would hide its sign.
            K[i * n + j] = sqrt(max(square, 0.1 * error)) * (-1 if evidence < 0 else 1)
    mirror(n, K)
    if moments.has_all_triples:
        flip_greedily(moments, K)


cdef void flip_greedily(const Moments* moments, double* K) noexcept nogil:
    """Flip single signs while that brings the triangles nearer the third moments."""
    cdef int i, j, _, n = moments.data.n_items
    cdef bint flipped
    for _ in range(10):
        flipped = False
        for i in range(n):
            for j in range(i):
                if link_support(moments, K, i, j) < 0:
                    flip(n, K, i, j)
                    flipped = True
        if not flipped:
            return
