"""Newton-Raphson and stochastic gradient ascent, exactly as the paper states them.

Both wander through indefinite matrices, where the likelihood is not defined but the formulas for
its derivatives still are. There the engines give up, and pivoted inverses take over.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from dpp_ext.fitting.noise cimport uniform
from dpp_ext.fitting.problem cimport DIVERGED, INTERRUPTED, LOCAL_MAXIMUM, SADDLE, STEP_LIMIT
from dpp_ext.likelihood.derivatives cimport (
    hessian_from_moments,
    likelihood_workspace,
    log_likelihood,
)
from dpp_ext.likelihood.sums cimport MOMENTS, Sums
from dpp_ext.likelihood.walk cimport count_entries, members_at, weight_at
from dpp_ext.linalg cimport lapack
from dpp_ext.linalg.dense cimport cholesky, dot
from dpp_ext.linalg.indefinite cimport LARGEST_WITHOUT_LAPACK, invert
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.watch cimport should_stop
from dpp_ext.workspace cimport carve

# Diverged, once an entry is this many times the start's largest (or 1).
cdef double GROWTH_LIMIT = 1e10
# These three are relative to each entry's scale, sqrt(L_ii L_jj).
cdef double SETTLED_STEP = 1e-9
cdef double SETTLED_GRADIENT = 1e-14
cdef double FLAT_CURVATURE = 1e-11


cdef void carve_iteration(
    Iteration* iteration, const Observations* data, bint for_newton, double** cursor
) noexcept nogil:
    cdef Py_ssize_t n = data.n_items, p = triangle(n)
    iteration.data = data
    iteration.members = <int*> carve(cursor, n)
    iteration.block = carve(cursor, n * n)
    iteration.normaliser = carve(cursor, n * n)
    if not for_newton:
        iteration.work = carve(cursor, 2 * n)
        iteration.cumulative = carve(cursor, count_entries(data))
        return
    iteration.work = carve(cursor, max(2 * p, likelihood_workspace(data, 0, MOMENTS)))
    iteration.gradient = carve(cursor, n * n)
    iteration.moments = carve(cursor, triangle(p))
    iteration.hessian = carve(cursor, p * p)
    iteration.factors = carve(cursor, p * p)
    iteration.slope = carve(cursor, p)
    iteration.step = carve(cursor, p)


cdef inline bint invert_block(
    Iteration* iteration, const double* L, const int* members, int size
) noexcept nogil:
    cdef int i, j, n = iteration.data.n_items
    for i in range(size):
        for j in range(size):
            iteration.block[i * size + j] = L[members[i] * n + members[j]]
    return invert(size, iteration.block, iteration.work)


cdef inline bint invert_normaliser(Iteration* iteration, int n, const double* L) noexcept nogil:
    cdef int i, j
    for i in range(n):
        for j in range(n):
            iteration.normaliser[i * n + j] = L[i * n + j] + (i == j)
    return invert(n, iteration.normaliser, iteration.work)


cdef double growth_bound(int n, const double* L) noexcept nogil:
    cdef double largest = 1
    cdef int i
    for i in range(n * n):
        largest = max(largest, fabs(L[i]))
    return GROWTH_LIMIT * largest


cdef inline bint is_within(int n, const double* L, double bound) noexcept nogil:
    cdef bint within = True
    cdef int i
    for i in range(n * n):
        within &= fabs(L[i]) < bound
    return within


cdef void add_inverse(
    Iteration* iteration, const double* inverse, const int* members, int size, double weight
) noexcept nogil:
    """Add one padded inverse to the lower triangle of the gradient, and to the packed moments."""
    cdef int i, j, a, b, count = 0, n = iteration.data.n_items
    cdef double* entries = iteration.work
    cdef int* places = <int*> (entries + triangle(n))
    cdef double* row
    for i in range(size):
        for j in range(i + 1):
            iteration.gradient[members[i] * n + members[j]] += weight * inverse[i * size + j]
            entries[count], places[count] = inverse[i * size + j], triangle(members[i]) + members[j]
            count += 1
    for a in range(count):
        row = iteration.moments + triangle(places[a])
        for b in range(a + 1):
            row[places[b]] += weight * entries[a] * entries[b]


cdef bint differentiate(Iteration* iteration, const double* L, Watch* watch) noexcept nogil:
    """The Hessian, and the gradient's lower triangle. False if a block is exactly singular."""
    cdef const Observations* data = iteration.data
    cdef int i, size, n = data.n_items
    cdef Sums sums = Sums(MOMENTS, n, 0, L, NULL, iteration.gradient, NULL, iteration.moments)
    cdef const int* members
    cdef Py_ssize_t s
    if log_likelihood(data, &sums, iteration.hessian, iteration.work) > -INFINITY:
        return True
    memset(iteration.gradient, 0, n * n * sizeof(double))
    memset(iteration.moments, 0, triangle(triangle(n)) * sizeof(double))
    for s in range(count_entries(data)):
        if s % 64 == 63 and should_stop(watch):
            return False
        if weight_at(data, s) > 0:
            members = members_at(data, s, &size, iteration.members)
            if not invert_block(iteration, L, members, size):
                return False
            add_inverse(iteration, iteration.block, members, size, weight_at(data, s) / data.total)
    if not invert_normaliser(iteration, n, L):
        return False
    for i in range(n):
        iteration.members[i] = i
    add_inverse(iteration, iteration.normaliser, iteration.members, n, -1)
    hessian_from_moments(n, iteration.moments, iteration.hessian)
    return True


cdef inline double scale_of(int n, const double* L, int i, int j) noexcept nogil:
    return sqrt(fabs(L[i * n + i])) * sqrt(fabs(L[j * n + j]))


cdef bint gather_slope(Iteration* iteration, int n, const double* L) noexcept nogil:
    """The gradient in the parameters. True if it is zero to rounding."""
    cdef int i, j, at = 0
    cdef bint is_level = True
    for i in range(n):
        for j in range(i, n):
            iteration.slope[at] = iteration.gradient[j * n + i] * (1 if i == j else 2)
            is_level &= fabs(iteration.slope[at]) * scale_of(n, L, i, j) <= SETTLED_GRADIENT
            at += 1
    return is_level


cdef bint solve_for_step(Iteration* iteration, int p) noexcept nogil:
    cdef int i
    cdef double* factors = iteration.factors
    memcpy(factors, iteration.hessian, p * p * sizeof(double))
    if p > LARGEST_WITHOUT_LAPACK:
        if lapack.getrf(p, factors, iteration.work):
            return False
        memcpy(iteration.step, iteration.slope, p * sizeof(double))
        lapack.getrs(p, factors, iteration.work, iteration.step)
        return True
    if not invert(p, factors, iteration.work):
        return False
    for i in range(p):
        iteration.step[i] = dot(p, factors + i * p, iteration.slope)
    return True


cdef bint take_step(int n, double* L, const double* step, bint for_real) noexcept nogil:
    """True if the step is negligible."""
    cdef int i, j, at = 0
    cdef bint is_small = True
    for i in range(n):
        for j in range(i, n):
            is_small &= fabs(step[at]) <= SETTLED_STEP * scale_of(n, L, i, j)
            if for_real:
                L[i * n + j] = L[j * n + i] = L[i * n + j] - step[at]
            at += 1
    return is_small


cdef int classify_critical_point(Iteration* iteration, int n, const double* L) noexcept nogil:
    cdef int i, j, at = 0, p = triangle(n)
    for i in range(p * p):
        iteration.factors[i] = -iteration.hessian[i]
    for i in range(n):
        for j in range(i, n):
            iteration.factors[at * (p + 1)] += FLAT_CURVATURE / scale_of(n, L, i, j) ** 2
            at += 1
    return <int> LOCAL_MAXIMUM if cholesky(p, iteration.factors) else <int> SADDLE


cdef int newton_raphson(
    Iteration* iteration, double* L, int max_iter, int* n_iter, Watch* watch
) noexcept nogil:
    cdef int n = iteration.data.n_items
    cdef double bound = growth_bound(n, L)
    cdef bint may_step, is_settled
    n_iter[0] = 0
    while not should_stop(watch):
        if not differentiate(iteration, L, watch):
            return DIVERGED
        if gather_slope(iteration, n, L):
            return classify_critical_point(iteration, n, L)
        may_step = n_iter[0] < max_iter
        if not solve_for_step(iteration, triangle(n)):
            return DIVERGED
        is_settled = take_step(n, L, iteration.step, may_step)
        n_iter[0] += may_step
        if not is_within(n, L, bound):
            return DIVERGED
        if is_settled:
            return classify_critical_point(iteration, n, L)
        if not may_step:
            return STEP_LIMIT
    return INTERRUPTED


cdef inline Py_ssize_t first_above(const double* values, Py_ssize_t count, double x) noexcept nogil:
    """Bisection with no branch on the data, which would be mispredicted half the time."""
    cdef Py_ssize_t half, low = 0
    while count > 1:
        half = count >> 1
        low += half * (values[low + half - 1] <= x)
        count -= half
    return low


cdef int stochastic_ascent(
    Iteration* iteration, double* L, int max_iter, double step_size, uint64_t random, int* n_iter,
    Watch* watch,
) noexcept nogil:
    cdef const Observations* data = iteration.data
    cdef int i, j, size, done, n = data.n_items
    cdef int poll_mask = 1023 if n <= 32 else 0
    cdef Py_ssize_t s, count = count_entries(data)
    cdef double total = 0, bound = growth_bound(n, L)
    cdef double* change = iteration.normaliser
    cdef const int* members
    for s in range(count):
        total += weight_at(data, s)
        iteration.cumulative[s] = total
    for done in range(max_iter):
        n_iter[0] = done
        if done & poll_mask == 0 and should_stop(watch):
            return INTERRUPTED
        s = first_above(iteration.cumulative, count, uniform(&random) * total)
        members = members_at(data, s, &size, iteration.members)
        if not (invert_normaliser(iteration, n, L) and invert_block(iteration, L, members, size)):
            return DIVERGED
        for i in range(size):
            for j in range(i + 1):
                change[members[i] * n + members[j]] -= iteration.block[i * size + j]
        for i in range(n):
            for j in range(i + 1):
                L[i * n + j] = L[j * n + i] = L[i * n + j] - step_size * change[i * n + j]
        if not is_within(n, L, bound):
            n_iter[0] += 1
            return DIVERGED
    n_iter[0] = max_iter
    return STEP_LIMIT
