"""The end of a fit: landing on the boundary, and checking the optimality conditions there."""

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

from dpp_ext.fitting.coordinates cimport evaluate
from dpp_ext.fitting.problem cimport LARGEST_SLOPE
from dpp_ext.fitting.spectrum cimport Spectrum, compose, decompose
from dpp_ext.likelihood.sums cimport GRADIENT, VALUE
from dpp_ext.linalg.dense cimport multiply
from dpp_ext.linalg.eigen cimport eigen
from dpp_ext.linalg.triangle cimport triangle

cdef double LARGEST_WRONG_MULTIPLIER = 2e-3
# How far an eigenvalue is moved inwards, for each unit of its multiplier.
cdef double RELEASE = 0.1


cdef void land_on_boundary(Newton* newton, double* K, Outcome* outcome) noexcept nogil:
    """An eigenvalue belongs on the boundary if moving it there loses nothing.

    Size alone cannot tell: a rare item has a tiny eigenvalue that must stay.
    """
    cdef Spectrum* spectrum = &newton.here
    cdef double* chances = spectrum.chances
    cdef double* saved = newton.there.chances
    cdef int a, side, moved, n = spectrum.n
    cdef double value, margin
    decompose(spectrum, K)
    outcome.value = evaluate(&newton.local, spectrum, VALUE)
    for side in range(2):
        margin = 1e-4
        while margin > 1e-15:
            memcpy(saved, chances, n * sizeof(double))
            moved = 0
            for a in range(n):
                if 0 < fabs(chances[a] - side) < margin:
                    chances[a] = side
                    moved += 1
            if not moved:
                break
            value = evaluate(&newton.local, spectrum, VALUE)
            if value >= outcome.value - 1e-14 * (1 + fabs(outcome.value)):
                outcome.value = value
                break
            memcpy(chances, saved, n * sizeof(double))
            margin /= 10
    outcome.n_zeros = outcome.n_ones = 0
    for a in range(n):
        outcome.n_zeros += chances[a] == 0
        outcome.n_ones += chances[a] == 1
    compose(spectrum, K)


cdef bint is_level(Newton* newton) noexcept nogil:
    cdef Py_ssize_t c
    if not evaluate(&newton.local, &newton.here, GRADIENT) > -INFINITY:
        return False
    for c in range(triangle(newton.here.n)):
        if not fabs(newton.local.slope[c]) < LARGEST_SLOPE:
            return False
    return True


cdef int release_block(Newton* newton, int first, int count, double sign, double* K) noexcept nogil:
    """For the eigenvalues `first` on, which may move only in the direction `sign`."""
    cdef Spectrum* block = &newton.there
    cdef double* work = newton.local.work
    cdef int a, b, i, j, released = 0, n = newton.here.n
    for a in range(count):
        for b in range(count):
            work[a * count + b] = sign * newton.local.gradient[(first + a) * n + first + b]
    if count:
        eigen(count, work, NULL, block.chances, block.vectors, block.work)
    for a in range(count):
        if block.chances[a] > LARGEST_WRONG_MULTIPLIER:
            released += 1
            multiply(False, 1, n, count, block.vectors + a * count,
                     newton.here.vectors + first * n, work)
            for i in range(n):
                for j in range(n):
                    K[i * n + j] += sign * RELEASE * min(block.chances[a], 0.1) * work[i] * work[j]
    return released


cdef int release_from_boundary(Newton* newton, const Outcome* outcome, double* K) noexcept nogil:
    return (
        release_block(newton, 0, outcome.n_zeros, 1, K)
        + release_block(newton, newton.here.n - outcome.n_ones, outcome.n_ones, -1, K)
    )


cdef void isolate_certain_items(int n, const double* frequencies, double* K) noexcept nogil:
    cdef int i, j
    cdef double chance
    for i in range(n):
        chance = frequencies[i]
        if (chance == 0 or chance == 1) and fabs(K[i * n + i] - chance) < 1e-14:
            for j in range(n):
                K[i * n + j] = K[j * n + i] = 0
            K[i * n + i] = chance
