"""Safeguarded Newton ascent over 0 <= K <= I.

Plain Newton steps in K's entries are taken for as long as they stay valid and gain. From the first
that does not, trust-region steps are taken in the chart of chart.pyx, which has no boundary.
"""

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

from dpp_ext.fitting.chart cimport carve_chart, evaluate, retract
from dpp_ext.fitting.problem cimport INTERRUPTED, LOCAL_MAXIMUM, STALLED, STEP_LIMIT, carve
from dpp_ext.fitting.spectrum cimport carve_spectrum, decompose
from dpp_ext.fitting.trust_region cimport Step, shifted_solve, solve_step, trust_region_workspace
from dpp_ext.likelihood.derivatives cimport hessian_from_moments
from dpp_ext.likelihood.jobs cimport GRADIENT, MOMENTS, VALUE, Sums
from dpp_ext.likelihood.observations cimport mean_sums
from dpp_ext.linalg.dense cimport cholesky, dot
from dpp_ext.linalg.packed cimport triangle
from dpp_ext.watch cimport should_stop

# The last step is taken too, so the error left is of the order of this gain's square.
cdef double SMALLEST_GAIN = 1e-12
cdef double ROUNDING = 1e-14
cdef double FIRST_RADIUS = 0.25
# Closer than this to the boundary, only the chart can tell whether the maximum is on it.
cdef double MARGIN = 1e-7


cdef void carve_newton(Newton* newton, const Objective* objective, double** cursor) noexcept nogil:
    cdef int n = objective.data.n_items
    cdef Py_ssize_t p = triangle(n) if newton_applies(objective) else 0
    carve_chart(&newton.chart, objective, MOMENTS if p else GRADIENT, cursor)
    carve_spectrum(&newton.here, n, cursor)
    carve_spectrum(&newton.there, n, cursor)
    newton.trial = carve(cursor, n * n)
    newton.step = carve(cursor, p)
    newton.work = carve(cursor, trust_region_workspace(p))


cdef bint run_newton(
    Newton* newton, double* K, int max_iter, Outcome* outcome, Watch* watch
) noexcept nogil:
    cdef const Objective* objective = newton.chart.objective
    cdef int limit = outcome.n_iter + max_iter
    if objective.data.table != NULL and not objective.nonempty:
        if climb_inside(newton, K, limit, outcome, watch):
            return True
    climb_in_chart(newton, K, limit, outcome, watch)
    return False


cdef bint is_inside(int n, const double* K, double* work) noexcept nogil:
    cdef int i, side
    for side in range(2):
        for i in range(n * n):
            work[i] = -K[i] if side else K[i]
        for i in range(n):
            work[i * n + i] += side - MARGIN
        if not cholesky(n, work):
            return False
    return True


cdef bint climb_inside(
    Newton* newton, double* K, int limit, Outcome* outcome, Watch* watch
) noexcept nogil:
    """True if it reaches a maximum; otherwise K is the best point that it saw."""
    cdef Chart* chart = &newton.chart
    cdef int i, j, c, n = newton.here.n, p = triangle(n)
    cdef Sums sums = Sums(MOMENTS, n, 0, K, NULL, chart.sums, NULL, chart.moments)
    cdef double gain, trial_value, value = mean_sums(chart.objective.data, &sums, True, chart.work)
    sums.matrix = newton.trial
    while outcome.n_iter < limit and value > -INFINITY:
        if n > 8 and should_stop(watch):
            return False
        hessian_from_moments(n, chart.moments, chart.hessian)
        c = 0
        for i in range(n):
            for j in range(i, n):
                chart.slope[c] = (1 if i == j else 2) * chart.sums[i * n + j]
                c += 1
        if not shifted_solve(p, chart.hessian, chart.slope, 0, newton.step, newton.work):
            return False
        gain = dot(p, chart.slope, newton.step) / 2
        c = 0
        for i in range(n):
            for j in range(i, n):
                newton.trial[i * n + j] = newton.trial[j * n + i] = K[i * n + j] + newton.step[c]
                c += 1
        if dot(p, newton.step, newton.step) > FIRST_RADIUS * FIRST_RADIUS:
            return False
        if not is_inside(n, newton.trial, newton.work):
            return False
        outcome.n_iter += 1
        if gain < SMALLEST_GAIN:
            memcpy(K, newton.trial, n * n * sizeof(double))
            outcome.value, outcome.stop = value + gain, LOCAL_MAXIMUM
            return True
        trial_value = mean_sums(chart.objective.data, &sums, True, chart.work)
        if not trial_value > value + 0.1 * gain:
            return False
        memcpy(K, newton.trial, n * n * sizeof(double))
        value = trial_value
    return False


cdef void climb_in_chart(
    Newton* newton, double* K, int limit, Outcome* outcome, Watch* watch
) noexcept nogil:
    cdef Chart* chart = &newton.chart
    cdef int n = newton.here.n, p = triangle(n)
    cdef Step step = Step(0, 0, 0)
    cdef double gained, noise, radius = FIRST_RADIUS
    cdef bint finished, moved = True
    decompose(&newton.here, K)
    while True:
        if moved:
            outcome.value = evaluate(chart, &newton.here, MOMENTS)
        if outcome.value == -INFINITY or not radius > 1e-14:
            outcome.stop = STALLED
            return
        if outcome.n_iter >= limit or should_stop(watch):
            outcome.stop = STEP_LIMIT if outcome.n_iter >= limit else INTERRUPTED
            return
        outcome.n_iter += 1
        solve_step(p, chart.hessian, chart.slope, radius, newton.step, &step, newton.work)
        retract(chart, &newton.here, newton.step, newton.trial)
        decompose(&newton.there, newton.trial)
        gained = evaluate(chart, &newton.there, VALUE) - outcome.value
        noise = ROUNDING * (1 + fabs(outcome.value))
        moved = gained > 0.01 * step.gain - noise
        # A shifted step promises next to nothing only where the likelihood is flat to rounding.
        finished = step.gain < (SMALLEST_GAIN if step.shift == 0 else noise)
        if moved:
            memcpy(K, newton.trial, n * n * sizeof(double))
            newton.here, newton.there = newton.there, newton.here
            outcome.value += gained
        if finished:
            outcome.stop = LOCAL_MAXIMUM if dot(p, chart.slope, chart.slope) < 1e-8 else STALLED
            return
        if not gained > 0.25 * step.gain:
            radius = step.length / 4
        elif gained > 0.75 * step.gain:
            radius = min(max(radius, 2 * step.length), 1.0)
