"""Python's way in to the maximiser: one data set, or a stack of tables."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

import numpy as np

from dpp_ext.fitting cimport problem
from dpp_ext.fitting.maximise cimport (
    MAX_FIT_ITEMS,
    Maximiser,
    carve_maximiser,
    maximise,
    maximiser_workspace,
)
from dpp_ext.fitting.problem cimport Objective, Outcome, Settings, fill_with_nan, refuse_data
from dpp_ext.fitting.threaded_packs cimport SharedPacks, shared_advance
from dpp_ext.fitting.threaded_sums cimport SharedSums, shared_mean_sums
from dpp_ext.fitting.shrinkage cimport Shrinkage, shrinkage_term
from dpp_ext.fitting.spectrum cimport ensemble_kernel, marginal_kernel
from dpp_ext.likelihood.observations cimport Observations, Prepared
from dpp_ext.likelihood.tree cimport count_parts
from dpp_ext.likelihood.walk cimport take_table
from dpp_ext.linalg.arrays cimport new_matrix, new_vector, start_of
from dpp_ext.watch cimport Watcher, should_stop

cnp.import_array()

cdef enum:
    LONGEST_TRACE = 4096

MAX_ITEMS = MAX_FIT_ITEMS
DEFAULT_MAX_ITER = problem.DEFAULT_MAX_ITER
MAX_STEPS = problem.MAX_STEPS
ANY_SET, NONEMPTY, GIVEN_SIZE = problem.ANY_SET, problem.NONEMPTY, problem.GIVEN_SIZE
# The layout of an `Outcome`.
OUTCOME = np.dtype(
    [("value", float)]
    + [(name, np.intc) for name in ("stop", "n_iter", "n_zeros", "n_ones", "n_fits", "n_best")]
)


cdef class Fitter:
    """The options of a fit. `start` is an L, or with `start_is_marginal` a K.

    `condition` is one of ANY_SET, NONEMPTY and GIVEN_SIZE, and `penalty` the fields of `Shrinkage`.
    """

    cdef Settings settings
    cdef int condition
    cdef Shrinkage shrinkage
    cdef cnp.ndarray start

    def __cinit__(
        self, bint search, int max_iter, double effort, uint64_t seed, int condition=0,
        penalty=(0, 0, 0), start=None, bint start_is_marginal=False,
    ):
        if not (1 <= max_iter <= MAX_STEPS and 0 <= effort < INFINITY):
            raise ValueError("max_iter or effort is out of range")
        if not (0 <= condition <= GIVEN_SIZE and 0 <= min(penalty) <= sum(penalty) < INFINITY):
            raise ValueError("the condition or the penalty is out of range")
        self.settings = Settings(search, start is not None, max_iter, effort, seed)
        self.condition = condition
        self.shrinkage.links, self.shrinkage.present, self.shrinkage.absent = penalty
        if start is not None:
            self.take_start(start, start_is_marginal)

    cdef int take_start(self, const double[:, ::1] start, bint is_marginal) except -1:
        cdef Py_ssize_t i, n = start.shape[0]
        if start.shape[1] != n or not 1 <= n <= MAX_FIT_ITEMS:
            raise ValueError(f"the start must be square, with 1 to {MAX_FIT_ITEMS} rows")
        for i in range(n * n):
            if not -INFINITY < (&start[0, 0])[i] < INFINITY:
                raise ValueError("the start must be finite")
        self.start = new_matrix(n, n)
        work = new_vector(3 * n * n + n)
        if is_marginal:
            memcpy(start_of(self.start), &start[0, 0], n * n * sizeof(double))
        elif not marginal_kernel(n, &start[0, 0], start_of(self.start), start_of(work)):
            raise ValueError("start + I is singular to rounding; scale the start down")
        return 0

    cdef object set_up(self, const Observations* data, Objective* objective, Maximiser* maximiser):
        """Returns the workspace, which must outlive the maximiser."""
        if data.n_items > MAX_FIT_ITEMS:
            raise ValueError(f"a full fit is limited to {MAX_FIT_ITEMS} items")
        if self.start is not None and self.start.shape[0] != data.n_items:
            raise ValueError(f"the start must have {data.n_items} rows")
        objective[0] = Objective(data, self.condition, NULL, &self.shrinkage)
        if self.shrinkage.links > 0:
            objective.term = shrinkage_term
        work = new_vector(maximiser_workspace(objective))
        cdef double* cursor = start_of(work)
        carve_maximiser(maximiser, objective, &cursor)
        return work

    def fit(
        self, Prepared prepared not None, report=None, int n_chunks=1, run_chunks=None,
        int n_threads=1,
    ):
        """K, the outcome's fields, and the value after each local fit, or else each step.

        With several chunks, each gradient is summed through `run_chunks`; see `SharedSums`.
        With several threads, so are the search's packs.
        """
        cdef Objective objective
        cdef Maximiser maximiser
        cdef Outcome out
        cdef SharedSums shared
        cdef SharedPacks packs
        cdef Watcher watcher = Watcher(report)
        cdef Py_ssize_t n = prepared.data.n_items
        _keep_alive = self.set_up(&prepared.data, &objective, &maximiser)
        if n_chunks > 1:
            shared = SharedSums(prepared, watcher, n_chunks, run_chunks)
            shared.keep_alive = _keep_alive
            maximiser.search.factor.delegate = shared_mean_sums
            maximiser.search.factor.delegate_context = <void*> shared
        if n_threads > 1:
            packs = SharedPacks(watcher, n_threads, run_chunks, (self, prepared, _keep_alive))
            maximiser.search.delegate = shared_advance
            maximiser.search.delegate_context = <void*> packs
        K = new_matrix(n, n) if self.start is None else cnp.PyArray_Copy(self.start)
        cdef double* kernel = start_of(K)
        trace = new_vector(LONGEST_TRACE)
        watcher.watch.trace = start_of(trace)
        watcher.watch.trace_end = watcher.watch.trace + LONGEST_TRACE
        with nogil:
            maximise(&maximiser, &self.settings, kernel, &out, &watcher.watch)
        watcher.raise_if_stopped()
        fields = out.value, out.stop, out.n_iter, out.n_zeros, out.n_ones, out.n_fits, out.n_best
        return K, fields, trace[:watcher.watch.trace - start_of(trace)].copy()

    def fit_tables(
        self, const double[:, ::1] tables not None, double[:, :, ::1] K not None,
        Outcome[::1] outcomes not None, report=None,
    ):
        """Fit each row. One that is no table of weights gets BAD_DATA and a K of NaN."""
        cdef Py_ssize_t row, n = K.shape[1]
        count_parts(n)
        if not (
            tables.shape[0] == K.shape[0] == outcomes.shape[0]
            and K.shape[2] == n and tables.shape[1] == <Py_ssize_t> 1 << n
        ):
            raise ValueError("the tables, kernels and outcomes do not match in shape")
        cdef Observations data
        cdef Objective objective
        cdef Maximiser maximiser
        cdef Watcher watcher = Watcher(report)
        if not tables.shape[0]:
            return
        data.n_items, data.largest, data.table = n, n, &tables[0, 0]
        _keep_alive = self.set_up(&data, &objective, &maximiser)
        cdef const double* start = NULL if self.start is None else start_of(self.start)
        with nogil:
            for row in range(tables.shape[0]):
                if row % 16 == 0 and should_stop(&watcher.watch):
                    break
                if not take_table(&data, &tables[row, 0]) or (
                    self.condition == problem.NONEMPTY and data.table[0] > 0
                ):
                    refuse_data(n, &K[row, 0, 0], &outcomes[row])
                    continue
                if start != NULL:
                    memcpy(&K[row, 0, 0], start, n * n * sizeof(double))
                maximise(&maximiser, &self.settings, &K[row, 0, 0], &outcomes[row], &watcher.watch)
        watcher.raise_if_stopped()


def ensemble_kernels(const double[:, :, ::1] K not None):
    """L for each of a stack of K; NaN where I - K is singular to rounding."""
    cdef Py_ssize_t row, n = K.shape[1]
    if K.shape[2] != n or not 1 <= n <= MAX_FIT_ITEMS:
        raise ValueError(f"the kernels must be square, with 1 to {MAX_FIT_ITEMS} rows")
    kernels = np.empty((K.shape[0], n, n))
    cdef double[:, :, ::1] L = kernels
    cdef double[::1] work = np.empty(3 * n * n + n)
    with nogil:
        for row in range(K.shape[0]):
            if not ensemble_kernel(n, &K[row, 0, 0], &L[row, 0, 0], &work[0]):
                fill_with_nan(n, &L[row, 0, 0])
    return kernels
