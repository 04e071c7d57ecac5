"""The normalisers of many groups, each with its own kernel; see job.pxd."""

import numpy as np

from dpp_ext.fitting.problem cimport ANY_SET, GIVEN_SIZE, NONEMPTY
from dpp_ext.groups cimport job
from dpp_ext.groups.job cimport (
    Directions,
    Kernels,
    Regression,
    Similarity,
    independent_room,
    regression_room,
    similar_room,
)
from dpp_ext.likelihood.rooms cimport in_doubles
from dpp_ext.linalg.dense cimport mirror
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.simd.cpu cimport lane_count
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.workspace cimport LINE, aligned

cdef Kernels kernels
load_kernels(&kernels)

DETERMINANT = job.DETERMINANT
LANES = lane_count()


def logistic(const double[:, ::1] log_odds not None, const double[::1] weights=None):
    """For independent items under no condition, with a weight for each column: each row's sum of
    log(1 + odds), and its first and second derivatives."""
    cdef Py_ssize_t row, n_rows = log_odds.shape[0], n = log_odds.shape[1]
    if not n or (weights is not None and weights.shape[0] != n):
        raise ValueError("there must be some columns, and a weight for each")
    arrays = np.empty(n_rows), np.empty((n_rows, n)), np.empty((n_rows, n))
    cdef double[::1] totals = arrays[0]
    cdef double[:, ::1] chances = arrays[1], variances = arrays[2]
    cdef const double* own = NULL if weights is None else &weights[0]
    with nogil:
        for row in range(n_rows):
            totals[row] = kernels.logistic(
                n, &log_odds[row, 0], own, &chances[row, 0], &variances[row, 0]
            )
    return arrays


def regression(
    const double[:, ::1] columns not None, const double[::1] coefficients not None,
    Py_ssize_t first, Py_ssize_t stop, const double[::1] weights=None,
):
    """For the rows `first` to `stop` of covariates, whose columns are the rows of `columns`: the
    weighted sum of log(1 + odds), and its gradient and Hessian in the coefficients."""
    cdef Py_ssize_t n = columns.shape[0]
    if not (0 < n == coefficients.shape[0] and 0 <= first < stop <= columns.shape[1]):
        raise ValueError("there must be a coefficient for each column, and some of their rows")
    if weights is not None and weights.shape[0] != stop - first:
        raise ValueError("there must be a weight for each of those rows")
    arrays = np.zeros(n), np.zeros((n, n))
    cdef double[::1] gradient = arrays[0], work = np.empty(regression_room(n) + LINE)
    cdef double[:, ::1] hessian = arrays[1]
    cdef Regression own = Regression(
        stop - first, n, columns.shape[1], &columns[0, first], &coefficients[0], NULL,
        &gradient[0], &hessian[0, 0],
    )
    cdef double total
    if weights is not None:
        own.weights = &weights[0]
    with nogil:
        total = kernels.regression(&own, aligned(&work[0]))
        mirror(n, own.hessian)
    return total, *arrays


cdef class Groups:
    """Group g has the next `lengths[g]` items, of which `sizes[g]` are chosen.

    Neighbours share a block of lanes, so they had best be of about one length. Each method returns
    first the log of each group's normaliser, and the items' chances times their groups' weights.
    """

    cdef job.Groups groups
    cdef const Py_ssize_t[::1] indptr, sizes
    cdef const double[::1] weights
    cdef Py_ssize_t n_items, longest, most

    def __cinit__(self, lengths, sizes, weights, int condition):
        cdef const Py_ssize_t[::1] own = np.ascontiguousarray(lengths, np.intp)
        cdef Py_ssize_t[::1] indptr = np.zeros(own.shape[0] + 1, np.intp)
        cdef Py_ssize_t g
        self.sizes, self.weights = np.array(sizes, np.intp), np.array(weights, np.float64)
        if not 0 < own.shape[0] == self.sizes.shape[0] == self.weights.shape[0]:
            raise ValueError("there must be some groups, each with a length, a size and a weight")
        if condition not in (ANY_SET, NONEMPTY, GIVEN_SIZE, job.DETERMINANT):
            raise ValueError(f"there is no condition {condition}")
        for g in range(own.shape[0]):
            if not (0 <= self.sizes[g] <= own[g] and 0 < own[g] < 2**28):
                raise ValueError(f"group {g} cannot have {self.sizes[g]} of {own[g]} items chosen")
            indptr[g + 1] = indptr[g] + own[g]
            self.longest, self.most = max(self.longest, own[g]), max(self.most, self.sizes[g])
        self.indptr, self.n_items = indptr, indptr[own.shape[0]]
        self.groups.count, self.groups.condition = own.shape[0], condition
        self.groups.indptr, self.groups.sizes = &self.indptr[0], &self.sizes[0]
        self.groups.weights = &self.weights[0]

    def __reduce__(self):
        sizes, weights = np.asarray(self.sizes), np.asarray(self.weights)
        return Groups, (np.diff(self.indptr), sizes, weights, self.groups.condition)

    cdef tuple prepare(self, const double[::1] log_odds, job.Groups* groups):
        if log_odds.shape[0] != self.n_items:
            raise ValueError(f"there must be {self.n_items} log odds")
        arrays = np.empty(self.groups.count), np.empty(self.n_items)
        cdef double[::1] logs = arrays[0], marginals = arrays[1]
        groups[0] = self.groups
        groups.log_odds, groups.logs, groups.marginals = &log_odds[0], &logs[0], &marginals[0]
        return arrays

    cdef tuple run(self, const double[::1] log_odds, Similarity* similarity):
        cdef job.Groups groups
        arrays = self.prepare(log_odds, &groups)
        cdef Py_ssize_t n_vectors = similar_room(
            self.longest, self.most, groups.condition, similarity.points != NULL
        ).end
        cdef double[::1] work = np.empty(in_doubles(n_vectors, lane_count()))
        similarity.in_log_bandwidth = similarity.in_strength = 0
        with nogil:
            kernels.similar(&groups, similarity, aligned(&work[0]))
        return arrays

    def independent(
        self, const double[::1] log_odds not None, const double[:, ::1] directions not None
    ):
        """Where S is the identity, under a condition. Also returns each row of `directions` times
        the Hessian in the log odds."""
        cdef job.Groups groups
        arrays = self.prepare(log_odds, &groups)
        if directions.shape[1] != self.n_items or groups.condition not in (NONEMPTY, GIVEN_SIZE):
            raise ValueError(f"this needs a condition, and directions of {self.n_items} entries")
        products = np.empty((directions.shape[0], self.n_items))
        cdef double[:, ::1] out = products
        cdef Directions along = Directions(directions.shape[0], self.n_items, NULL, NULL)
        if along.count:
            along.vectors, along.products = &directions[0, 0], &out[0, 0]
        cdef Py_ssize_t n_vectors = independent_room(self.longest, self.most, groups.condition).end
        cdef double[::1] work = np.empty(in_doubles(n_vectors, lane_count()))
        with nogil:
            kernels.independent(&groups, &along, aligned(&work[0]))
        return *arrays, products

    def with_points(
        self, const double[::1] log_odds not None, const double[:, ::1] points not None,
        double bandwidth, double strength,
    ):
        """Also returns the weighted derivatives in the log of the bandwidth and in the strength."""
        if points.shape[0] != self.n_items or not points.shape[1]:
            raise ValueError(f"there must be {self.n_items} points")
        cdef Similarity similarity = Similarity(
            NULL, NULL, 1, &points[0, 0], points.shape[1], bandwidth, strength, 0, 0
        )
        arrays = self.run(log_odds, &similarity)
        return *arrays, similarity.in_log_bandwidth, similarity.in_strength

    def with_matrix(
        self, const double[::1] log_odds not None, const double[::1] packed not None, bint keeps
    ):
        """For one S, as the rows of its lower triangle. Also returns the weighted gradients in
        those entries, as an array of blocks by entries by lanes; unless `keeps`, summed to one
        block."""
        cdef Py_ssize_t lanes = lane_count(), count = self.groups.count
        if self.n_items != count * self.longest or packed.shape[0] != triangle(self.longest):
            raise ValueError("every group must have the items of the matrix")
        gradients = np.zeros(((count + lanes - 1) // lanes if keeps else 1, packed.shape[0], lanes))
        cdef double[:, :, ::1] out = gradients
        cdef Similarity similarity = Similarity(
            &packed[0], &out[0, 0, 0], out.shape[0], NULL, 0, 1, 1, 0, 0
        )
        return *self.run(log_odds, &similarity), gradients
