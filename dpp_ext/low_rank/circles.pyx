"""Chosen coefficients of the polynomials det(I + zL), by Fourier sums around circles.

On the circle of radius e^t the terms are the chances of the sizes under e^t L, so one circle serves
the sizes that are likely there. Their cumulant function is c(t) = log det(I + e^t L), from which
Chernoff's bound tells how unlikely each size is.
"""

from libc.math cimport INFINITY, M_PI, cos, exp, log, sin

import numpy as np

cdef enum:
    # Radii are chosen from a grid this many times finer than the one given.
    FINER = 6

# In nats: how unlikely a size may be on its circle, and what counts as no chance at all.
cdef double LARGEST_LOSS = 8
cdef double NEGLIGIBLE = 34
# A chance below this is lost in rounding, which could pass for a gain.
cdef double LEAST_CHANCE = 1e-9

# A circle has `n_points` evenly spaced, and the first `count` of them are nodes. The others are
# conjugates of those, or add nothing.
cdef struct Circle:
    Py_ssize_t first_node
    Py_ssize_t count
    Py_ssize_t n_points

# The cumulant function of one kernel, at t = first + step j.
cdef struct Grid:
    Py_ssize_t count
    double first
    double step
    const double* values


cdef inline double complex turn(double angle) noexcept nogil:
    return cos(angle) + 1j * sin(angle)


cdef inline double angle_of(const Circle* circle, Py_ssize_t m) noexcept nogil:
    return M_PI * (2 * m + 1) / circle.n_points


cdef void refine(Py_ssize_t n, const double* coarse, double* fine, double* work) noexcept nogil:
    """By a natural cubic spline through the logs, which are nearly straight at both ends."""
    cdef double* y = work
    cdef double* bends = work + n
    cdef double* ratios = work + 2 * n
    cdef double s, r
    cdef Py_ssize_t i, j
    for i in range(n):
        y[i], bends[i], ratios[i] = log(max(coarse[i], 1e-15)), 0, 0
    for i in range(1, n - 1):
        ratios[i] = 1 / (4 - ratios[i - 1])
        bends[i] = (y[i - 1] - 2 * y[i] + y[i + 1] - bends[i - 1]) * ratios[i]
    for i in range(n - 2, 0, -1):
        bends[i] -= ratios[i] * bends[i + 1]
    for i in range(n - 1):
        for j in range(FINER):
            s, r = <double> j / FINER, 1 - <double> j / FINER
            fine[i * FINER + j] = exp(
                r * (y[i] + (r * r - 1) * bends[i]) + s * (y[i + 1] + (s * s - 1) * bends[i + 1])
            )
    fine[(n - 1) * FINER] = coarse[n - 1]


cdef inline double bound(const Grid* grid, Py_ssize_t j, double size) noexcept nogil:
    """The log of Chernoff's bound on a coefficient, from the radius j."""
    return grid.values[j] - (grid.first + grid.step * j) * size


cdef Py_ssize_t choose_radius(
    const Grid* grid, Py_ssize_t n_sizes, const Py_ssize_t* sizes, const double* best_bounds,
    Py_ssize_t* stop,
) noexcept nogil:
    """Of the radii that serve the first size, the one that serves the most; `stop` counts them."""
    cdef Py_ssize_t j, s, place = FINER
    cdef double loss, worst, merit = -INFINITY
    stop[0] = 1
    for j in range(FINER, grid.count - FINER):
        s, worst = 0, 0
        while s < n_sizes:
            loss = bound(grid, j, sizes[s]) - best_bounds[s]
            if not loss <= LARGEST_LOSS:
                break
            s, worst = s + 1, max(worst, loss)
        if s and s - worst / (2 * LARGEST_LOSS) > merit:
            place, stop[0], merit = j, s, s - worst / (2 * LARGEST_LOSS)
    return place


cdef double reach(
    const Grid* grid, Py_ssize_t place, double least, double most, double n_items
) noexcept nogil:
    """From the sizes served to the furthest that has any chance on this circle."""
    cdef double limit, fewest = 0, largest = n_items
    cdef Py_ssize_t j
    for j in range(grid.count):
        if j != place:
            limit = (grid.values[j] - grid.values[place] + NEGLIGIBLE) / (grid.step * (j - place))
            if j > place and limit < largest:
                largest = limit
            elif j < place and limit > fewest:
                fewest = limit
    return min(max(largest - least, most - fewest, 0), max(n_items, most))


cdef class Circles:
    """`cumulants` has a row for each kernel, at t = first + step j; `sizes` must ascend.

    Take the kernels' log-determinants at `nodes` to `logs`; then `pull_back` may be called.
    """

    cdef readonly object nodes
    cdef Py_ssize_t n_kernels, n_sizes, n_nodes
    cdef const Py_ssize_t[::1] sizes
    cdef object storage
    cdef Circle* circles
    # For each kernel and size, its circle and its chance there; for each kernel and circle, t.
    cdef Py_ssize_t[:, ::1] circle_of
    cdef double[:, ::1] chances, radii
    cdef double complex[:, ::1] terms

    def __cinit__(
        self, const double[:, ::1] cumulants not None, double first, double step,
        const Py_ssize_t[::1] sizes not None, Py_ssize_t n_items,
    ):
        cdef Py_ssize_t k, j, s, n = cumulants.shape[1], width = (n - 1) * FINER + 1
        if n < 4 or not step > 0 or not sizes.shape[0]:
            raise ValueError("needs some sizes, and the cumulants on a grid of four points or more")
        self.n_kernels, self.n_sizes, self.sizes = cumulants.shape[0], sizes.shape[0], sizes
        shape = self.n_kernels, self.n_sizes
        self.circle_of, self.terms = np.empty(shape, np.intp), None
        self.chances, self.radii = np.zeros(shape), np.zeros(shape)
        cdef char[::1] storage = bytearray(self.n_sizes * sizeof(Circle))
        self.storage, self.circles = storage, <Circle*> &storage[0]
        cdef double[::1] work = np.empty(width + 3 * n + 2 * self.n_sizes)
        cdef double* best_bounds = &work[width + 3 * n]
        cdef double* variances = best_bounds + self.n_sizes
        cdef Grid grid = Grid(width, first, step / FINER, &work[0])
        for s in range(self.n_sizes):
            variances[s] = INFINITY
        for k in range(self.n_kernels):
            refine(n, &cumulants[k, 0], &work[0], &work[width])
            for s in range(self.n_sizes):
                best_bounds[s] = INFINITY
                for j in range(FINER, width - FINER):
                    best_bounds[s] = min(best_bounds[s], bound(&grid, j, sizes[s]))
            self.plan(k, &grid, best_bounds, variances, n_items)
        self.place_nodes(variances)

    cdef void plan(
        self, Py_ssize_t k, const Grid* grid, const double* best_bounds, double* variances,
        Py_ssize_t n_items,
    ) noexcept:
        """All kernels share a circle's angles, so it keeps the greatest need of any."""
        cdef Py_ssize_t place, count, half, s = 0, c = 0
        cdef const double* values = grid.values
        while s < self.n_sizes:
            place = choose_radius(grid, self.n_sizes - s, &self.sizes[s], best_bounds + s, &count)
            self.radii[k, c] = grid.first + grid.step * place
            self.circle_of[k, s:s + count] = c
            # Sizes a whole number of points apart are confused, so those must have no chance.
            half = <Py_ssize_t> (
                reach(grid, place, self.sizes[s], self.sizes[s + count - 1], n_items) / 2
            )
            self.circles[c].n_points = max(self.circles[c].n_points, 2 * half + 2)
            variances[c] = min(
                variances[c],
                (values[place - 1] - 2 * values[place] + values[place + 1]) / grid.step ** 2,
            )
            s, c = s + count, c + 1

    cdef int place_nodes(self, const double* variances) except -1:
        cdef Py_ssize_t k, c, m
        cdef Circle* circle
        cdef double complex z
        for c in range(self.n_sizes):
            circle = &self.circles[c]
            circle.first_node = self.n_nodes
            # The terms fall from the real axis at least as fast as this.
            while circle.count < circle.n_points // 2 and not (
                0.8 * variances[c] * (1 - cos(angle_of(circle, circle.count))) > NEGLIGIBLE
            ):
                circle.count += 1
            self.n_nodes += circle.count
        self.nodes = np.empty((self.n_kernels, self.n_nodes), complex)
        cdef double complex[:, ::1] nodes = self.nodes
        for c in range(self.n_sizes):
            circle = &self.circles[c]
            for m in range(circle.count):
                z = turn(angle_of(circle, m))
                for k in range(self.n_kernels):
                    nodes[k, circle.first_node + m] = exp(self.radii[k, c]) * z
        return 0

    def logs(self, const double complex[:, :] log_dets not None):
        """Of each kernel's coefficient of each size; infinite where it cannot be told."""
        if log_dets.shape[0] != self.n_kernels or log_dets.shape[1] != self.n_nodes:
            raise ValueError("needs a log-determinant for each node")
        result = np.empty((self.n_kernels, self.n_sizes))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t k, s, m, c
        cdef const Circle* circle
        cdef double complex wave, step, total
        cdef double top = 0
        self.terms = np.zeros((self.n_kernels, self.n_nodes), complex)
        for k in range(self.n_kernels):
            for s in range(self.n_sizes):
                c = self.circle_of[k, s]
                circle = &self.circles[c]
                if s == 0 or c != self.circle_of[k, s - 1]:
                    top = self.find_terms(k, circle, log_dets)
                wave = turn(-angle_of(circle, 0) * self.sizes[s])
                step, total = wave * wave, 0
                for m in range(circle.first_node, circle.first_node + circle.count):
                    total += self.terms[k, m] * wave
                    wave *= step
                self.chances[k, s] = total.real if total.real > LEAST_CHANCE else INFINITY
                out[k, s] = log(self.chances[k, s]) + top - self.radii[k, c] * self.sizes[s]
        return result

    cdef double find_terms(
        self, Py_ssize_t k, const Circle* circle, const double complex[:, :] log_dets
    ) noexcept:
        """Over the first, which is the largest; returns the log of its size."""
        cdef double top = log_dets[k, circle.first_node].real if circle.count else 0
        cdef Py_ssize_t m
        for m in range(circle.first_node, circle.first_node + circle.count):
            self.terms[k, m] = (
                2 * exp(log_dets[k, m].real - top) / circle.n_points * turn(log_dets[k, m].imag)
            )
        return top

    def pull_back(self, const double[:, :] weights not None):
        """From weights on `logs`, those on the log-determinants that give the same gradient."""
        if weights.shape[0] != self.n_kernels or weights.shape[1] != self.n_sizes:
            raise ValueError("needs a weight for each kernel and size")
        result = np.zeros((self.n_kernels, self.n_nodes), complex)
        cdef double complex[:, ::1] out = result
        cdef Py_ssize_t k, s, m
        cdef const Circle* circle
        cdef double complex wave, step
        if self.terms is None:
            raise ValueError("logs must be called first")
        for k in range(self.n_kernels):
            for s in range(self.n_sizes):
                circle = &self.circles[self.circle_of[k, s]]
                wave = turn(-angle_of(circle, 0) * self.sizes[s])
                step = wave * wave
                wave *= weights[k, s] / self.chances[k, s]
                for m in range(circle.first_node, circle.first_node + circle.count):
                    out[k, m] += self.terms[k, m] * wave
                    wave *= step
        return result
