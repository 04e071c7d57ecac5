"""How far each entry ranges over the kernels whose likelihood is near the top.

Those kernels may form several islands, around maxima with other signs, and an island may have
several ridges. So for few items each end is tried again from rival maxima and from nearly
independent items, and every kernel met on the way, with its signs aligned to the estimate, widens
every entry that it can.
"""

from libc.math cimport INFINITY, NAN, fabs, isnan, sqrt
from libc.string cimport memcpy

import numpy as np

from dpp_ext.fitting.factor cimport climb
from dpp_ext.fitting.maximise cimport MAX_FIT_ITEMS
from dpp_ext.fitting.problem cimport STALLED, Objective, Outcome, Settings
from dpp_ext.fitting.search cimport Search, begin_search, carve_search, run_search
from dpp_ext.inference.profile cimport End, Profile, carve_profile, entries_of, position_of, walk
from dpp_ext.likelihood.observations cimport Prepared
from dpp_ext.paper.alignment cimport nearest_signs, signs_workspace
from dpp_ext.watch cimport Watcher
from dpp_ext.workspace cimport carve, carved

cdef enum:
    LARGEST_WHOLE = 10
    STEPS_IN_A_CLIMB = 500

# A climb stops once its steps gain less than this in the total log-likelihood.
cdef double TOLERANCE = 2e-3
cdef double SEARCH_EFFORT = 2
# Maxima whose drops are closer than this count as one.
cdef double SAME_DROP = 0.03
# Up to here the islands are searched, and the entries' extents depend on one another.
MAX_WHOLE_ITEMS = LARGEST_WHOLE

cdef struct Survey:
    int n
    Objective objective
    Search search
    Profile profile
    # The estimate as K, just inside the kernels that have an L if need be, and as it is profiled.
    double* centre
    double* reference
    double* start
    double* signs
    # Each 2 by N by N, the lower ends first; only the upper triangles are used.
    double* allowed
    double* extents
    const double* guesses
    # The least drop allowed once a rival maximum lies within it.
    double contested


cdef void carve_survey(Survey* survey, double** cursor) noexcept nogil:
    cdef int n = survey.n
    carve_search(&survey.search, &survey.objective, cursor)
    carve_profile(&survey.profile, n, cursor)
    survey.centre = carve(cursor, n * n)
    survey.reference = carve(cursor, n * n)
    survey.start = carve(cursor, n * n)
    survey.signs = carve(cursor, n + signs_workspace(LARGEST_WHOLE))
    survey.allowed = carve(cursor, 2 * n * n)
    survey.extents = carve(cursor, 2 * n * n)


cdef void find_signs(Survey* survey, const double* A) noexcept nogil:
    """The signs that bring A nearest to the reference; with many items, those that it has."""
    cdef int i, n = survey.n
    if n <= LARGEST_WHOLE:
        nearest_signs(n, A, survey.reference, survey.signs, survey.signs + n)
        return
    for i in range(n):
        survey.signs[i] = 1


cdef inline void widen(Survey* survey, int i, int j, double entry, double drop) noexcept nogil:
    cdef int low = i * survey.n + j, high = low + survey.n * survey.n
    if fabs(entry) > survey.profile.horizon:
        entry *= INFINITY
    if drop <= survey.allowed[low] and entry < survey.extents[low]:
        survey.extents[low] = entry
    if drop <= survey.allowed[high] and entry > survey.extents[high]:
        survey.extents[high] = entry


cdef void visit(void* owner, const double* K, double drop) noexcept nogil:
    cdef Survey* survey = <Survey*> owner
    cdef int i, j, n = survey.n
    cdef const double* A = entries_of(&survey.profile, K) if n <= LARGEST_WHOLE else NULL
    if A == NULL:
        return
    find_signs(survey, A)
    for i in range(n):
        for j in range(i, n):
            widen(survey, i, j, survey.signs[i] * survey.signs[j] * A[i * n + j], drop)


cdef void pull_inside(const Survey* survey, const double* K, double* out) noexcept nogil:
    """Shrink K by so little that the likelihood hardly falls, but enough that it has an L."""
    shrink(survey, K, min(max(0.02 / survey.profile.n_samples, 1e-9), 1e-3), out)


cdef void shrink(const Survey* survey, const double* K, double share, double* out) noexcept nogil:
    cdef int i
    for i in range(survey.n * survey.n):
        out[i] = K[i] * (1 - share if survey.profile.horizon < INFINITY else 1)


cdef bint take_estimate(Survey* survey, const double* K) noexcept nogil:
    """Start the extents from it; one with no L is at once beyond the horizon."""
    cdef int i, j, n = survey.n
    pull_inside(survey, K, survey.centre)
    cdef const double* A = entries_of(&survey.profile, survey.centre)
    if A == NULL:
        return False
    for i in range(n * n):
        survey.reference[i] = survey.extents[i] = survey.extents[n * n + i] = A[i]
    shrink(survey, K, 1e-12, survey.start)
    A = entries_of(&survey.profile, survey.start)
    for i in range(n if A != NULL else 0):
        for j in range(i, n):
            widen(survey, i, j, A[i * n + j], 0)
    return True


cdef double find_top(Survey* survey) noexcept nogil:
    """Also finds the rivals; returns how far the estimate, if merely local, is below the best."""
    cdef Search* search = &survey.search
    cdef Profile* profile = &survey.profile
    cdef Settings settings = Settings(True, True, STEPS_IN_A_CLIMB, SEARCH_EFFORT, 0)
    cdef Outcome outcome = Outcome(NAN, STALLED, 0, 0, 0, 0, 0)
    cdef int i, n = survey.n
    begin_search(search, 0)
    if 2 < n <= LARGEST_WHOLE:
        run_search(search, &settings, survey.start, &outcome, profile.watch)
    # The factor would keep an item that was never seen at zero.
    for i in range(n):
        search.factor.frequencies[i] = search.factor.frequencies[i] or 1 / (profile.n_samples + 1)
    search.factor.ascent.max_iter = STEPS_IN_A_CLIMB
    search.factor.ascent.tolerance = TOLERANCE / max(profile.n_samples, 100.0)
    search.factor.ascent.bar = -INFINITY
    climb(&search.factor, survey.start, 0, &search.random, profile.watch)
    profile.top = search.factor.ascent.value
    cdef double own = profile.top
    # The search gives up on a climb that will not win, so its values may be far too low.
    for i in range(search.n_maxima):
        climb(&search.factor, search.maxima[i], 0.03, &search.random, profile.watch)
        search.values[i] = search.factor.ascent.value
        profile.top = max(profile.top, search.values[i])
    return (profile.top - own) * profile.n_samples


cdef void allow_for_rivals(Survey* survey, double shortfall) noexcept nogil:
    """The truth may lie on a lower island, and the estimate itself may be `shortfall` below."""
    cdef int slot, place, n = survey.n
    cdef bint is_contested = shortfall > SAME_DROP, is_frequency
    for slot in range(survey.search.n_maxima):
        is_contested |= SAME_DROP < drop_of_rival(survey, slot) < survey.contested
    for place in range(2 * n * n):
        is_frequency = place % (n * n) % (n + 1) == 0 and not survey.profile.of_ensemble
        if is_contested and not is_frequency:
            survey.allowed[place] = max(survey.allowed[place], survey.contested)
        survey.allowed[place] += shortfall


cdef void take_rivals(Survey* survey) noexcept nogil:
    """Align the search's maxima to the estimate, and let them widen the extents."""
    cdef int slot, i, j, n = survey.n
    cdef double* K
    cdef const double* A
    for slot in range(survey.search.n_maxima):
        K = survey.search.maxima[slot]
        pull_inside(survey, K, K)
        A = entries_of(&survey.profile, K)
        find_signs(survey, <const double*> K if A == NULL else A)
        for i in range(n):
            for j in range(n):
                K[i * n + j] *= survey.signs[i] * survey.signs[j]
        visit(survey, K, drop_of_rival(survey, slot))


cdef inline double drop_of_rival(const Survey* survey, int slot) noexcept nogil:
    return (survey.profile.top - survey.search.values[slot]) * survey.profile.n_samples


cdef double* choose_end(Survey* survey, int i, int j, int side) noexcept nogil:
    """Make this end the profile's; returns its place among the extents."""
    cdef int n = survey.n, place = (side > 0) * n * n + i * n + j
    cdef End* end = &survey.profile.end
    cdef double floor = 1 / (survey.profile.n_samples + 1), scale = 0
    cdef double p = survey.centre[i * n + i], q = survey.centre[j * n + j]
    if survey.profile.of_ensemble:
        scale = sqrt((p + floor) / (1 - p + floor) * (q + floor) / (1 - q + floor))
    end[0] = End(i, j, side, scale, survey.allowed[place], 0)
    end.origin = position_of(end, survey.reference[i * n + j])
    return survey.extents + place


cdef void follow(Survey* survey, const double* start, double aim, bint known) noexcept nogil:
    cdef Profile* profile = &survey.profile
    cdef int i = profile.end.i, j = profile.end.j
    cdef double entry = walk(profile, start, aim, known)
    if isnan(entry):
        return
    # A walk from the estimate that ends on a mirror image has crossed the line where alignment
    # flips the entry, and it is not known where. So both signs count.
    if not known:
        widen(survey, i, j, entry, profile.end.allowed)
    cdef const double* A = entries_of(profile, profile.K)
    if A != NULL:
        find_signs(survey, A)
        widen(survey, i, j, survey.signs[i] * survey.signs[j] * entry, profile.end.allowed)


cdef void walk_from_estimate(Survey* survey, int i, int j, int side) noexcept nogil:
    cdef double* extent = choose_end(survey, i, j, side)
    cdef End* end = &survey.profile.end
    cdef double guess = survey.reference[i * survey.n + j] + side * survey.guesses[i * survey.n + j]
    if fabs(extent[0]) < INFINITY:
        follow(survey, survey.centre, min(position_of(end, guess), end.origin + 2), False)


cdef void try_again(Survey* survey, const double* start, const double* extent) noexcept nogil:
    if fabs(extent[0]) < INFINITY:
        follow(survey, start, position_of(&survey.profile.end, extent[0]), True)


cdef void walk_from_rivals(Survey* survey, int i, int j, int side) noexcept nogil:
    cdef double* extent = choose_end(survey, i, j, side)
    cdef int slot, a, n = survey.n
    for slot in range(survey.search.n_maxima):
        if SAME_DROP < drop_of_rival(survey, slot) < survey.profile.end.allowed:
            try_again(survey, survey.search.maxima[slot], extent)
    for a in range(n * n):
        survey.start[a] = survey.centre[a] if a % (n + 1) == 0 else 0
    try_again(survey, survey.start, extent)
    if i != j:
        memcpy(survey.start, survey.centre, n * n * sizeof(double))
        survey.start[i * n + j] = survey.start[j * n + i] = -survey.start[i * n + j]
        try_again(survey, survey.start, extent)


cdef void measure(Survey* survey, const Py_ssize_t[:, ::1] entries) noexcept nogil:
    cdef Py_ssize_t entry
    cdef int side
    allow_for_rivals(survey, find_top(survey))
    take_rivals(survey)
    for entry in range(entries.shape[0]):
        # Seeded by the entry, so that it does not matter which others are asked for.
        survey.search.random = entries[entry, 0] * survey.n + entries[entry, 1]
        for side in range(-1, 2, 2):
            walk_from_estimate(survey, entries[entry, 0], entries[entry, 1], side)
    for entry in range(entries.shape[0] if 2 < survey.n <= LARGEST_WHOLE else 0):
        for side in range(-1, 2, 2):
            walk_from_rivals(survey, entries[entry, 0], entries[entry, 1], side)


def find_extents(
    Prepared prepared not None, const double[:, ::1] K not None, int condition, bint of_ensemble,
    bint may_be_unbounded, const double[:, :, ::1] allowed not None, double contested,
    const double[:, ::1] guesses not None, const Py_ssize_t[:, ::1] entries not None, report=None,
):
    """The least and greatest values of the entries (i, j), i <= j, of L or K: 2 by len(entries).

    K is the estimate. `allowed`, 2 by N by N, is the drop in the total log-likelihood at each end,
    raised to `contested` if a rival is that near; `guesses` are roughly the half widths.
    """
    cdef Py_ssize_t n = prepared.data.n_items
    rows, columns = np.asarray(entries).T
    if not (
        n <= MAX_FIT_ITEMS and np.isfinite(K).all()
        and np.shape(K) == np.shape(guesses) == (n, n) and np.shape(allowed) == (2, n, n)
        and ((rows >= 0) & (rows <= columns) & (columns < n)).all()
    ):
        raise ValueError("the kernel, drops, guesses or entries do not fit the data")
    cdef Survey survey
    cdef Profile* profile = &survey.profile
    cdef Watcher watcher = Watcher(report)
    cdef double* cursor = NULL
    survey.n, survey.guesses, survey.contested = n, &guesses[0, 0], contested
    survey.objective = Objective(&prepared.data, condition, NULL, NULL)
    carve_survey(&survey, &cursor)
    cdef double[::1] work = np.empty(carved(cursor))
    cursor = &work[0]
    carve_survey(&survey, &cursor)
    profile.objective, profile.factor = &survey.objective, &survey.search.factor
    profile.random, profile.watch = &survey.search.random, &watcher.watch
    profile.of_ensemble, profile.n_samples = of_ensemble, prepared.data.total
    profile.visit, profile.owner = visit, &survey
    # Out there, a hundredth of an empty set is expected: the likelihood is that of the limit.
    profile.horizon = min(100 * max(profile.n_samples, 100.0), 1e8)
    if not (of_ensemble and may_be_unbounded):
        profile.horizon = INFINITY

    memcpy(survey.allowed, &allowed[0, 0, 0], 2 * n * n * sizeof(double))
    if not take_estimate(&survey, &K[0, 0]):
        raise ValueError("K has an eigenvalue 1, which these data rule out")
    with nogil:
        measure(&survey, entries)
    watcher.raise_if_stopped()
    return np.asarray(<double[:2, :n, :n]> survey.extents)[:, rows, columns]
