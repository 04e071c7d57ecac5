# An embedder's `Data`, checked and put in the form that an engine takes.

from libc.limits cimport INT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memset

from dpp_ext.embedding.types cimport Data
from dpp_ext.likelihood.sums cimport GRADIENT, Sets, size_of, weight_of
from dpp_ext.likelihood.lanes cimport set_nanoseconds
from dpp_ext.likelihood.observations cimport Observations
from dpp_ext.likelihood.tree cimport ALWAYS_TREE_ITEMS, MAX_TABLE_ITEMS, tree_nanoseconds
from dpp_ext.likelihood.weights cimport total_weight, visit_by_size
from dpp_ext.workspace cimport carve

cdef enum:
    LARGEST_TABULATED = 22


cdef inline bint has_sound_sizes(ptrdiff_t n, ptrdiff_t n_sets, ptrdiff_t most) noexcept nogil:
    return 0 <= n_sets <= INT_MAX and 1 <= n <= (most if n_sets else min(most, MAX_TABLE_ITEMS))


cdef inline bint is_worth_a_table(ptrdiff_t n, ptrdiff_t n_sets) noexcept nogil:
    """Judged by the sizes alone, so that the workspace is known before the sets are."""
    return n <= ALWAYS_TREE_ITEMS or (
        n <= LARGEST_TABULATED
        and tree_nanoseconds(n, GRADIENT) < n_sets * set_nanoseconds(n / 3.0, GRADIENT)
    )


# The doubles that an engine needs. It looks only at the data's sizes, and whether `table` is NULL.
ctypedef Py_ssize_t (*Measure)(const Observations* data, int option) noexcept nogil


cdef inline Py_ssize_t data_workspace(
    ptrdiff_t n, ptrdiff_t n_sets, Measure measure, int option
) noexcept nogil:
    """Enough for `observe` and then the engine, whichever that turns out to be."""
    cdef Observations data = Observations(n, NULL, Sets(n_sets, NULL, NULL, NULL, NULL, NULL), n, 1)
    cdef Py_ssize_t by_lanes = n_sets + n + 2 + measure(&data, option) if n_sets else 0
    if n_sets and not is_worth_a_table(n, n_sets):
        return by_lanes
    data.table = &data.total
    return max(by_lanes, (<Py_ssize_t> 1 << n if n_sets else 0) + measure(&data, option))


cdef inline bint lists_sound_sets(const Data* given) noexcept nogil:
    cdef Py_ssize_t s, at
    cdef int previous
    cdef bint sound = True
    if given.table != NULL or given.indptr == NULL or given.indices == NULL or given.indptr[0] < 0:
        return False
    for s in range(given.n_sets):
        if not given.indptr[s] <= given.indptr[s + 1] <= given.indptr[s] + given.n_items:
            return False
        previous = -1
        for at in range(given.indptr[s], given.indptr[s + 1]):
            sound &= previous < given.indices[at]
            previous = given.indices[at]
        sound &= previous < given.n_items
    return sound


cdef inline double* tabulate(const Sets* sets, Py_ssize_t n, double** cursor) noexcept nogil:
    cdef double* table = carve(cursor, <Py_ssize_t> 1 << n)
    cdef Py_ssize_t s, at, subset
    memset(table, 0, sizeof(double) << n)
    for s in range(sets.count):
        subset = 0
        for at in range(sets.indptr[s], sets.indptr[s + 1]):
            subset |= 1 << sets.indices[at]
        table[subset] += weight_of(sets, s)
    return table


cdef inline bint observe(const Data* given, Observations* data, double** cursor) noexcept nogil:
    """Fill `data`, or return false if `given` is unsound or has no weight."""
    cdef Py_ssize_t n = given.n_items, count = given.n_sets
    cdef Sets sets = Sets(count, given.indptr, given.indices, given.weights, NULL, NULL)
    data[0] = Observations(n, given.table, sets, n, count)
    if count == 0:
        data.total = 0 if given.table == NULL else total_weight(given.table, <Py_ssize_t> 1 << n)
    elif not lists_sound_sets(given):
        return False
    else:
        if given.weights != NULL:
            data.total = total_weight(given.weights, count)
        if is_worth_a_table(n, count):
            data.table = tabulate(&sets, n, cursor)
        else:
            visit_by_size(&data.sets, 0, count, n, <int64_t*> carve(cursor, count + n + 2))
    return 0 < data.total < INFINITY and 1 / data.total < INFINITY


cdef inline bint has_empty_set(const Observations* data) noexcept nogil:
    cdef Py_ssize_t s
    if data.table != NULL:
        return data.table[0] > 0
    for s in range(data.sets.count):
        if size_of(&data.sets, s) == 0 and weight_of(&data.sets, s) > 0:
            return True
    return False
