"""The log-likelihood and its derivatives: an engine's sums, less the normaliser's."""

from libc.math cimport INFINITY, NAN
from libc.string cimport memcpy

import numpy as np

from dpp_ext.likelihood.sums cimport MOMENTS, PRODUCT, VALUE
from dpp_ext.likelihood.observations cimport (
    Prepared,
    add_sums,
    average_sums,
    count_pieces,
    mean_sums,
    sums_workspace,
)
from dpp_ext.linalg.dense cimport congruence, log_det, log_det_workspace, mirror
from dpp_ext.linalg.triangle cimport place, triangle

# Keeps the moments' p^2 / 2 entries, and every index into them, within 64 bits.
cdef enum:
    LARGEST_WITH_MOMENTS = 10000


cdef inline Py_ssize_t normaliser_workspace(Py_ssize_t n) noexcept nogil:
    """The inverse, and then room for `log_det`, or for a product and `congruence`."""
    return n * n + max(log_det_workspace(n), 2 * n * n)


cdef Py_ssize_t likelihood_workspace(
    const Observations* data, int n_border, Order order
) noexcept nogil:
    return max(sums_workspace(data, n_border, order), normaliser_workspace(data.n_items + n_border))


cdef double log_likelihood(
    const Observations* data, const Sums* sums, double* hessian, double* work
) noexcept nogil:
    return normalise(mean_sums(data, sums, False, work), sums, hessian, work)


cdef double normalise(double mean, const Sums* sums, double* hessian, double* work) noexcept nogil:
    cdef Py_ssize_t i, n = sums.size
    cdef double* R = work
    cdef double* rest = R + n * n
    if not mean > -INFINITY:
        return -INFINITY
    memcpy(R, sums.matrix, n * n * sizeof(double))
    for i in range(n - sums.n_border):
        R[i * n + i] += 1
    cdef double normaliser = log_det(n, sums.n_border, R, sums.order != VALUE, rest)
    if normaliser == -INFINITY:
        return NAN
    if sums.order != VALUE:
        # Gauss-Jordan inverses are symmetric only to rounding.
        mirror(n, R)
        for i in range(n * n):
            sums.gradient[i] -= R[i]
    if sums.order == PRODUCT:
        congruence(n, n, R, sums.direction, rest, rest + n * n)
        mirror(n, rest)
        for i in range(n * n):
            sums.product[i] = rest[i] - sums.product[i]
    elif sums.order == MOMENTS and hessian != NULL:
        update_moments(n, sums.moments, -1, R, R, rest)
        hessian_from_moments(n, sums.moments, hessian)
    return mean - normaliser


cdef void update_moments(
    int n, double* moments, double scale, const double* x, const double* y, double* work
) noexcept nogil:
    cdef Py_ssize_t i, j, c, d, p = triangle(n)
    cdef double* packed_x = work
    cdef double* packed_y = work + p
    cdef double x_c, y_c
    for i in range(n):
        for j in range(i + 1):
            packed_x[triangle(i) + j], packed_y[triangle(i) + j] = x[i * n + j], y[i * n + j]
    for c in range(p):
        x_c, y_c = scale / 2 * packed_x[c], scale / 2 * packed_y[c]
        for d in range(c + 1):
            moments[d] += x_c * packed_y[d] + y_c * packed_x[d]
        moments += c + 1


cdef void hessian_from_moments(int n, const double* moments, double* hessian) noexcept nogil:
    # At a constant size the compiler works out every index.
    if n == 3:
        fill_hessian(3, moments, hessian)
    elif n == 4:
        fill_hessian(4, moments, hessian)
    else:
        fill_hessian(n, moments, hessian)


cdef inline void fill_hessian(int n, const double* moments, double* hessian) noexcept nogil:
    cdef Py_ssize_t i, j, k, m, ik, jk, p = triangle(n)
    cdef double* row = hessian
    cdef double* entry
    cdef double scale
    for i in range(n):
        for j in range(i, n):
            # An off-diagonal parameter stands for two entries.
            scale = -1 if i == j else -2
            entry = row
            for k in range(i + 1):
                ik, jk = place(i, k), place(j, k)
                entry[0] = scale * moments[place(ik, jk)]
                for m in range(k + 1, n if k < i else j + 1):
                    entry[m - k] = scale * (
                        moments[place(ik, place(j, m))] + moments[place(place(i, m), jk)]
                    )
                entry += n - k
            row += p
    mirror(p, hessian)


cdef class Evaluation:
    """One evaluation at L, whose chunks may be summed on several threads.

    `add` returns a chunk's sums as one flat array, and `finish` takes their total.
    """

    cdef Prepared prepared
    cdef Sums sums
    cdef const double[:, ::1] L, V
    cdef readonly Py_ssize_t n_sums

    def __cinit__(
        self, Prepared prepared not None, Order order, const double[:, ::1] L not None,
        const double[:, ::1] V=None,
    ):
        cdef Py_ssize_t n = prepared.data.n_items
        if not VALUE <= order <= MOMENTS or L.shape[0] != n or L.shape[1] != n:
            raise ValueError(f"needs a known order and an {n} by {n} matrix")
        if order == PRODUCT and (V is None or V.shape[0] != n or V.shape[1] != n):
            raise ValueError(f"the direction must be {n} by {n}")
        if order == MOMENTS and n > LARGEST_WITH_MOMENTS:
            raise ValueError(f"{n} items are too many for a Hessian")
        self.prepared, self.L, self.V = prepared, L, V
        self.sums = Sums(order, n, 0, &L[0, 0], NULL, NULL, NULL, NULL)
        self.n_sums = 2 if order == VALUE else 2 + n * n
        if order == PRODUCT:
            self.sums.direction = &V[0, 0]
            self.n_sums += n * n
        elif order == MOMENTS:
            self.n_sums += triangle(triangle(n))

    cdef Sums point_into(self, double* flat) noexcept nogil:
        cdef Sums sums = self.sums
        if sums.order != VALUE:
            sums.gradient = flat + 1
            sums.product = sums.moments = sums.gradient + <Py_ssize_t> sums.size * sums.size
        return sums

    def add(self, Py_ssize_t first, Py_ssize_t stop):
        cdef const Observations* data = &self.prepared.data
        if not 0 <= first <= stop <= count_pieces(data):
            raise ValueError(f"the data have only {count_pieces(data)} pieces")
        totals = np.zeros(self.n_sums)
        cdef double[::1] flat = totals
        cdef double[::1] work = np.empty(sums_workspace(data, 0, self.sums.order))
        cdef Sums sums = self.point_into(&flat[0])
        with nogil:
            flat[0] = add_sums(data, &sums, False, first, stop, &work[0])
        return totals

    def finish(self, totals):
        """The value, the gradient, and the product or Hessian; None for what was not asked."""
        cdef double[::1] flat = totals
        if flat is None or flat.shape[0] != self.n_sums:
            raise ValueError(f"expected {self.n_sums} sums")
        cdef Sums sums = self.point_into(&flat[0])
        cdef Py_ssize_t n = sums.size
        cdef double[::1] work = np.empty(normaliser_workspace(n))
        cdef double[:, ::1] hessian
        cdef double* hessian_start = NULL
        cdef double value
        gradient = second = None
        if sums.order != VALUE:
            gradient = totals[1:1 + n * n].reshape(n, n)
        if sums.order == PRODUCT:
            second = totals[1 + n * n:1 + 2 * n * n].reshape(n, n)
        elif sums.order == MOMENTS:
            hessian = second = np.empty((triangle(n), triangle(n)))
            hessian_start = &hessian[0, 0]
        with nogil:
            average_sums(&self.prepared.data, &sums)
            value = normalise(flat[0] / self.prepared.data.total, &sums, hessian_start, &work[0])
        return value, gradient, second
