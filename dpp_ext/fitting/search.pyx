"""The search for the global maximum: moment starts, then moves from the best maxima found.

It goes on until many local fits in a row have gained nothing. How many depends on how crowded
with rivals the top has turned out to be.
"""

from libc.math cimport INFINITY, pow
from libc.string cimport memcpy, memset

from dpp_ext.fitting.factor cimport carve_factor, climb
from dpp_ext.fitting.lbfgs cimport STOPPED
from dpp_ext.fitting.moments cimport (
    carve_moments,
    measure_moments,
    moment_start,
    suppose_empty_share,
)
from dpp_ext.fitting.moves cimport random_move, sign_pattern
from dpp_ext.fitting.noise cimport below, uniform
from dpp_ext.fitting.problem cimport INTERRUPTED, NONEMPTY
from dpp_ext.fitting.spectrum cimport decompose
from dpp_ext.likelihood.sums cimport GRADIENT
from dpp_ext.likelihood.observations cimport sums_nanoseconds
from dpp_ext.watch cimport note
from dpp_ext.workspace cimport carve

cdef enum:
    # With more items, data that have rivals at all have so many that a few starts never agree.
    LARGEST_ALWAYS_SEARCHED = 24
    AGREEING_STARTS = 3
    MOMENT_STARTS = 7

cdef double SHAKE_FOR_STARTS = 0.3
# The share of moves made from any of the best maxima, not just from the top one.
cdef double SHARE_FROM_RIVALS = 0.4
# What a move to signs already tried uses of the patience, where a local fit uses 1.
cdef double COST_OF_A_REPEAT = 0.07
# Total log-likelihoods, in nats, up to twelve items: the same maximum, and a close rival.
cdef double SAME = 0.004
cdef double CLOSE = 1.5
# The patience never exceeds this much work, by a model of cost so that results do not vary.
cdef double LONGEST_PATIENCE_SECONDS = 3


cdef void carve_search(Search* search, const Objective* objective, double** cursor) noexcept nogil:
    cdef int slot, n = objective.data.n_items
    carve_factor(&search.factor, objective, cursor)
    carve_moments(&search.moments, objective.data, cursor)
    search.candidate = carve(cursor, n * n)
    for slot in range(MAX_MAXIMA):
        search.maxima[slot] = carve(cursor, n * n)
    search.tried = <uint64_t*> carve(cursor, tried_slots(n))


cdef inline int tried_slots(int n) noexcept nogil:
    return TRIED_SLOTS if n > 8 else TRIED_SLOTS >> (9 - n)


cdef void begin_search(Search* search, uint64_t seed) noexcept nogil:
    cdef int i, n = search.moments.data.n_items
    measure_moments(&search.moments)
    for i in range(n):
        search.factor.frequencies[i] = search.moments.pairs[i * n + i]
    search.random = seed
    search.n_maxima = 0


cdef double resolution(const Search* search) noexcept nogil:
    """Mean log-likelihoods closer than this count as the same maximum."""
    cdef double size = max(search.moments.data.n_items / 12.0, 1.0)
    return SAME * pow(size, 2.5) / min(max(search.moments.n_samples, 1e3), 1e9)


cdef int record(Search* search, double value) noexcept nogil:
    """File the candidate among the maxima; returns the rank of its value there."""
    cdef int slot, rank = 0
    cdef double same = resolution(search)
    while rank < search.n_maxima and search.values[rank] > value + same:
        rank += 1
    if rank == MAX_MAXIMA:
        return rank
    if rank < search.n_maxima and search.values[rank] > value - same:
        if value <= search.values[rank]:
            return rank
    else:
        search.n_maxima = min(search.n_maxima + 1, <int> MAX_MAXIMA)
        for slot in range(search.n_maxima - 1, rank, -1):
            search.values[slot] = search.values[slot - 1]
            search.maxima[slot], search.maxima[slot - 1] = (
                search.maxima[slot - 1], search.maxima[slot]
            )
    search.values[rank] = value
    search.maxima[rank], search.candidate = search.candidate, search.maxima[rank]
    return rank


cdef bint mark_tried(Search* search, double shake) noexcept nogil:
    """True if the candidate's signs are new. A hard shake may lose them, so it counts apart."""
    cdef int n = search.moments.data.n_items
    cdef uint64_t pattern = sign_pattern(n, search.candidate) * (3 if shake > 0.05 else 1)
    cdef uint64_t* slot = search.tried + (pattern >> 40) % tried_slots(n)
    cdef bint is_new = slot[0] != pattern
    slot[0] = pattern
    return is_new


cdef double independent_empty_share(const Search* search) noexcept nogil:
    """Three times what independent items with these frequencies would leave empty."""
    cdef double share = 3
    cdef int i
    for i in range(search.moments.data.n_items):
        share *= 1 - search.factor.frequencies[i]
    return min(share, 0.9)


cdef double empty_share(Search* search) noexcept nogil:
    """P(empty) at the best maximum."""
    cdef double share = 1
    cdef int a
    decompose(&search.factor.spectrum, search.maxima[0])
    for a in range(search.moments.data.n_items):
        share *= 1 - search.factor.spectrum.chances[a]
    return min(share, 0.9)


cdef double propose(Search* search, const double* start, int attempt) noexcept nogil:
    """Make a candidate, and return the shake that it needs; or 0 if it was tried before."""
    cdef uint64_t* random = &search.random
    cdef int base, n = search.moments.data.n_items
    cdef double shake = SHAKE_FOR_STARTS
    cdef bint tries_signs = n <= LARGEST_ALWAYS_SEARCHED
    if start != NULL and attempt == 0:
        memcpy(search.candidate, start, n * n * sizeof(double))
        return 1e-3
    cdef bint afresh = attempt < min(n // 2 + 1, <int> MOMENT_STARTS) or search.n_maxima == 0
    cdef bint nonempty = search.factor.objective.condition == NONEMPTY
    if attempt and nonempty and (afresh or uniform(random) < 0.25):
        # The missing empty sets set the scale of the moments, and rivals differ in that too.
        suppose_empty_share(&search.moments, uniform(random) * independent_empty_share(search))
        moment_start(&search.moments, below(random, n), NULL, search.candidate)
        suppose_empty_share(&search.moments, empty_share(search) if search.n_maxima else 0)
        return SHAKE_FOR_STARTS * uniform(random)
    if afresh:
        moment_start(&search.moments, below(random, n), random if attempt else NULL,
                     search.candidate)
    else:
        base = below(random, search.n_maxima) if uniform(random) < SHARE_FROM_RIVALS else 0
        memcpy(search.candidate, search.maxima[base], n * n * sizeof(double))
        shake = random_move(&search.moments, search.candidate, random, &tries_signs,
                            search.factor.work)
    return 0 if tries_signs and not mark_tried(search, shake) else shake


cdef double patience(
    const Search* search, const Outcome* outcome, double step_seconds
) noexcept nogil:
    """How many local fits in a row may gain nothing before the search ends."""
    cdef int slot, rivals = 0, n = search.moments.data.n_items
    cdef double affordable = (
        LONGEST_PATIENCE_SECONDS * outcome.n_fits / ((outcome.n_iter + 1) * step_seconds)
    )
    cdef double missed = 1 - outcome.n_best / <double> outcome.n_fits
    if n > LARGEST_ALWAYS_SEARCHED:
        if outcome.n_fits <= MOMENT_STARTS and outcome.n_best >= AGREEING_STARTS and missed < 0.41:
            return AGREEING_STARTS - 1
        return min(affordable, max(500 * missed * missed, <double> MOMENT_STARTS))
    for slot in range(1, search.n_maxima):
        rivals += search.values[0] - search.values[slot] < CLOSE / SAME * resolution(search)
    # Fitted to how long gains keep coming on random kernels.
    cdef double fits = (2 + 64 * pow(n / 8.0, 3 if n < 8 else 6)) * (0.5 + 0.17 * rivals)
    # Without the empty sets, the moments are a poorer guide.
    return min(affordable, 1.5 * fits + 25 if search.factor.objective.condition else fits)


cdef void run_search(
    Search* search, const Settings* settings, const double* start, Outcome* outcome, Watch* watch
) noexcept nogil:
    cdef Factor* factor = &search.factor
    cdef int attempt = 0, n = search.moments.data.n_items
    cdef double shake, idle = 0, allowed = INFINITY, best = -INFINITY, same = resolution(search)
    cdef double step_seconds = 1e-9 * (
        sums_nanoseconds(search.moments.data, GRADIENT, 0) + (0.2 * n + 30) * n * n
    )
    memset(search.tried, 0, tried_slots(n) * sizeof(uint64_t))
    factor.ascent.max_iter = settings.max_iter
    factor.ascent.tolerance = 0.15 * same
    while idle < allowed:
        shake = propose(search, start, attempt)
        attempt += 1
        if shake == 0:
            idle += COST_OF_A_REPEAT
            continue
        factor.ascent.bar = best - 10 * same
        if climb(factor, search.candidate, shake, &search.random, watch) == STOPPED:
            outcome.stop = INTERRUPTED
            return
        note(watch, factor.ascent.value)
        outcome.n_fits += 1
        outcome.n_iter += factor.ascent.n_iter
        idle += 1
        if factor.ascent.value > best + same:
            idle = outcome.n_best = 0
        if factor.ascent.value > -INFINITY:
            mark_tried(search, 0)
            outcome.n_best += record(search, factor.ascent.value) == 0
            if factor.objective.condition == NONEMPTY and idle == 0:
                suppose_empty_share(&search.moments, empty_share(search))
            best = search.values[0]
        if watch != NULL:
            watch.steps_done, watch.best_value = outcome.n_fits, best
        # Two items have no signs to search.
        allowed = settings.effort * patience(search, outcome, step_seconds) if n > 2 else 0
