"""The search for the global maximum: moment starts, then perturbations of the best maxima.

Most local maxima differ in the signs of K's entries. The search goes on until many local fits in
a row have gained nothing; how many depends on how many rival maxima it has met.
"""

from libc.math cimport INFINITY, fabs, pow, sqrt
from libc.string cimport memcpy

from dpp_ext.fitting.factor cimport carve_factor, climb
from dpp_ext.fitting.lbfgs cimport HOPELESS, STOPPED, Ending
from dpp_ext.fitting.moments cimport carve_moments, measure_moments, moment_start
from dpp_ext.fitting.noise cimport below, jitter, uniform
from dpp_ext.fitting.problem cimport INTERRUPTED, carve
from dpp_ext.likelihood.jobs cimport GRADIENT
from dpp_ext.likelihood.observations cimport sums_nanoseconds

cdef double[32] S
cdef double[16] used
cdef double[16] won
cdef double[16] cost
def tune(values):
    for i, v in enumerate(values):
        S[i] = v
def stats():
    out = [(used[i], won[i], cost[i]) for i in range(8)]
    for i in range(16):
        used[i] = won[i] = cost[i] = 0
    return out
# tolerance, bar, patience, first shake, shake, pool share, budget, verbose; then move weights
tune([0.1, 1, 1, 0.3, 0.1, 0.3, 15, 0,  1, 1, 1, 1, 1, 1, 1])


cdef void carve_search(Search* search, const Objective* objective, double** cursor) noexcept nogil:
    cdef int slot, n = objective.data.n_items
    carve_factor(&search.factor, objective, cursor)
    carve_moments(&search.moments, objective.data, cursor)
    search.capacity = MAX_MAXIMA
    search.candidate = carve(cursor, n * n)
    for slot in range(MAX_MAXIMA):
        search.maxima[slot] = carve(cursor, n * n)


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
    return 0.004 * pow(size, 2.5) / min(max(search.moments.n_samples, 1e3), 1e9)


cdef int record(Search* search, double value) noexcept nogil:
    """File the candidate among the maxima; returns the rank of its value there."""
    cdef int slot, last, rank = 0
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


cdef inline void flip(int n, double* K, int i, int j) noexcept nogil:
    if i != j:
        K[i * n + j] = K[j * n + i] = -K[i * n + j]


cdef double perturb(Search* search, int move) noexcept nogil:
    """Make a candidate; returns the shake that it needs."""
    cdef uint64_t* random = &search.random
    cdef int i, j, k, _, n = search.moments.data.n_items
    cdef double* K = search.candidate
    cdef int base = below(random, search.n_maxima) if uniform(random) < S[5] else 0
    memcpy(K, search.maxima[base], n * n * sizeof(double))
    if move == 0:
        moment_start(&search.moments, below(random, n), random, K)
    elif move == 1:
        i = below(random, n)
        for j in range(n):
            if uniform(random) < 0.5:
                flip(n, K, i, j)
    elif move == 2:
        for _ in range(1 + below(random, 3)):
            i = below(random, n)
            for j in range(n):
                if j != i:
                    K[i * n + j] = K[j * n + i] = 0.2 * jitter(random) * sqrt(K[i * n + i] * K[j * n + j] / n)
    elif move == 3:
        return 0.7
    elif move == 4:
        for _ in range(1 + below(random, 3)):
            i = below(random, n)
            flip(n, K, i, (i + 1 + below(random, n - 1)) % n)
    elif move == 5:
        # a strongly linked pair against a random half
        i = below(random, n)
        k = strong_link(n, K, i, random)
        for j in range(n):
            if j != i and j != k and uniform(random) < 0.5:
                flip(n, K, i, j)
                flip(n, K, k, j)
    elif move == 6:
        i = below(random, n)
        flip(n, K, i, strong_link(n, K, i, random))
    return S[4]


cdef int strong_link(int n, const double* K, int i, uint64_t* random) noexcept nogil:
    cdef int j, best = i
    cdef double score, top = 0
    for j in range(n):
        score = fabs(K[i * n + j]) * uniform(random)
        if j != i and score > top:
            best, top = j, score
    return best


cdef void run_search(
    Search* search, const Settings* settings, const double* start, Outcome* outcome, Watch* watch
) noexcept nogil:
    cdef Factor* factor = &search.factor
    cdef int rank, move, n = search.moments.data.n_items, idle = 0, misses = 0
    cdef double shake, best = -INFINITY, same = resolution(search), patience, total, u
    cdef double step_seconds = 1e-9 * (sums_nanoseconds(search.moments.data, GRADIENT) + 0.2 * n * n * n + 10 * n * n)
    cdef Ending ending
    cdef int n_starts = max(2, min(n, 12) // 2)
    factor.ascent.max_iter = settings.max_iter
    factor.ascent.tolerance = S[0] * same
    factor.ascent.goal = INFINITY
    while True:
        shake, move = S[3], 7
        if start != NULL and outcome.n_fits == 0:
            memcpy(search.candidate, start, n * n * sizeof(double))
            shake = 1e-3
        elif outcome.n_fits < n_starts or search.n_maxima == 0:
            moment_start(&search.moments, below(&search.random, n), &search.random if outcome.n_fits else NULL, search.candidate)
        else:
            total = 0
            for move in range(7):
                total += S[8 + move]
            u = uniform(&search.random) * total
            for move in range(7):
                u -= S[8 + move]
                if u < 0:
                    break
            shake = perturb(search, move)
        factor.ascent.bar = best - S[1] * same
        ending = climb(factor, search.candidate, shake, &search.random, watch)
        if ending == STOPPED:
            outcome.stop = INTERRUPTED
            return
        outcome.n_fits += 1
        outcome.n_iter += factor.ascent.n_iter
        used[move] += 1
        cost[move] += factor.ascent.n_iter
        if S[7]:
            with gil:
                print(outcome.n_fits, move, factor.ascent.value, ending, factor.ascent.n_iter, factor.rank, factor.n_border)
        idle += 1
        if factor.ascent.value > best + same:
            won[move] += 1
            misses += outcome.n_best
            idle = outcome.n_best = 0
        rank = record(search, factor.ascent.value) if factor.ascent.value > -INFINITY else 1
        outcome.n_best += rank == 0
        misses += rank != 0
        if search.n_maxima:
            best = search.values[0]
        if watch != NULL:
            watch.steps_done, watch.best_value = outcome.n_fits, best
        if misses == 0:
            patience = 1 if n > 24 else n
        else:
            patience = min(S[2] * n * n, S[6] * outcome.n_fits / (outcome.n_iter * step_seconds + 1e-9))
        if idle >= settings.effort * patience or n < 3:
            return
