"""The end of a fit: landing on the boundary, and checking the optimality conditions there."""

from libc.math cimport fabs
from libc.string cimport memcpy

from dpp_ext.fitting.chart cimport Chart, evaluate
from dpp_ext.fitting.spectrum cimport Spectrum, compose, decompose
from dpp_ext.likelihood.jobs cimport GRADIENT, VALUE
from dpp_ext.linalg.dense cimport cholesky
from dpp_ext.linalg.packed cimport triangle

# In the chart, where curvatures are of order 1.
cdef double LARGEST_SLOPE = 2e-4
cdef double LARGEST_WRONG_MULTIPLIER = 2e-3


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
    outcome.value = evaluate(&newton.chart, spectrum, VALUE)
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
            value = evaluate(&newton.chart, spectrum, VALUE)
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


cdef bint pushes_outwards(Chart* chart, int n, int first, int count, double sign) noexcept nogil:
    """Whether sign times a diagonal block of the gradient is positive semidefinite."""
    cdef int a, b
    for a in range(count):
        for b in range(count):
            chart.work[a * count + b] = sign * chart.gradient[(first + a) * n + first + b]
        chart.work[a * count + a] += LARGEST_WRONG_MULTIPLIER
    return cholesky(count, chart.work)


cdef bint is_stationary(Newton* newton, const Outcome* outcome) noexcept nogil:
    cdef Chart* chart = &newton.chart
    cdef int n = newton.here.n
    cdef Py_ssize_t c
    if not evaluate(chart, &newton.here, GRADIENT) > -1e300:
        return False
    for c in range(triangle(n)):
        if not fabs(chart.slope[c]) < LARGEST_SLOPE:
            return False
    return (
        pushes_outwards(chart, n, 0, outcome.n_zeros, -1)
        and pushes_outwards(chart, n, n - outcome.n_ones, outcome.n_ones, 1)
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
