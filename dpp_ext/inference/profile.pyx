"""Follows the profile likelihood of one entry, to the point where it has fallen by a given drop.

A spring pulls the entry towards a target while everything else climbs. Wherever they come to rest
is a point of the profile, and the spring's force is the profile's slope there. The root of twice
the drop is nearly linear in the entry, so Newton's method on it needs two or three climbs.
"""

from libc.math cimport INFINITY, NAN, asinh, fabs, hypot, sinh, sqrt
from libc.string cimport memcpy

from dpp_ext.fitting.factor cimport climb
from dpp_ext.linalg.dense cimport log_det, log_det_workspace, shift_diagonal
from dpp_ext.watch cimport should_stop
from dpp_ext.workspace cimport carve

cdef enum:
    MAX_CLIMBS = 16

# The spring's stiffness, as a multiple of the profile's mean curvature.
cdef double STIFFNESS = 4
cdef double SHAKE = 0.03
# Relative, in the root of the drop; the last Newton step removes most of what is left.
cdef double CLOSE = 0.05

cdef struct Point:
    double position
    double drop
    double slope


cdef void carve_profile(Profile* profile, int n, double** cursor) noexcept nogil:
    profile.K = carve(cursor, n * n)
    profile.inside = carve(cursor, n * n)
    profile.inverse = carve(cursor, n * n + log_det_workspace(n))


cdef const double* entries_of(Profile* profile, const double* K) noexcept nogil:
    cdef int i, n = profile.objective.data.n_items
    cdef double* M = profile.inverse
    if not profile.of_ensemble:
        return K
    shift_diagonal(n, -1, K, 1, M)
    if not log_det(n, 0, M, True, M + n * n) > -INFINITY:
        return NULL
    for i in range(n):
        M[i * n + i] -= 1
    return M


cdef double position_of(const End* end, double entry) noexcept nogil:
    return end.side * (asinh(entry / end.scale) if end.scale else entry)


cdef double entry_at(const End* end, double position) noexcept nogil:
    return end.side * (end.scale * sinh(position) if end.scale else position)


cdef double spring(void* context, int n, const double* K, double* gradient) noexcept nogil:
    """A `Term`. Since dL = (L + I) dK (L + I), the gradient for L is a product of two rows."""
    cdef Profile* profile = <Profile*> context
    cdef int a, b, i = profile.end.i, j = profile.end.j
    cdef const double* A = entries_of(profile, K)
    if A == NULL:
        return -INFINITY
    cdef double product, stretch = profile.target - position_of(&profile.end, A[i * n + j])
    cdef double force = profile.end.side * profile.weight * stretch / (2 * profile.n_samples)
    if profile.of_ensemble:
        force /= hypot(A[i * n + j], profile.end.scale)
        for a in range(n):
            for b in range(n):
                product = force * (A[i * n + a] + (a == i)) * (A[j * n + b] + (b == j))
                gradient[a * n + b] += product
                gradient[b * n + a] += product
    else:
        gradient[i * n + j] += force
        gradient[j * n + i] += force
    return -profile.weight * stretch * stretch / (2 * profile.n_samples)


cdef bint settle(Profile* profile, double shake, double hopeless, Point* point) noexcept nogil:
    """Climb from `profile.K`; false if the drop plus the spring's energy stays above `hopeless`."""
    cdef Factor* factor = profile.factor
    cdef int n = profile.objective.data.n_items
    profile.objective.term, profile.objective.context = spring, profile
    factor.ascent.bar = profile.top - hopeless / profile.n_samples
    climb(factor, profile.K, shake, profile.random, profile.watch)
    cdef const double* A = entries_of(profile, profile.K)
    if A == NULL or not factor.ascent.value > factor.ascent.bar:
        return False
    point.position = position_of(&profile.end, A[profile.end.i * n + profile.end.j])
    cdef double stretch = profile.target - point.position
    point.slope = profile.weight * stretch
    point.drop = (profile.top - factor.ascent.value) * profile.n_samples - point.slope * stretch / 2
    return True


cdef double walk(Profile* profile, const double* start, double aim, bint known) noexcept nogil:
    cdef const End* end = &profile.end
    cdef size_t size = profile.objective.data.n_items**2 * sizeof(double)
    cdef double goal = sqrt(2 * end.allowed), horizon = fabs(position_of(end, profile.horizon))
    cdef double inside = end.origin, outside = INFINITY, slope = 0, span, root, hopeless
    cdef Point point
    cdef int attempt
    cdef bint is_near, is_newton
    memcpy(profile.K, start, size)
    memcpy(profile.inside, start, size)
    for attempt in range(MAX_CLIMBS):
        span = aim - end.origin
        if not span > 0 or should_stop(profile.watch):
            break
        profile.weight = STIFFNESS * 2 * end.allowed / min(span * span, 1.0)
        slope = slope or 2 * end.allowed / span
        profile.target = aim + slope / profile.weight
        hopeless = INFINITY
        if known and attempt == 0:
            hopeless = 0.975 * end.allowed + slope * slope / (2 * profile.weight)
        if not settle(profile, SHAKE, hopeless, &point):
            return NAN if attempt == 0 else entry_at(end, aim)

        root = sqrt(2 * max(point.drop, 0.0))
        is_near = fabs(root / goal - 1) < CLOSE
        if is_near:
            point.drop = min(point.drop, end.allowed)
        profile.visit(profile.owner, profile.K, point.drop)
        if root <= goal:
            if point.position > horizon:
                return end.side * INFINITY
            inside = max(inside, point.position)
            outside = outside if outside > inside else INFINITY
            memcpy(profile.inside, profile.K, size)
        elif point.position > inside:
            outside = min(outside, point.position)

        is_newton = root > 0.15 * goal and point.slope > 0
        aim = point.position + (goal - root) * root / point.slope if is_newton else INFINITY
        if is_newton and is_near and fabs(aim - point.position) < 0.2 * span:
            return entry_at(end, aim)
        slope = point.slope * min(goal / root, 2.0) if is_newton else 0
        if not inside < aim < outside and outside < INFINITY:
            aim, slope = (inside + outside) / 2, 0
        elif not inside < aim < inside + 2 * span:
            aim, slope = inside + 2 * span, 0
        if aim - inside < 0.003 * span:
            break
        if root > 1.5 * goal:
            memcpy(profile.K, profile.inside, size)
    return entry_at(end, aim)
