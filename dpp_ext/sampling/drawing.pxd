from dpp_ext.sampling.common cimport bitgen_t
from dpp_ext.watch cimport Watch


cdef class Sampler:
    # `draw` may write to this many entries of `out`, and use this many doubles of workspace.
    cdef Py_ssize_t room, workspace

    cdef Py_ssize_t draw(self, bitgen_t* rng, double* work, int* out, Watch* watch) noexcept nogil


# The union of two increasing lists; returns its length.
cdef Py_ssize_t unite(
    const int* a, Py_ssize_t n_a, const int* b, Py_ssize_t n_b, int* out
) noexcept nogil

# A new int32 array of values that are checked to be in range(end).
cdef positions_below(values, Py_ssize_t end)
