"""Polar coordinates for L = diag(d) + B B^T.

The likelihood is stiff in an item's length, which sets its marginal, and soft in its direction, so
a straight step in B soon leaves the ridge. Item i therefore has a direction x and a log length u,
and column a has a log scale v, which also puts an eigenvalue 1 of K within a few steps:

    (b, t)_a = exp(u + v_a) x_a / |x|,   d = t^2 + floor |b|^2 + least.

The parameters are N rows (x, u) of r + 2 numbers, and then the row (v, 0).
"""

from libc.math cimport exp, sqrt

import numpy as np

# The likelihood can rise for ever as a column grows, until rounding passes for a gain. A charge of
# this times the sum of B's squares outweighs the rounding, and costs under 1e-6 for each column.
cdef double RIDGE = 1e-13


cdef inline double inner(Py_ssize_t n, const double* x, const double* y) noexcept nogil:
    """For rows so short that a call would cost more than the sum."""
    cdef double even = 0, odd = x[n - 1] * y[n - 1] if n & 1 else 0
    cdef Py_ssize_t j
    for j in range(n // 2):
        even += x[2 * j] * y[2 * j]
        odd += x[2 * j + 1] * y[2 * j + 1]
    return even + odd


cdef class Polar:
    """`unfold` fills in `B`, `t` and `d`. The caller may change `floors` and `least` in place."""

    cdef readonly object B, t, d, floors, least
    cdef Py_ssize_t n, rank
    cdef double[:, ::1] features
    cdef double[::1] roots, diagonal, shares, lowest, scales, inverse_squares, units, row

    def __cinit__(self, Py_ssize_t n, Py_ssize_t rank):
        if n < 1 or rank < 1:
            raise ValueError("needs some items, and a positive rank")
        self.n, self.rank = n, rank
        self.features = self.B = np.zeros((n, rank))
        self.roots, self.diagonal = self.t, self.d = np.zeros(n), np.zeros(n)
        self.shares, self.lowest = self.floors, self.least = np.zeros(n), np.zeros(n)
        self.scales, self.inverse_squares = np.zeros((2, n))
        self.units, self.row = np.zeros((2, rank + 1))

    cdef int check(self, const double[::1] flat) except -1:
        if flat.shape[0] != (self.n + 1) * (self.rank + 2):
            raise ValueError("needs a row of rank + 2 parameters for each item, and one more")
        return 0

    def unfold(self, const double[::1] flat not None):
        """Returns the charge on B, which `pull_back` takes as subtracted from the value."""
        cdef Py_ssize_t i, a, r = self.rank
        cdef double* units = &self.units[0]
        cdef const double* x
        cdef double* b
        cdef double scale, square, total = 0
        self.check(flat)
        with nogil:
            for a in range(r + 1):
                units[a] = exp(flat[self.n * (r + 2) + a])
            for i in range(self.n):
                x, b = &flat[i * (r + 2)], &self.features[i, 0]
                self.inverse_squares[i] = 1 / inner(r + 1, x, x)
                self.scales[i] = scale = exp(x[r + 1]) * sqrt(self.inverse_squares[i])
                for a in range(r):
                    b[a] = scale * units[a] * x[a]
                self.roots[i] = scale * units[r] * x[r]
                square = inner(r, b, b)
                self.diagonal[i] = (
                    self.roots[i] * self.roots[i] + self.shares[i] * square + self.lowest[i]
                )
                total += square
        return RIDGE * total

    def pull_back(
        self, double[::1] flat not None, const double[:, ::1] in_B not None,
        const double[::1] in_d not None,
    ):
        """Overwrite the parameters that were last unfolded with the gradient in them."""
        cdef Py_ssize_t i, a, r = self.rank
        self.check(flat)
        if not (in_B.shape[0] == in_d.shape[0] == self.n and in_B.shape[1] == r):
            raise ValueError("the derivatives must have the shapes of B and d")
        cdef double* in_v = &flat[self.n * (r + 2)]
        cdef double* in_x = &self.row[0]
        cdef const double* units = &self.units[0]
        cdef const double* b
        cdef const double* in_b
        cdef double* x
        cdef double along, floor, scale
        with nogil:
            for a in range(r + 2):
                in_v[a] = 0
            for i in range(self.n):
                x, b, in_b = &flat[i * (r + 2)], &self.features[i, 0], &in_B[i, 0]
                floor, scale = 2 * (self.shares[i] * in_d[i] - RIDGE), self.scales[i]
                for a in range(r):
                    in_x[a] = scale * units[a] * (in_b[a] + floor * b[a])
                in_x[r] = scale * units[r] * 2 * self.roots[i] * in_d[i]
                x[r + 1] = inner(r + 1, x, in_x)
                along = x[r + 1] * self.inverse_squares[i]
                for a in range(r + 1):
                    in_v[a] += x[a] * in_x[a]
                    x[a] = in_x[a] - along * x[a]
