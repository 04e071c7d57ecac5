"""Finds the next pick, and updates only the items that could be it (Hemmi et al. 2022).

Each sum has one order however the steps were batched, so equal items keep equal keys.
"""

from libc.math cimport INFINITY, exp, log

from dpp_ext.sampling.greedy_kernels cimport Greedy, GreedyKernels, Step
from dpp_ext.simd.vector cimport LANES, lane, larger, load, vec
from dpp_ext.workspace cimport LINE

cdef extern from *:
    "typedef float singles __attribute__((vector_size(8 * LANES), aligned(4), may_alias));"
    ctypedef float singles

ctypedef fused real:
    float
    double

ctypedef fused bundle:
    singles
    vec

cdef enum:
    BATCH = 4
    # Keys are scanned in runs of this many.
    RUN = 4 * LINE


cdef inline void dots(
    int count, Py_ssize_t n, const real* x, const void** others, double* out, const bundle* _
) noexcept nogil:
    cdef int lanes = sizeof(bundle) // sizeof(real), m, j, stage
    cdef bundle even[BATCH]
    cdef bundle odd[BATCH]
    cdef real parts[2 * LINE]
    cdef const bundle* own = <const bundle*> x
    cdef Py_ssize_t i, whole = n // lanes
    for m in range(count):
        out[m] = 0
    if whole:
        for m in range(count):
            odd[m] = own[whole - 1] * (<const bundle*> others[m])[whole - 1]
            even[m] = own[0] * (<const bundle*> others[m])[0] * <real> (1 - whole % 2)
        for i in range(1 - whole % 2, whole - 1, 2):
            for m in range(count):
                even[m] += own[i] * (<const bundle*> others[m])[i]
                odd[m] += own[i + 1] * (<const bundle*> others[m])[i + 1]
        for m in range(count):
            (<bundle*> parts)[0] = even[m] + odd[m]
            for stage in range(1, 5):
                for j in range(lanes >> stage):
                    parts[j] += parts[j + (lanes >> stage)]
            out[m] = parts[0]
    for i in range(whole * lanes, n):
        for m in range(count):
            out[m] += <double> x[i] * (<const real*> others[m])[i]


cdef inline void feature_dots(
    int count, const Greedy* state, Py_ssize_t item, const void** others, double* out
) noexcept nogil:
    cdef const char* x = state.features + item * state.stride
    if state.is_single:
        dots(count, state.n_features, <const float*> x, others, out, <const singles*> NULL)
    else:
        dots(count, state.n_features, <const double*> x, others, out, <const vec*> NULL)


cdef inline void take_steps(int count, Greedy* state, Py_ssize_t item) noexcept nogil:
    """Several steps at once must begin at a multiple of BATCH, and leave the window alone."""
    cdef const Step* steps = state.steps + state.n_taken[item]
    cdef double* row = state.factor + item * state.width
    cdef Py_ssize_t shared = steps.length // BATCH * BATCH, j
    cdef const void* others[BATCH]
    cdef double entries[BATCH]
    cdef double explained[BATCH]
    cdef double x, pivot = state.pivots[item]
    cdef int m
    for m in range(count):
        others[m] = steps[m].entries
        if state.features == NULL:
            entries[m] = (<const double*> others[m])[item]
    if state.features != NULL:
        feature_dots(count, state, item, others, entries)
    for m in range(count):
        others[m] = steps[m].row
    dots(count, shared, <const double*> row, others, explained, <const vec*> NULL)
    for m in range(count):
        x = entries[m] - explained[m]
        for j in range(shared, shared + m if count > 1 else steps.length):
            x -= row[j] * steps[m].row[j]
        row[steps[m].length] = x = x * steps[m].scale
        pivot -= x * x
    if count == 1 and steps.turns != NULL:
        x = row[0]
        for j in range(steps.length):
            row[j] = steps.turns[2 * j] * row[j + 1] + steps.turns[2 * j + 1] * x
            x = steps.turns[2 * j] * x - steps.turns[2 * j + 1] * row[j + 1]
        pivot += x * x
    state.pivots[item] = pivot
    state.n_taken[item] += count


cdef double catch_up(Greedy* state, Py_ssize_t item, double bar) noexcept nogil:
    """Take steps until the item's key is true, or no higher than `bar`. Returns the higher."""
    cdef bint may_rise = state.steps[state.n_steps - 1].turns != NULL
    cdef double share, key = state.keys[item]
    while state.n_taken[item] < state.n_steps:
        if may_rise or state.n_taken[item] % BATCH or state.n_taken[item] + BATCH > state.n_steps:
            take_steps(1, state, item)
        else:
            take_steps(BATCH, state, item)
        if may_rise and state.n_taken[item] < state.n_steps:
            continue
        # A row of zeros is similar to nothing.
        share = state.pivots[item] / state.diagonal[item] if state.diagonal[item] else 1
        key = state.first_keys[item]
        if not share > state.least_share:
            key = -INFINITY
        else:
            key = key + log(share) if state.in_logs else key * share
        if key <= bar:
            break
    state.keys[item] = key
    return max(key, bar)


cdef inline double largest_of_run(const double* keys, Py_ssize_t left) noexcept nogil:
    cdef vec tops = load(keys)
    cdef double top = -INFINITY
    cdef int j
    for j in range(1, min(left, <Py_ssize_t> RUN) // LANES):
        tops = larger(load(keys + j * LANES), tops)
    for j in range(LANES):
        top = max(top, lane(tops, j))
    return top


cdef Py_ssize_t best(Greedy* state) noexcept nogil:
    """A scan of the keys in a band below the top costs less than a heap of them."""
    cdef Py_ssize_t n = (state.n_items + LINE - 1) // LINE * LINE, run, first, i, found = 0
    cdef double* keys = state.keys
    cdef double top, largest, bar = INFINITY, band = 0.05
    while True:
        top = -INFINITY
        for run in range((n + RUN - 1) // RUN):
            first = run * RUN
            largest = largest_of_run(keys + first, n - first)
            if largest > bar:
                for i in range(first, min(first + RUN, n)):
                    if keys[i] > bar:
                        bar = catch_up(state, i, bar)
                largest = largest_of_run(keys + first, n - first)
            if largest > top:
                found, top = first, largest
        while keys[found] < top:
            found += 1
        if top == -INFINITY or state.n_taken[found] == state.n_steps:
            return found
        band = min(2 * band, 1.0)
        bar = catch_up(state, found, top - band if state.in_logs else top * exp(-band))


cdef void square_rows(const Greedy* state, double* out) noexcept nogil:
    cdef const void* row
    cdef Py_ssize_t item
    for item in range(state.n_items):
        row = state.features + item * state.stride
        feature_dots(1, state, item, &row, out + item)


cdef public void fill_kernels(void* out) noexcept nogil:
    (<GreedyKernels*> out)[0] = GreedyKernels(best, square_rows)
