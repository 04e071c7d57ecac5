# The term of conditions.pyx that takes each set's size as given, for a spectrum in each lane.

from dpp_ext.fitting.conditions cimport SizeTerm
from dpp_ext.simd.logarithm cimport Product, log_product, start_product
from dpp_ext.simd.vector cimport larger, splat, vec


cdef inline vec size_term(const SizeTerm* term, int n, vec* odds, vec* work) noexcept nogil:
    """Overwrites L's eigenvalues with the derivatives in them; work holds (n + 2) (n + 1)."""
    cdef Py_ssize_t a, j, top = term.top
    cdef vec* weights = work + (n + 1) * top
    cdef vec* row = work
    cdef vec tails, heads, chance, slope, value = splat(0), excess = splat(-term.mean)
    cdef Product product
    for j in range(top):
        row[j] = splat(j == 0)
    for a in range(n):
        tails = splat(1) / (splat(1) + odds[a])
        heads = odds[a] * tails
        excess += heads
        row[top] = tails * row[0]
        for j in range(1, top):
            row[top + j] = tails * row[j] + heads * row[j - 1]
        row += top
    for j in range(top):
        chance = larger(row[j], splat(1e-30))
        start_product(&product, chance)
        value -= splat(term.shares[j]) * log_product(&product)
        weights[j] = splat(-term.shares[j]) / chance
    for a in range(n - 1, -1, -1):
        row -= top
        tails = splat(1) / (splat(1) + odds[a])
        heads, slope = odds[a] * tails, splat(-term.stiffness) * excess
        for j in range(top):
            chance = weights[j + 1] if j + 1 < top else splat(0)
            slope += row[j] * (chance - weights[j])
            weights[j] = tails * weights[j] + heads * chance
        odds[a] = slope * tails * tails
    return value - splat(term.stiffness / 2) * excess * excess
