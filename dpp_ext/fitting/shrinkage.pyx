"""The penalty that pulls a fit towards independent items.

The likelihood is quartic in a weak link, so a quadratic penalty would only switch links off. This
one is quartic too. A beta prior on each marginal keeps it off 0 and 1.
"""

from libc.math cimport INFINITY, log, log1p


cdef double shrinkage_term(void* context, int n, const double* K, double* gradient) noexcept nogil:
    cdef const Shrinkage* shrinkage = <Shrinkage*> context
    cdef double chance, prior = 0, weight = shrinkage.links
    cdef double scale, overlap, row_total, total = 0
    cdef Py_ssize_t i, j
    for i in range(n):
        chance, row_total = K[i * n + i], 0
        if not 0 < chance < 1:
            return -INFINITY
        prior += shrinkage.present * log(chance) + shrinkage.absent * log1p(-chance)
        gradient[i * n + i] += shrinkage.present / chance - shrinkage.absent / (1 - chance)
        for j in range(n):
            if j != i:
                scale = 1 / (K[i * n + i] * K[j * n + j] + 1e-300)
                overlap = K[i * n + j] * K[i * n + j] * scale
                row_total += overlap * overlap
                gradient[i * n + j] -= 2 * weight * overlap * K[i * n + j] * scale
        gradient[i * n + i] += 2 * weight * row_total / chance
        total += row_total / 2
    return prior - weight * total
