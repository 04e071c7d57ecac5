# A walk over the observed sets, whether they are listed or held as a table.

from libc.math cimport INFINITY

from dpp_ext.likelihood.sums cimport size_of, weight_of
from dpp_ext.likelihood.observations cimport Observations
from dpp_ext.likelihood.weights cimport total_weight


cdef inline Py_ssize_t count_entries(const Observations* data) noexcept nogil:
    return data.sets.count if data.table == NULL else <Py_ssize_t> 1 << data.n_items


cdef inline double weight_at(const Observations* data, Py_ssize_t s) noexcept nogil:
    return weight_of(&data.sets, s) if data.table == NULL else data.table[s]


cdef inline bint holds(const Observations* data, Py_ssize_t s, int item) noexcept nogil:
    cdef Py_ssize_t at
    cdef bint found = False
    if data.table != NULL:
        return s >> item & 1
    for at in range(data.sets.indptr[s], data.sets.indptr[s + 1]):
        found |= data.sets.indices[at] == item
    return found


cdef inline int list_items(int n, Py_ssize_t subset, int* items) noexcept nogil:
    """Returns how many there are; `items` has room for n."""
    cdef int i, size = 0
    for i in range(n):
        items[size] = i
        size += subset >> i & 1
    return size


cdef inline const int* members_at(
    const Observations* data, Py_ssize_t s, int* size, int* room
) noexcept nogil:
    """The items of entry s, ascending. Those of a table are written to `room`, of N ints."""
    if data.table == NULL:
        size[0] = size_of(&data.sets, s)
        return data.sets.indices + data.sets.indptr[s]
    size[0] = list_items(data.n_items, s, room)
    return room


cdef inline bint take_table(Observations* data, const double* table) noexcept nogil:
    """Make this the data; false unless its weights are finite, none negative and some positive."""
    data.table = table
    data.total = total_weight(table, count_entries(data))
    return 0 < data.total < INFINITY
