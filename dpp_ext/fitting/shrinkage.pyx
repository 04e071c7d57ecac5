"""The penalty that pulls a fit towards independent items.

The likelihood is quartic in a weak link, so a quadratic penalty would only switch links off. This
one is quartic too.
"""


cdef double shrinkage_term(void* context, int n, const double* K, double* gradient) noexcept nogil:
    cdef double weight = (<double*> context)[0]
    cdef double scale, overlap, row_total, total = 0
    cdef Py_ssize_t i, j
    for i in range(n):
        row_total = 0
        for j in range(n):
            if j != i:
                scale = 1 / (K[i * n + i] * K[j * n + j] + 1e-300)
                overlap = K[i * n + j] * K[i * n + j] * scale
                row_total += overlap * overlap
                gradient[i * n + j] -= 2 * weight * overlap * K[i * n + j] * scale
        gradient[i * n + i] += 2 * weight * row_total / (K[i * n + i] + 1e-300)
        total += row_total / 2
    return -weight * total
