from libc.stdint cimport int64_t

from dpp_ext.likelihood.sums cimport Order, Sets, Sums

# A data set, in the form that one of the engines takes.
cdef struct Observations:
    int n_items
    # Weights of all subsets, for the tree; or NULL, and `sets` go to the lanes.
    const double* table
    Sets sets
    # The size of the largest set, or at least that.
    int largest
    double total

cdef Py_ssize_t sums_workspace(const Observations* data, int n_border, Order order) noexcept nogil

# The sums of sums.pxd as means, with whole symmetric matrices; the outputs are overwritten.
# `marginal` needs a table, and a border needs sets.
cdef double mean_sums(
    const Observations* data, const Sums* sums, bint marginal, double* work
) noexcept nogil

# The two halves of that: add one chunk of the data; divide by the total and fill in the symmetry.
cdef double add_sums(
    const Observations* data, const Sums* sums, bint marginal, Py_ssize_t first, Py_ssize_t stop,
    double* work,
) noexcept nogil
cdef void average_sums(const Observations* data, const Sums* sums) noexcept nogil

# Parts of the table, or sets: what `first` and `stop` count.
cdef Py_ssize_t count_pieces(const Observations* data) noexcept nogil

# Rough time of one `mean_sums`.
cdef double sums_nanoseconds(const Observations* data, Order order, int rank) noexcept nogil


cdef class Prepared:
    cdef Observations data
    cdef object arrays

    cdef int take_sets(
        self, const int64_t[::1] indptr, const int[::1] indices, const double[::1] weights
    ) except -1
