"""The log-likelihood of sets under classes of qualities, less the determinants that they share."""

import numpy as np

from dpp_ext.classes.kernels cimport BLOCK, Classes, MembershipKernels
from dpp_ext.likelihood.observations cimport Prepared
from dpp_ext.likelihood.sums cimport Sets, some_sets
from dpp_ext.simd.cpu cimport lane_count
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.workspace cimport LINE, aligned

cdef MembershipKernels kernels
load_kernels(&kernels)


cpdef Py_ssize_t padded_classes(Py_ssize_t n_classes) noexcept:
    return (n_classes + lane_count() - 1) // lane_count() * lane_count()


def add_class_sums(
    Prepared prepared not None, const double[:, ::1] scores not None, Py_ssize_t first,
    Py_ssize_t stop, double[:, ::1] counts not None,
):
    """The weighted sum of log sum exp (scores) over a range of sets; adds its gradient to `counts`.

    Both arrays are laid out as in kernels.pxd, with `padded_classes` columns.
    """
    cdef Sets sets = prepared.data.sets
    cdef Py_ssize_t n_items = prepared.data.n_items, width = scores.shape[1]
    cdef double total
    if prepared.data.table != NULL or not 0 <= first <= stop <= sets.count:
        raise ValueError("needs a range of a list of sets")
    if not (
        scores.shape[0] == counts.shape[0] == n_items + 1
        and 0 < width == counts.shape[1] == padded_classes(width)
    ):
        raise ValueError("the scores and counts need a padded row for each item, and one more")
    cdef Classes classes = Classes(n_items, width, &scores[0, 0], &counts[0, 0])
    cdef double[::1] work = np.empty(BLOCK * width + LINE)
    sets = some_sets(&sets, first, stop)
    with nogil:
        total = kernels.sums(&classes, &sets, aligned(&work[0]))
    return total
