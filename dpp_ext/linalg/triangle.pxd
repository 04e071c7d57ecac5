# Symmetric matrices stored as the rows of their lower triangle, one after another. The leading
# block of such a matrix is a prefix of it.

cdef extern from *:
    """
    #define DPP_PIVOT_FLOOR 8.9e-16
    """
    # A pivot this small, relative to its diagonal entry, is what rounding leaves of zero.
    const double PIVOT_FLOOR "DPP_PIVOT_FLOOR"


cdef inline Py_ssize_t triangle(Py_ssize_t n) noexcept nogil:
    """The entries in n rows, and so the place where row n starts."""
    return (n * (n + 1)) >> 1


cdef inline Py_ssize_t place(Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return triangle(i) + j if i >= j else triangle(j) + i


cdef inline double border_growth(Py_ssize_t n) noexcept nogil:
    """A border's pivot is a sum over all n rows, so its rounding is this many times the usual."""
    return max(1.0, n / 8.0)
