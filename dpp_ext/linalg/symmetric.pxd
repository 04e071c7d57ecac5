# The rule for a valid kernel, for the models, the likelihood and embedders alike. It allows for
# entries that were printed to six digits or six decimals, or that came in a narrower `precision`
# than a double's. In each function, work holds n^2.

# Finite, and symmetric but for such rounding.
cdef bint is_symmetric(Py_ssize_t n, const double* A, double precision, double* work) noexcept nogil

# For a symmetric A: no eigenvalue is below 0, and none is above 1, but for such rounding.
cdef bint is_semidefinite(
    Py_ssize_t n, const double* A, double precision, double* work
) noexcept nogil
cdef bint is_at_most_one(
    Py_ssize_t n, const double* A, double precision, double* work
) noexcept nogil
