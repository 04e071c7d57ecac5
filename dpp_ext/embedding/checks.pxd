# Checks of an embedder's arguments.

from libc.float cimport DBL_EPSILON

from dpp_ext.embedding.types cimport BAD_ARGUMENT, BAD_SIZE, OK, SMALL_WORKSPACE, Generator, Status
from dpp_ext.linalg cimport symmetric


cdef inline Status check_call(
    ptrdiff_t needed, const double* work, ptrdiff_t n_work, bint arguments_are_sound
) noexcept nogil:
    """`needed` comes from a workspace function, so it is negative for a bad size."""
    if needed < 0:
        return BAD_SIZE
    if work == NULL or not arguments_are_sound:
        return BAD_ARGUMENT
    return OK if n_work >= needed else SMALL_WORKSPACE


cdef inline bint can_draw(
    const Generator* rng, const int* items, const ptrdiff_t* size
) noexcept nogil:
    return (
        rng != NULL and rng.next_uint64 != NULL and rng.next_double != NULL
        and items != NULL and size != NULL
    )


# For these three, work holds n^2.
cdef inline bint is_symmetric(Py_ssize_t n, const double* A, double* work) noexcept nogil:
    return symmetric.is_symmetric(n, A, DBL_EPSILON, work)


cdef inline bint is_ensemble(Py_ssize_t n, const double* L, double* work) noexcept nogil:
    return is_symmetric(n, L, work) and symmetric.is_semidefinite(n, L, DBL_EPSILON, work)


cdef inline bint is_marginal(Py_ssize_t n, const double* K, double* work) noexcept nogil:
    return is_ensemble(n, K, work) and symmetric.is_at_most_one(n, K, DBL_EPSILON, work)
