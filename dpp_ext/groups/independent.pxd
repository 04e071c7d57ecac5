# Normalisers where S is the identity, with first and second derivatives in the log odds.

from dpp_ext.groups.block cimport ABSENT, Block, equal, hold, largest, logarithm
from dpp_ext.groups.job cimport IndependentRoom
from dpp_ext.simd.exponential cimport exponential
from dpp_ext.simd.vector cimport (
    bits,
    choose,
    greater,
    keep,
    lane_sum,
    larger,
    magnitude,
    splat,
    vec,
)

cdef struct Logistic:
    # log(1 + odds)
    vec log
    vec chance, variance


cdef inline void logistic(vec log_odds, Logistic* out) noexcept nogil:
    cdef vec lesser = exponential(-magnitude(log_odds))
    cdef vec likelier = splat(1) / (splat(1) + lesser)
    cdef bits is_likely = greater(log_odds, splat(0))
    out.log = keep(is_likely, log_odds) + logarithm(splat(1) + lesser)
    out.chance = choose(is_likely, likelier, lesser * likelier)
    out.variance = lesser * likelier * likelier


cdef inline vec lift(Py_ssize_t n, double least, vec* log_odds) noexcept nogil:
    """Raise the log odds together until the greatest is `least` or more; returns by how much.

    A nonempty set from such unlikely items has one of them, whatever their common scale.
    """
    cdef vec rise = larger(splat(least) - largest(n, log_odds), splat(0))
    cdef Py_ssize_t i
    for i in range(n):
        log_odds[i] += rise
    return rise


cdef inline vec nonempty(const Block* block, const IndependentRoom* room, vec* work) noexcept nogil:
    """Leaves the marginals in `out` and `chances`, and what `nonempty_product` needs."""
    cdef vec total = -lift(block.n, -40, work), chance = splat(0), empty = splat(1)
    cdef Logistic item
    cdef Py_ssize_t i
    for i in range(block.n):
        logistic(work[i], &item)
        total += item.log
        chance += empty * item.chance
        empty *= splat(1) - item.chance
        work[room.chances + i], work[room.means + i] = item.chance, item.variance
    cdef vec inverse = splat(1) / chance
    for i in range(block.n):
        work[room.chances + i] *= inverse
        work[room.means + i] *= inverse
        work[room.out + i] = work[room.chances + i] * block.weights
    work[room.reach] = empty
    return total + logarithm(chance)


cdef inline void nonempty_product(
    const Block* block, const IndependentRoom* room, vec* work
) noexcept nogil:
    cdef const vec* v = work + room.direction
    cdef vec mean = splat(0)
    cdef Py_ssize_t i
    for i in range(block.n):
        mean += work[room.chances + i] * v[i]
    mean *= work[room.reach]
    for i in range(block.n):
        work[room.out + i] = block.weights * (
            work[room.means + i] * v[i] - work[room.chances + i] * mean
        )


cdef inline bint would_underflow(Py_ssize_t n, vec top, const vec* log_odds) noexcept nogil:
    cdef bits found = greater(top, top)
    cdef Py_ssize_t i
    for i in range(n):
        found |= greater(top - splat(600), log_odds[i]) & greater(log_odds[i], splat(ABSENT))
    return lane_sum(keep(found, splat(1))) > 0


cdef inline vec given_size(
    const Block* block, const IndependentRoom* room, vec* work
) noexcept nogil:
    """Leaves the marginals in `out`, and in row i of `chances` that of item i when j are to be
    chosen from the first i + 1.

    It carries the ratios e_j / e_(j-1) of the elementary symmetric polynomials of the odds so far,
    which cannot overflow.
    """
    cdef Py_ssize_t i, j, k = block.k
    cdef vec top = largest(block.n, work), odds, inverse, passed, total = splat(0)
    cdef vec* ratios = work + room.later
    cdef vec* reach = work + room.reach
    cdef vec* chances
    if would_underflow(block.n, top, work):
        total = hold(block, 40, work, work + room.out)
        top = largest(block.n, work)
    for j in range(k + 1):
        ratios[j] = splat(0)
    for i in range(block.n):
        odds = exponential(larger(work[i] - top, splat(-690)))
        chances, passed = work + room.chances + i * (k + 2), splat(1)
        chances[0] = chances[k + 1] = splat(0)
        for j in range(1, k + 1):
            inverse = splat(1) / (odds + ratios[j])
            chances[j] = odds * inverse
            ratios[j], passed = (odds + ratios[j]) * passed, ratios[j] * inverse
    total += block.sizes * top
    for j in range(1, k + 1):
        total += keep(greater(block.sizes, splat(j - 0.5)), logarithm(ratios[j]))

    # The chance that j are still to be chosen on reaching an item, from the last to the first.
    for j in range(k + 2):
        reach[j] = keep(equal(block.sizes, j), block.weights)
    for i in range(block.n - 1, -1, -1):
        work[room.out + i] = step_back(k, work + room.chances + i * (k + 2), reach)
    return total


cdef inline vec step_back(Py_ssize_t k, const vec* chances, vec* mass) noexcept nogil:
    """Move down by one the share of `mass` that takes this item, and return its sum."""
    cdef vec taken, total = splat(0)
    cdef Py_ssize_t j
    for j in range(1, k + 1):
        taken = mass[j] * chances[j]
        mass[j - 1] += taken
        mass[j] -= taken
        total += taken
    return total


cdef inline void given_size_product(
    const Block* block, const IndependentRoom* room, vec* work
) noexcept nogil:
    """The covariance of each item's presence with the sum of the direction over the set.

    `means` has the mean of that sum over the earlier items, and `later` carries the rest of it.
    """
    cdef Py_ssize_t i, j, k = block.k
    cdef const vec* v = work + room.direction
    cdef const vec* chances
    cdef vec* means = work + room.means
    cdef vec* reach = work + room.reach
    cdef vec* later = work + room.later
    cdef vec total, taken
    for j in range(k + 2):
        means[j] = splat(0)
    for i in range(block.n):
        chances = work + room.chances + i * (k + 2)
        means[k + 2] = means[2 * k + 3] = splat(0)
        for j in range(1, k + 1):
            means[k + 2 + j] = means[j] + chances[j] * (v[i] + means[j - 1] - means[j])
        means += k + 2
    for j in range(k + 2):
        reach[j] = keep(equal(block.sizes, j), block.weights)
        later[j] = -reach[j] * means[j]
    for i in range(block.n - 1, -1, -1):
        chances, means = work + room.chances + i * (k + 2), means - (k + 2)
        total = step_back(k, chances, later)
        for j in range(1, k + 1):
            taken = reach[j] * chances[j]
            total += taken * (v[i] + means[j - 1])
            later[j - 1] += taken * v[i]
        step_back(k, chances, reach)
        work[room.out + i] = total
