"""Log-determinants on a list of sets: one for each, or their sum with its gradient."""

from libc.stdint cimport int64_t

import numpy as np

from dpp_ext.likelihood.features cimport feature_sums, features_workspace, padded_rank
from dpp_ext.likelihood.sums cimport VALUE, Features, Sets, Sums, some_sets
from dpp_ext.likelihood.lanes cimport lane_sums, lanes_workspace
from dpp_ext.likelihood.observations cimport Prepared
from dpp_ext.likelihood.weights cimport visit_by_size


cdef object choose_range(
    Prepared prepared, Py_ssize_t first, Py_ssize_t stop, double[::1] out, Sets* sets
):
    """Point `sets` at a range of the sets, counting-sorted by size; returns what it points into."""
    sets[0] = prepared.data.sets
    if prepared.data.table != NULL or out.shape[0] != sets.count:
        raise ValueError("needs a list of sets, and one output for each")
    if not 0 <= first < stop <= sets.count:
        raise ValueError(f"there are {sets.count} sets")
    cdef int64_t[::1] work = np.empty(stop - first + prepared.data.largest + 2, np.int64)
    with nogil:
        visit_by_size(sets, first, stop, prepared.data.largest, &work[0])
    sets.log_dets = &out[0]
    return work


def matrix_log_dets(
    Prepared prepared not None, const double[:, ::1] matrix not None, Py_ssize_t first,
    Py_ssize_t stop, double[::1] out not None,
):
    """Rows of the matrix past the data's items are its border."""
    cdef Sets sets
    cdef Py_ssize_t n_border = matrix.shape[0] - prepared.data.n_items
    if n_border < 0 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError("the matrix must be square, with a row for each item")
    _keep_alive = choose_range(prepared, first, stop, out, &sets)
    cdef Sums sums = Sums(VALUE, matrix.shape[0], n_border, &matrix[0, 0], NULL, NULL, NULL, NULL)
    cdef double[::1] work = np.empty(lanes_workspace(prepared.data.largest + n_border, VALUE))
    with nogil:
        lane_sums(&sums, &sets, &work[0])


cdef Features checked_features(
    Prepared prepared, const double[:, ::1] B, const double[::1] diagonal
) except *:
    if not B.shape[0] == diagonal.shape[0] == prepared.data.n_items:
        raise ValueError("the features and the diagonal need a row for each item")
    if not 0 < B.shape[1] < 2**15:
        raise ValueError("there must be from 1 to 32,767 features")
    return Features(B.shape[1], B.shape[1], &B[0, 0], &diagonal[0], NULL, NULL)


def feature_log_dets(
    Prepared prepared not None, const double[:, ::1] B not None,
    const double[::1] diagonal not None, Py_ssize_t first, Py_ssize_t stop,
    double[::1] out not None,
):
    """NaN for a set well over the rank whose diagonal is too small for Woodbury's identity."""
    cdef Sets sets
    cdef Features features = checked_features(prepared, B, diagonal)
    _keep_alive = choose_range(prepared, first, stop, out, &sets)
    cdef double[::1] work = np.empty(features_workspace(prepared.data.largest, features.rank))
    with nogil:
        feature_sums(&features, &sets, &work[0])


def add_feature_sums(
    Prepared prepared not None, const double[:, ::1] B not None, int rank,
    const double[::1] diagonal not None, Py_ssize_t first, Py_ssize_t stop,
    double[:, ::1] B_gradient not None, double[::1] diagonal_gradient not None,
):
    """The weighted sum of log det (diag(d) + B B^T) over a range of sets; adds its gradient.

    B has `padded_rank` columns, and the gradients are those of `Features`.
    """
    cdef Sets sets = prepared.data.sets
    cdef Features features = checked_features(prepared, B, diagonal)
    cdef double total
    if prepared.data.table != NULL or not 0 <= first <= stop <= sets.count:
        raise ValueError("needs a range of a list of sets")
    if not (
        B_gradient.shape[0] == diagonal_gradient.shape[0] == B.shape[0]
        and B_gradient.shape[1] == B.shape[1]
    ):
        raise ValueError("the gradients must have the shapes of the features and the diagonal")
    if rank < 1 or B.shape[1] != padded_rank(rank):
        raise ValueError("the features must be padded")
    features.rank = rank
    features.B_gradient, features.diagonal_gradient = &B_gradient[0, 0], &diagonal_gradient[0]
    cdef double[::1] work = np.empty(features_workspace(prepared.data.largest, features.rank))
    sets = some_sets(&sets, first, stop)
    with nogil:
        total = feature_sums(&features, &sets, &work[0])
    return total
