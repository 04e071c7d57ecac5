# Checks of an embedder's arguments.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs

from dpp_ext.embedding.types cimport BAD_ARGUMENT, BAD_SIZE, OK, SMALL_WORKSPACE, Generator, Status
from dpp_ext.linalg.dense cimport is_definite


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


cdef inline bint is_symmetric(Py_ssize_t n, const double* A) noexcept nogil:
    """Finite, and symmetric to about half the digits of its largest entry."""
    cdef Py_ssize_t i, j
    cdef double gap, widest = 0, largest = 0
    cdef bint finite = True
    for i in range(n):
        for j in range(i + 1):
            gap = fabs(A[i * n + j] - A[j * n + i])
            finite &= gap < INFINITY
            widest, largest = max(widest, gap), max(largest, fabs(A[i * n + j]))
    return finite and widest <= 1.5e-8 * largest


cdef inline bint is_semidefinite(
    Py_ssize_t n, double shift, double sign, const double* A, double* work
) noexcept nogil:
    """Whether shift I + sign A is, but for each row's rounding and that of the largest."""
    cdef Py_ssize_t i
    cdef double largest = 1e-290
    for i in range(n):
        largest = max(largest, fabs(A[i * n + i]))
    return is_definite(n, sign, A, shift + 8 * n * DBL_EPSILON * largest, 1 + 1e-9, work)


# For both, work holds n^2.
cdef inline bint is_ensemble(Py_ssize_t n, const double* L, double* work) noexcept nogil:
    return is_symmetric(n, L) and is_semidefinite(n, 0, 1, L, work)


cdef inline bint is_marginal(Py_ssize_t n, const double* K, double* work) noexcept nogil:
    return is_ensemble(n, K, work) and is_semidefinite(n, 1 + 1e-9, -1, K, work)
