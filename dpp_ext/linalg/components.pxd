# The blocks of a symmetric matrix.


cdef inline void label_components(
    Py_ssize_t n, const double* a, const double* scales, double tolerance, int* labels
) noexcept nogil:
    """Each row gets the number of the first in its block. An entry joins two rows if it is
    above `tolerance` times both their scales, and those are positive."""
    cdef Py_ssize_t i, j, k
    cdef int kept, dropped
    for i in range(n):
        labels[i] = i
        for j in range(i if scales[i] > 0 else 0):
            if labels[j] == labels[i] or not scales[j] > 0:
                continue
            if abs(a[i * n + j]) > tolerance * scales[i] * scales[j]:
                kept, dropped = min(labels[i], labels[j]), max(labels[i], labels[j])
                for k in range(dropped, i + 1):
                    labels[k] = kept if labels[k] == dropped else labels[k]
