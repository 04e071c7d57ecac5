# A walk over the observed sets, whether they are listed or held as a table.

from dpp_ext.likelihood.jobs cimport size_of, weight_of
from dpp_ext.likelihood.observations cimport Observations


cdef inline Py_ssize_t count_entries(const Observations* data) noexcept nogil:
    return data.sets.count if data.table == NULL else <Py_ssize_t> 1 << data.n_items


cdef inline double weight_at(const Observations* data, Py_ssize_t s) noexcept nogil:
    return weight_of(&data.sets, s) if data.table == NULL else data.table[s]


cdef inline const int* members_at(
    const Observations* data, Py_ssize_t s, int* size, int* room
) noexcept nogil:
    """The items of entry s, ascending. Those of a table are written to `room`, of N ints."""
    cdef int i, count = 0
    if data.table == NULL:
        size[0] = size_of(&data.sets, s)
        return data.sets.indices + data.sets.indptr[s]
    for i in range(data.n_items):
        room[count] = i
        count += s >> i & 1
    size[0] = count
    return room
