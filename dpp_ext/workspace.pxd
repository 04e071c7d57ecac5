# How a kernel lays out the doubles that its caller gives it.

cdef enum:
    # Doubles in a cache line, which is also the widest vector.
    LINE = 8


cdef inline double* carve(double** cursor, Py_ssize_t count) noexcept nogil:
    """Take `count` doubles from a workspace. Carving from NULL measures what is needed."""
    cdef double* start = cursor[0]
    cursor[0] = <double*> (<size_t> start + count * sizeof(double))
    return start


cdef inline Py_ssize_t carved(const double* cursor) noexcept nogil:
    return <size_t> cursor // sizeof(double)


cdef inline Py_ssize_t whole_lines(Py_ssize_t n) noexcept nogil:
    return (n + LINE - 1) // LINE * LINE


cdef inline Py_ssize_t row_stride(Py_ssize_t n) noexcept nogil:
    """An odd number of cache lines, so that a column is spread over all the sets of a cache."""
    return whole_lines(n) | LINE


cdef inline double* aligned(double* work) noexcept nogil:
    """Skips fewer than LINE doubles. A vector that straddles two lines costs twice as much."""
    return <double*> ((<size_t> work + 63) & ~(<size_t> 63))
