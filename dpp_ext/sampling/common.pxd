# What the samplers share. A sampler writes the items of one draw to `out` in increasing order,
# and returns their number or a `Failure`.

from libc.stdint cimport uintptr_t


cdef extern from "numpy/random/bitgen.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        unsigned long long (*next_uint64)(void* state) noexcept nogil
        double (*next_double)(void* state) noexcept nogil


cdef enum Failure:
    INTERRUPTED = -1
    NOT_ORTHONORMAL = -2


cdef enum:
    # Doubles in a cache line, which is also the widest vector.
    LINE = 8


cdef inline double uniform(bitgen_t* rng) noexcept nogil:
    return rng.next_double(rng.state)


cdef inline Py_ssize_t whole_lines(Py_ssize_t n) noexcept nogil:
    return (n + LINE - 1) // LINE * LINE


cdef inline Py_ssize_t row_stride(Py_ssize_t n) noexcept nogil:
    """An odd number of cache lines, so that a column is spread over all the sets of a cache."""
    return whole_lines(n) | LINE


cdef inline double* line_start(double* work) noexcept nogil:
    """The first cache line that starts in a workspace; it skips fewer than LINE doubles."""
    return <double*> ((<uintptr_t> work + 63) & ~(<uintptr_t> 63))
