from libc.stdint cimport int64_t


# Raises unless `indptr` rises from 0 to the number of indices.
cdef Py_ssize_t count_sets(const int64_t[::1] indptr, Py_ssize_t n_indices) except -1
