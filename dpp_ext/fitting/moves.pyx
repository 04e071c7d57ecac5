"""The moves that lead from one local maximum to another.

Rival maxima mostly differ in the signs of a few weak links, which turn over together. To first
order the signs matter only through the third moments, so those say cheaply which links are loose
and which follow one another. A few blind moves cover what that picture misses.
"""

from libc.math cimport copysign, exp, fabs, sqrt

from dpp_ext.fitting.noise cimport below, jitter, uniform
from dpp_ext.fitting.starts cimport flip, has_all_triples, link_support, square_error
from dpp_ext.linalg.dense cimport dot

cdef enum:
    # With more items the third moments guide only half the moves, and none if pairs attract.
    LARGEST_ALL_GUIDED = 24

# In nats of total log-likelihood: links that cost less than this to flip are all equally loose.
cdef double LOOSE = 3
cdef double SHAKE_FOR_SIGNS = 0.02
cdef double SHAKE_FOR_ROWS = 0.1
cdef double SHAKE_ALONE = 0.7
# A draw picks the move. Those below these change no single sign, and use no third moments.
cdef double LAST_WITHOUT_SIGNS = 0.12
cdef double LAST_UNGUIDED = 0.3


cdef double random_move(
    Moments* moments, double* K, uint64_t* random, bint* tries_signs, double* work
) noexcept nogil:
    cdef int n = moments.n
    cdef bint is_large = n > LARGEST_ALL_GUIDED, skips_signs = is_large and moments.pairs_attract
    cdef bint is_guided = (
        not skips_signs and has_all_triples(moments) and (not is_large or below(random, 2))
    )
    # The shares follow each move's gains per step on random kernels.
    cdef double last = 1 if is_guided else LAST_WITHOUT_SIGNS if skips_signs else LAST_UNGUIDED
    cdef double draw = last * uniform(random)
    tries_signs[0] = draw >= LAST_WITHOUT_SIGNS
    if draw < 0.08:
        return SHAKE_ALONE * (1 if is_guided else 1 + 3 * uniform(random))
    if draw < LAST_WITHOUT_SIGNS:
        redraw_rows(n, K, random)
    elif draw < 0.2:
        flip_half_a_row(n, K, random)
    elif draw < 0.42:
        flip_loose_links(moments, K, random, work)
    elif draw < 0.85:
        flip_and_follow(moments, K, random, work)
    else:
        anneal_signs(moments, K, random)
    return SHAKE_FOR_ROWS if draw < 0.2 else SHAKE_FOR_SIGNS


cdef void redraw_rows(int n, double* K, uint64_t* random) noexcept nogil:
    cdef int i, j, _
    for _ in range(1 + below(random, max(3, n // 5))):
        i = below(random, n)
        for j in range(n):
            if j != i:
                K[i * n + j] = K[j * n + i] = (
                    0.2 * jitter(random) * sqrt(fabs(K[i * n + i] * K[j * n + j]) / n)
                )


cdef void flip_half_a_row(int n, double* K, uint64_t* random) noexcept nogil:
    cdef int j, i = below(random, n)
    for j in range(n):
        if j != i and uniform(random) < 0.5:
            flip(n, K, i, j)


cdef void reverse(const Moments* moments, double* K, int i, int j) noexcept nogil:
    """Flip a link, and make it large enough not to slide straight back through zero."""
    cdef int n = moments.n
    cdef double size = max(fabs(K[i * n + j]), sqrt(square_error(moments, i, j)))
    K[i * n + j] = K[j * n + i] = -copysign(size, K[i * n + j])


cdef int pick_loose_link(
    const Moments* moments, const double* K, uint64_t* random, double* firmness
) noexcept nogil:
    """Fill in the total log-likelihood that flipping each link alone would lose, roughly.

    Returns i * n + j for a link drawn in inverse proportion to that.
    """
    cdef int i, j, chosen = 0, n = moments.n
    cdef double* repulsion = firmness + n * n
    cdef double total, chances = 0
    for i in range(n):
        repulsion[i * n + i] = 0
        for j in range(i):
            repulsion[i * n + j] = repulsion[j * n + i] = K[i * n + j] ** 2 / (
                moments.deviations[i] * moments.deviations[j] + 1e-50
            )
    for i in range(n):
        for j in range(i):
            total = dot(n, repulsion + i * n, repulsion + j * n)
            total *= 8 * moments.n_samples * repulsion[i * n + j]
            firmness[i * n + j] = firmness[j * n + i] = total
            chances += 1 / (total + LOOSE)
            if uniform(random) * chances * (total + LOOSE) < 1 or chosen == 0:
                chosen = i * n + j
    return chosen


cdef void flip_loose_links(
    const Moments* moments, double* K, uint64_t* random, double* firmness
) noexcept nogil:
    """Flip one loose link, and some of the loose links at one of its ends."""
    cdef int k, n = moments.n, link = pick_loose_link(moments, K, random, firmness)
    cdef int i = link // n, j = link % n
    if uniform(random) < 0.5:
        i, j = j, i
    reverse(moments, K, i, j)
    for k in range(n):
        if k != i and k != j and uniform(random) * (2 + firmness[i * n + k] / 4) < 1:
            reverse(moments, K, i, k)


cdef void sweep_signs(
    const Moments* moments, double* K, double temperature, int held, uint64_t* random
) noexcept nogil:
    """Redraw each sign but the `held` one, given the rest and the third moments.

    The noise has the spread of the logistic that a heat bath would use.
    """
    cdef int i, j, n = moments.n
    cdef double support
    for i in range(n):
        for j in range(i):
            support = link_support(moments, K, i, j) / temperature
            if i * n + j != held and support < 4.5 and support < 1.8 * jitter(random):
                flip(n, K, i, j)


cdef void flip_and_follow(
    const Moments* moments, double* K, uint64_t* random, double* work
) noexcept nogil:
    cdef int _, n = moments.n, link = pick_loose_link(moments, K, random, work)
    reverse(moments, K, link // n, link % n)
    for _ in range(2):
        sweep_signs(moments, K, 0.4, link, random)


cdef void anneal_signs(const Moments* moments, double* K, uint64_t* random) noexcept nogil:
    cdef int i, j, n = moments.n
    cdef double temperature = 30 * exp(0.5 * jitter(random))
    for i in range(n):
        for j in range(i):
            K[i * n + j] = K[j * n + i] = copysign(
                max(fabs(K[i * n + j]), sqrt(0.3 * square_error(moments, i, j))), K[i * n + j]
            )
    while temperature > 0.5:
        sweep_signs(moments, K, temperature, -1, random)
        temperature *= 0.7


cdef uint64_t sign_pattern(int n, const double* K) noexcept nogil:
    cdef uint64_t pattern = 1
    cdef int i, j
    for i in range(2, n):
        for j in range(1, i):
            pattern = (pattern + ((K[i] < 0) ^ (K[j] < 0) ^ (K[i * n + j] < 0))) * (
                0x9E3779B97F4A7C15ULL
            )
            pattern ^= pattern >> 29
    return pattern
