"""The second stage of the spectral sampler: items from a choice of eigenvectors."""

from dpp_ext.sampling.projection_kernels cimport ProjectionKernels, rounds_workspace
from dpp_ext.simd.variants cimport load_kernels

cdef ProjectionKernels kernels
load_kernels(&kernels)


cdef void fill_cumulative(const Basis* basis) noexcept nogil:
    cdef Py_ssize_t n_items = basis.n_items, n_vectors = basis.n_vectors, first = 0, i, j
    cdef double* cumulative = <double*> basis.cumulative
    cdef const double* entry
    cdef double total
    while first < n_items:
        for j in range(n_vectors):
            total = cumulative[j * n_items + first - 1] if first else 0
            for i in range(first, min(first + 32, n_items)):
                entry = basis.vectors + (i * n_vectors + j) * basis.parts
                total += entry[0] * entry[0] + (entry[1] * entry[1] if basis.parts == 2 else 0)
                cumulative[j * n_items + i] = total
        first += 32


cdef Py_ssize_t projection_workspace(
    Py_ssize_t n_items, Py_ssize_t n_vectors, Py_ssize_t parts
) noexcept nogil:
    if n_vectors == n_items:
        return n_items + rounds_workspace(n_items // 2, parts)
    return rounds_workspace(n_vectors, parts)


cdef Py_ssize_t sample_projection(
    const Basis* basis, const int* kept, Py_ssize_t k, bitgen_t* rng, double* work, int* out,
    Watch* watch,
) noexcept nogil:
    cdef Py_ssize_t n = basis.n_items, status
    if basis.n_vectors < n:
        return kernels.sample(basis, kept, k, rng, work, out, watch)
    if 2 * k <= n:
        return kernels.sample(basis, kept, k, rng, work + n, out, watch)
    # The items left out are a draw from the vectors left out, which are fewer.
    cdef int* other_vectors = <int*> work
    cdef int* other_items = other_vectors + n
    complement(kept, k, n, other_vectors, n - k)
    status = kernels.sample(basis, other_vectors, n - k, rng, work + n, other_items, watch)
    if status < 0:
        return status
    complement(other_items, n - k, n, out, k)
    return k


cdef void complement(
    const int* members, Py_ssize_t n_members, Py_ssize_t n, int* out, Py_ssize_t n_others
) noexcept nogil:
    cdef Py_ssize_t seen = 0, count = 0, i
    cdef bint is_member
    for i in range(n):
        if count == n_others:
            return
        is_member = seen < n_members and members[seen] == i
        out[count] = i
        seen += is_member
        count += not is_member
