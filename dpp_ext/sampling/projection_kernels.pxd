from dpp_ext.sampling.common cimport bitgen_t
from dpp_ext.watch cimport Watch
from dpp_ext.workspace cimport LINE, row_stride


cdef struct Basis:
    Py_ssize_t n_items
    Py_ssize_t n_vectors
    # n_items by n_vectors, with orthonormal columns.
    const double* vectors
    # n_vectors by n_items: the running sums of each column's squares.
    const double* cumulative


cdef enum:
    # The most items proposed, and accepted, in one round.
    MAX_PROPOSED = 120
    MAX_ACCEPTED = 32


cdef struct ProjectionKernels:
    Py_ssize_t (*sample)(
        const Basis* basis, const int* kept, Py_ssize_t k, bitgen_t* rng, double* work, int* out,
        Watch* watch,
    ) noexcept nogil


cdef inline Py_ssize_t rounds_workspace(Py_ssize_t k) noexcept nogil:
    return LINE + (k + 3 * MAX_ACCEPTED) * row_stride(k) + 2 * k * MAX_PROPOSED + k
