# A set's score in a class is the class's offset plus its log odds of the set's items. Every array
# has a row for each item and a last row for the offsets, with the classes side by side in lanes.

from dpp_ext.likelihood.sums cimport Sets

cdef struct Classes:
    Py_ssize_t n_items
    # The length of a row, in whole vectors. A class that pads it has the offset -inf.
    Py_ssize_t width
    const double* scores
    # The gradient is added here: each class's share of the sets that hold an item, and of all.
    double* counts

cdef struct MembershipKernels:
    # The weighted sum over the sets of log sum exp (scores); work holds BLOCK rows.
    double (*sums)(const Classes* classes, const Sets* sets, double* work) noexcept nogil

cdef enum:
    # The most sets that are taken together: the lanes of the widest vector.
    BLOCK = 8
