"""Samplers that decide each item in turn, given those before it, and assume no symmetry."""

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY, expm1, fabs, log, log1p
from libc.string cimport memcpy

from dpp_ext.linalg.arrays cimport square_size
from dpp_ext.linalg.dense cimport dot, multiply
from dpp_ext.linalg.lapack cimport gemm, gemv, getrf, getri
from dpp_ext.nonsymmetric.elimination cimport eliminate, elimination_workspace
from dpp_ext.sampling.bernoulli cimport Trials, fill_hazards, first_beyond
from dpp_ext.sampling.common cimport INTERRUPTED, NOT_ORTHONORMAL, bitgen_t, uniform
from dpp_ext.sampling.drawing cimport Sampler
from dpp_ext.watch cimport Watch, should_stop

import numpy as np


def chances_in_turn(const double[:, ::1] K not None, double level):
    """Each item's chance, given that of those before it just the ones above `level` are drawn."""
    cdef Py_ssize_t n = square_size(K)
    cdef double[:, ::1] copy = np.array(K)
    cdef double[::1] chances = np.empty(n), levels = np.full(n, level)
    cdef double[::1] work = np.empty(elimination_workspace(n))
    if n:
        with nogil:
            eliminate(n, &copy[0, 0], &levels[0], &chances[0], &work[0], NULL)
    return np.asarray(chances)


@cython.final
cdef class DenseSampler(Sampler):
    """Draws from a marginal kernel, in 2n³/3 operations."""

    cdef const double[:, ::1] K
    cdef double[::1] hazards
    cdef bint nonempty

    def __cinit__(self, const double[:, ::1] K not None, bint nonempty=False):
        cdef double[::1] chances
        self.K, self.nonempty, self.room = K, nonempty, square_size(K)
        self.workspace = self.room * (self.room + 2) + elimination_workspace(self.room)
        if not self.room:
            raise ValueError("K must not be empty")
        if nonempty:
            # What follows a certain item is not a number, and is never reached.
            chances = np.nan_to_num(chances_in_turn(K, INFINITY)).clip(0, 1)
            self.hazards = np.empty(self.room + 1)
            fill_hazards(&chances[0], self.room, &self.hazards[0])
            if not self.hazards[self.room] > 0:
                raise ValueError("every draw is empty")

    cdef Py_ssize_t draw(self, bitgen_t* rng, double* work, int* out, Watch* watch) noexcept nogil:
        cdef Py_ssize_t n = self.room, first = -1, size = 0, i
        cdef double* levels = work + n * n
        cdef double* chances = levels + n
        cdef Trials trials
        if self.nonempty:
            trials, first = Trials(n, NULL, &self.hazards[0]), n
            while first == n:
                first = first_beyond(&trials, 0, -log1p(uniform(rng) * expm1(-self.hazards[n])))
        for i in range(n):
            levels[i] = uniform(rng) if i > first else INFINITY if i < first else -INFINITY
        memcpy(work, &self.K[0, 0], n * n * sizeof(double))
        if not eliminate(n, work, levels, chances, chances + n, watch):
            return INTERRUPTED
        for i in range(n):
            out[size] = i
            size += levels[i] < chances[i]
        return size


cdef struct Walk:
    bitgen_t* rng
    Watch* watch
    # The hazard, or minus the log of the chance of no item, that is left before one is taken.
    double level
    # W given the outcomes so far, and room for two more such matrices and three vectors.
    double* core
    int* out
    Py_ssize_t size


@cython.final
cdef class FactoredSampler(Sampler):
    """Draws from K = diag(d / (1 + d)) + X W Xᵀ, where X has r columns.

    An outcome changes only the r by r matrix W (Han, Gartrell, Gillenwater, Dohmatob and Karbasi
    2022). A run of items is empty with the chance det(I − W G) / Π (1 + d), where G is the sum of
    (1 + d) x xᵀ over its rows x. So a tree of runs finds the next item in r³ log N operations.
    `nonempty_chance` is P(Y ≠ ∅), to draw given that.
    """

    cdef const double[:, ::1] rows, core
    cdef const double[::1] odds
    # G and the sum of log(1 + d) for each run. Run 1 is all the items, and run i has the halves
    # 2i and 2i + 1, down to the leaves.
    cdef double[:, :, ::1] grams
    cdef double[::1] own_hazards
    cdef Py_ssize_t n_leaves
    cdef double nonempty_chance

    def __cinit__(
        self, const double[:, ::1] rows not None, const double[:, ::1] core not None,
        const double[::1] odds not None, double nonempty_chance=0,
    ):
        cdef Py_ssize_t n = rows.shape[0], r = square_size(core), leaf, run
        if not (0 < n == odds.shape[0] <= INT_MAX and 0 < r == rows.shape[1]):
            raise ValueError("the shapes do not agree")
        if not 0 <= nonempty_chance <= 1:
            raise ValueError("the chance must lie between 0 and 1")
        self.rows, self.core, self.odds, self.nonempty_chance = rows, core, odds, nonempty_chance
        self.room, self.workspace = n, 3 * r * (r + 1)
        self.n_leaves = 1 << int(n // max(4 * r, 32)).bit_length()
        grams, own = np.empty((2 * self.n_leaves, r, r)), np.empty(2 * self.n_leaves)
        X, d = np.asarray(rows), np.asarray(odds)
        for leaf in range(self.n_leaves):
            part = slice(leaf * n // self.n_leaves, (leaf + 1) * n // self.n_leaves)
            grams[self.n_leaves + leaf] = X[part].T * (1 + d[part]) @ X[part]
            own[self.n_leaves + leaf] = np.log1p(d[part]).sum()
        for run in range(self.n_leaves - 1, 0, -1):
            grams[run] = grams[2 * run] + grams[2 * run + 1]
            own[run] = own[2 * run] + own[2 * run + 1]
        self.grams, self.own_hazards = grams, own

    cdef Py_ssize_t draw(self, bitgen_t* rng, double* work, int* out, Watch* watch) noexcept nogil:
        cdef Walk walk = Walk(rng, watch, 0, work, out, 0)
        # Only rounding can leave a draw empty at a level that is meant to fill it.
        for _ in range(100):
            memcpy(work, &self.core[0, 0], self.core.shape[0] ** 2 * sizeof(double))
            walk.level = -log1p(-uniform(rng) * (self.nonempty_chance or 1))
            if not self.visit(&walk, 1):
                return INTERRUPTED
            if walk.size or not self.nonempty_chance:
                return walk.size
        return NOT_ORTHONORMAL

    cdef bint visit(self, Walk* walk, Py_ssize_t run) noexcept nogil:
        """Decides the items of a run; false if it was stopped."""
        cdef Py_ssize_t leaf = run - self.n_leaves, n = self.room, item
        if should_stop(walk.watch):
            return False
        if self.own_hazards[run] <= walk.level and self.skip(walk, run):
            return True
        if leaf < 0:
            return self.visit(walk, 2 * run) and self.visit(walk, 2 * run + 1)
        for item in range(leaf * n // self.n_leaves, (leaf + 1) * n // self.n_leaves):
            self.decide(walk, item)
        return True

    cdef bint skip(self, Walk* walk, Py_ssize_t run) noexcept nogil:
        """Leaves out the whole run, if the level outlasts it. Then W becomes (I − W G)⁻¹ W."""
        cdef Py_ssize_t r = self.core.shape[0], i, j
        cdef double* A = walk.core + r * r
        cdef double* product = A + r * r
        cdef double* pivots = product + r * r
        cdef double series = 0, exact = 0, size = 0
        multiply(False, r, r, r, walk.core, &self.grams[run, 0, 0], product)
        for i in range(r):
            series += product[i * r + i]
            for j in range(r):
                series += product[i * r + j] * product[j * r + i] / 2
                size += fabs(product[i * r + j])
                A[i * r + j] = (i == j) - product[i * r + j]
        if getrf(r, A, pivots):
            return False
        for i in range(r):
            exact -= log(fabs(A[i * r + i]))
        # Adding I rounds away most of a tiny hazard, which a nonempty draw needs.
        cdef double hazard = self.own_hazards[run] + (series if size < 1e-5 else exact)
        if not hazard <= walk.level:
            return False
        walk.level -= hazard
        getri(r, A, pivots, pivots + r)
        multiply(False, r, r, r, A, walk.core, product)
        memcpy(walk.core, product, r * r * sizeof(double))
        return True

    cdef void decide(self, Walk* walk, Py_ssize_t item) noexcept nogil:
        cdef Py_ssize_t r = self.core.shape[0]
        cdef const double* x = &self.rows[item, 0]
        cdef double* column = walk.core + r * r
        cdef double* row = column + r
        gemv(False, r, r, 1, walk.core, r, x, 0, column)
        gemv(True, r, r, 1, walk.core, r, x, 0, row)
        cdef double pivot = self.odds[item] / (1 + self.odds[item]) + dot(r, x, column)
        cdef double hazard = -log1p(-pivot) if pivot < 1 else INFINITY
        if hazard > walk.level:
            walk.out[walk.size] = item
            walk.size += 1
            walk.level = -log1p(-uniform(walk.rng))
        else:
            walk.level -= max(hazard, 0.0)
            pivot -= 1
        gemm(False, False, r, r, 1, -1 / pivot, column, 1, row, r, 1, walk.core, r)
