"""Climbs of the likelihood: to a local maximum, and along the profile of one entry.

For a profile, a spring pulls the entry towards a target while everything else climbs. Wherever they
come to rest is a point of the profile, and the spring's force is the profile's slope there. The
root of twice the drop is nearly linear in the entry, so Newton's method needs two or three climbs.

A drop is how far the total log-likelihood lies below a maximum.
"""

from libc.math cimport INFINITY, NAN, asinh, fabs, hypot, sinh, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

import numpy as np

from dpp_ext.fitting.factor cimport Factor, carve_factor, climb
from dpp_ext.fitting.problem cimport Objective
from dpp_ext.likelihood.observations cimport Prepared
from dpp_ext.linalg.dense cimport dot, log_det, log_det_workspace, shift_diagonal
from dpp_ext.watch cimport Watch, Watcher, should_stop
from dpp_ext.workspace cimport carve, carved

cdef enum:
    MAX_CLIMBS = 16
    STEPS_IN_A_CLIMB = 500

# A climb stops once its steps gain less than this in the total log-likelihood.
cdef double TOLERANCE = 5e-3
# The spring's stiffness, as a multiple of the profile's mean curvature.
cdef double STIFFNESS = 2
# Noise that takes a start off a saddle. On a walk it is kept well below the standard errors.
cdef double SHAKE = 0.03
cdef double SHARE_OF_ERROR = 0.3
# Relative, in the root of the drop; the last Newton step removes most of what is left.
cdef double CLOSE = 0.2

# One end of one entry's interval. Its position is `side` times the entry of K, or times
# asinh(entry / scale) for L, so that a walk outwards always increases it.
cdef struct End:
    int i
    int j
    int side
    double scale
    # The mean log-likelihood at the maximum that the walk leaves, and the drop allowed.
    double top
    double allowed
    # The spring; there is none while the weight is zero.
    double target
    double weight

cdef struct Point:
    double position
    double drop
    double slope

cdef struct Profile:
    int n
    Objective objective
    Factor factor
    uint64_t random
    Watch* watch
    # NULL, or N by N: the links that are held at zero.
    const unsigned char* held
    bint of_ensemble
    double n_samples
    # An entry of L beyond this counts as infinite.
    double horizon
    End end
    double* inside
    double* inverse


cdef void carve_profile(Profile* profile, double** cursor) noexcept nogil:
    cdef int n = profile.n
    carve_factor(&profile.factor, &profile.objective, cursor)
    profile.inside = carve(cursor, n * n)
    profile.inverse = carve(cursor, n * n + log_det_workspace(n))


cdef const double* entries_of(Profile* profile, const double* K) noexcept nogil:
    """K itself or L, until the next call; NULL if there is no L."""
    cdef int i, n = profile.n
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


cdef double springs(void* context, int n, const double* K, double* gradient) noexcept nogil:
    """A `Term`."""
    cdef Profile* profile = <Profile*> context
    cdef double value = hold_links(profile, K, gradient) if profile.held != NULL else 0
    return value + pull_entry(profile, K, gradient) if profile.end.weight else value


cdef double hold_links(Profile* profile, const double* K, double* gradient) noexcept nogil:
    """A link gains about its square at most, so a finite spring keeps it at zero, or nearly."""
    cdef const double* seen = profile.factor.frequencies
    cdef double stiffness, value = 0, floor = 1 / (profile.n_samples + 1)
    cdef int i, j, n = profile.n
    for i in range(n):
        for j in range(n):
            if profile.held[i * n + j]:
                stiffness = 1 / sqrt(
                    (seen[i] * (1 - seen[i]) + floor) * (seen[j] * (1 - seen[j]) + floor)
                )
                value -= stiffness * K[i * n + j] * K[i * n + j]
                gradient[i * n + j] -= 2 * stiffness * K[i * n + j]
    return value


cdef double pull_entry(Profile* profile, const double* K, double* gradient) noexcept nogil:
    """Since dL = (L + I) dK (L + I), the gradient for L is a product of two rows."""
    cdef const End* end = &profile.end
    cdef int a, b, i = end.i, j = end.j, n = profile.n
    cdef const double* A = entries_of(profile, K)
    if A == NULL:
        return -INFINITY
    cdef double product, stretch = end.target - position_of(end, A[i * n + j])
    cdef double force = end.side * end.weight * stretch / (2 * profile.n_samples)
    if profile.of_ensemble:
        force /= hypot(A[i * n + j], end.scale)
        for a in range(n):
            for b in range(n):
                product = force * (A[i * n + a] + (a == i)) * (A[j * n + b] + (b == j))
                gradient[a * n + b] += product
                gradient[b * n + a] += product
    else:
        gradient[i * n + j] += force
        gradient[j * n + i] += force
    return -end.weight * stretch * stretch / (2 * profile.n_samples)


cdef double rise(Profile* profile, double* K, double shake, double bar) noexcept nogil:
    """Climb in place, giving up if the value will stay below `bar`; returns the value."""
    profile.objective.term = NULL
    if profile.end.weight or profile.held != NULL:
        profile.objective.term = springs
    profile.factor.ascent.bar = bar
    climb(&profile.factor, K, shake, &profile.random, profile.watch)
    return profile.factor.ascent.value


cdef bint settle(Profile* profile, double* K, Point* point) noexcept nogil:
    cdef const End* end = &profile.end
    cdef double shake = min(SHAKE, SHARE_OF_ERROR / sqrt(profile.n_samples))
    cdef double value = rise(profile, K, shake, -INFINITY)
    cdef const double* A = entries_of(profile, K)
    if A == NULL or not value > -INFINITY:
        return False
    point.position = position_of(end, A[end.i * profile.n + end.j])
    cdef double stretch = end.target - point.position
    point.slope = end.weight * stretch
    point.drop = (end.top - value) * profile.n_samples - point.slope * stretch / 2
    return True


cdef double walk(Profile* profile, double* K, double guess) noexcept nogil:
    """Follow the ridge from K, in place, until the drop is the one allowed; returns the entry."""
    cdef End* end = &profile.end
    cdef size_t size = profile.n * profile.n * sizeof(double)
    cdef const double* A = entries_of(profile, K)
    if A == NULL:
        return NAN
    cdef double goal = sqrt(2 * end.allowed), horizon = fabs(position_of(end, profile.horizon))
    cdef double entry = A[end.i * profile.n + end.j], origin = position_of(end, entry)
    cdef double aim = min(position_of(end, entry + end.side * guess), origin + 2)
    cdef double inside = origin, outside = INFINITY, slope = 0, span, root
    cdef Point point
    cdef bint is_newton
    memcpy(profile.inside, K, size)
    for _ in range(MAX_CLIMBS):
        span = aim - origin
        if not span > 0 or should_stop(profile.watch):
            break
        end.weight = STIFFNESS * 2 * end.allowed / min(span * span, 1.0)
        slope = slope or 2 * end.allowed / span
        end.target = aim + slope / end.weight
        if not settle(profile, K, &point):
            memcpy(K, profile.inside, size)
            break

        root = sqrt(2 * max(point.drop, 0.0))
        if root <= goal:
            if point.position > horizon:
                return end.side * INFINITY
            inside = max(inside, point.position)
            outside = outside if outside > inside else INFINITY
            memcpy(profile.inside, K, size)
        elif point.position > inside:
            outside = min(outside, point.position)

        is_newton = root > 0.15 * goal and point.slope > 0
        aim = point.position + (goal - root) * root / point.slope if is_newton else INFINITY
        if is_newton and fabs(root / goal - 1) < CLOSE and fabs(aim - point.position) < 0.3 * span:
            break
        slope = point.slope * min(goal / root, 2.0) if is_newton else 0
        if not inside < aim < outside and outside < INFINITY:
            aim, slope = (inside + outside) / 2, 0
        elif not inside < aim < inside + 2 * span:
            aim, slope = inside + 2 * span, 0
        if aim - inside < 0.003 * span:
            break
        if root > 1.5 * goal:
            memcpy(K, profile.inside, size)
    return entry_at(end, aim)


cdef double scale_of(const Profile* profile, const double* K, int i, int j) noexcept nogil:
    """The geometric mean of the two items' odds."""
    cdef double floor = 1 / (profile.n_samples + 1)
    cdef double p = K[i * profile.n + i], q = K[j * profile.n + j]
    return sqrt((p + floor) / (1 - p + floor) * (q + floor) / (1 - q + floor))


cdef class Surface:
    """The likelihood of one data set, over kernels in which some links are zero. For one thread.

    `frequencies` says how often each item is seen, and the symmetric `held` marks those links.
    """

    cdef Profile profile
    cdef Watcher watcher
    cdef object kept

    def __cinit__(
        self, Prepared prepared not None, int condition, const double[::1] frequencies not None,
        const unsigned char[:, ::1] held not None, report=None,
    ):
        cdef Profile* profile = &self.profile
        cdef int i, n = prepared.data.n_items
        cdef double* cursor = NULL
        if not frequencies.shape[0] == held.shape[0] == held.shape[1] == n:
            raise ValueError(f"frequencies and held must have {n} rows")
        self.watcher = Watcher(report)
        profile.n, profile.n_samples, profile.watch = n, prepared.data.total, &self.watcher.watch
        profile.objective = Objective(&prepared.data, condition, NULL, profile)
        profile.held = &held[0, 0] if np.any(held) else NULL
        carve_profile(profile, &cursor)
        cdef double[::1] work = np.empty(carved(cursor))
        cursor = &work[0]
        carve_profile(profile, &cursor)
        self.kept = prepared, held, work
        # The factor would keep an item that was never seen at zero.
        for i in range(n):
            profile.factor.frequencies[i] = frequencies[i] or 1 / (profile.n_samples + 1)
        profile.factor.ascent.max_iter = STEPS_IN_A_CLIMB
        profile.factor.ascent.tolerance = TOLERANCE / max(profile.n_samples, 100.0)

    cdef double* take(self, double[:, ::1] K, uint64_t seed) except NULL:
        cdef int n = self.profile.n
        if K is None or K.shape[0] != n or K.shape[1] != n:
            raise ValueError(f"K must be {n} by {n}")
        if not dot(n * n, &K[0, 0], &K[0, 0]) < INFINITY:
            raise ValueError("K must be finite")
        self.profile.random, self.profile.end.weight = seed, 0
        return &K[0, 0]

    def climb(self, K, uint64_t seed, double least=-INFINITY):
        """Move K to a local maximum, and return the total log-likelihood there.

        A climb that will not reach `least` is given up. K is shaken first, unless the seed is 0.
        """
        cdef double* start = self.take(K, seed)
        cdef double value, n_samples = self.profile.n_samples
        with nogil:
            value = rise(&self.profile, start, SHAKE if seed else 0, least / n_samples)
        self.watcher.raise_if_stopped()
        return value * n_samples

    def walk(
        self, K, double top, int i, int j, int side, double allowed, double guess,
        bint of_ensemble, double horizon,
    ):
        """The lower (side -1) or upper (1) end for entry (i, j) of L or K, to which K is moved.

        K starts at a maximum whose total log-likelihood is `top`. `guess` is roughly the distance
        to the end, and an entry of L beyond `horizon` counts as infinite.
        """
        cdef Profile* profile = &self.profile
        if not (0 <= i < profile.n and 0 <= j < profile.n and side in (-1, 1)):
            raise ValueError("there is no such entry or side")
        cdef double* start = self.take(K, i * profile.n + j)
        cdef double entry, scale = scale_of(profile, start, i, j) if of_ensemble else 0
        profile.of_ensemble, profile.horizon = of_ensemble, horizon
        profile.end = End(i, j, side, scale, top / profile.n_samples, allowed, 0, 0)
        with nogil:
            entry = walk(profile, start, guess)
        self.watcher.raise_if_stopped()
        return entry
