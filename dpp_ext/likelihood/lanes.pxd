from dpp_ext.likelihood.sums cimport Order, Sets, Sums

# `largest` is the size of the largest set, with the border.
cdef Py_ssize_t lanes_workspace(Py_ssize_t largest, Order order) noexcept nogil

# The sums of sums.pxd over a list of sets; -inf if a set with weight has a singular block.
cdef double lane_sums(const Sums* sums, const Sets* sets, double* work) noexcept nogil

# Rough cost of one set, for choosing an engine.
cdef double set_nanoseconds(double size, Order order) noexcept nogil
