from dpp_ext.sampling.common cimport bitgen_t
from dpp_ext.watch cimport Watch
from dpp_ext.workspace cimport LINE, carve, carved, row_stride


cdef struct Basis:
    Py_ssize_t n_items
    Py_ssize_t n_vectors
    # The doubles in an entry: 1, or 2 for a real and an imaginary part.
    Py_ssize_t parts
    # n_items by n_vectors, with orthonormal columns.
    const double* vectors
    # n_vectors by n_items: the running sums of each column's squares.
    const double* cumulative


cdef enum:
    # The most items proposed in one round, and the most reflectors that it makes.
    MAX_PROPOSED = 120
    MAX_REFLECTORS = 32


# The matrices are named in projection_simd.pyx.
cdef struct Rounds:
    double* W
    double* V
    double* Y
    double* YW
    double* proposed
    double* outside
    int* taken


cdef struct ProjectionKernels:
    Py_ssize_t (*sample)(
        const Basis* basis, const int* kept, Py_ssize_t k, bitgen_t* rng, double* work, int* out,
        Watch* watch,
    ) noexcept nogil


cdef inline void carve_rounds(
    Rounds* rounds, Py_ssize_t k, Py_ssize_t parts, double** cursor
) noexcept nogil:
    """For k vectors. Each matrix is a whole number of lines."""
    rounds.W = carve(cursor, parts * k * row_stride(k))
    rounds.V = carve(cursor, MAX_REFLECTORS * row_stride(parts * k))
    rounds.Y = carve(cursor, MAX_REFLECTORS * row_stride(parts * k))
    rounds.YW = carve(cursor, MAX_REFLECTORS * row_stride(k))
    rounds.proposed = carve(cursor, parts * k * MAX_PROPOSED)
    rounds.outside = carve(cursor, parts * parts * k * MAX_PROPOSED)
    rounds.taken = <int*> carve(cursor, k)


cdef inline Py_ssize_t rounds_workspace(Py_ssize_t k, Py_ssize_t parts) noexcept nogil:
    cdef Rounds rounds
    cdef double* cursor = NULL
    carve_rounds(&rounds, k, parts, &cursor)
    return LINE + carved(cursor)
