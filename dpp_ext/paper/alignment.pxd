cdef inline Py_ssize_t signs_workspace(Py_ssize_t n) noexcept nogil:
    return 3 * n * n + 2 * n + 1


# The signs d that bring D L D nearest to R, for up to 24 items; ones if an entry is not finite.
cdef void nearest_signs(
    int n, const double* L, const double* R, double* signs, double* work
) noexcept nogil
