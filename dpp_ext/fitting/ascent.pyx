"""L-BFGS on a Python function, for objectives so large that calling back costs nothing."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

import numpy as np

from dpp_ext.fitting cimport problem
from dpp_ext.fitting.lbfgs cimport OUT_OF_STEPS, Ascent, ascend, lbfgs_workspace
from dpp_ext.fitting.spectrum cimport choose_signs
from dpp_ext.watch cimport Watcher

cdef enum:
    MEMORY = 6

LARGEST_SLOPE = problem.LARGEST_SLOPE
RADIAL_DAMPING = problem.RADIAL_DAMPING


cdef class Callbacks(Watcher):
    """The callbacks see only `buffer`, never the workspace."""

    cdef object function, precondition, buffer
    cdef double[::1] entries

    cdef double call(self, callback, const double* x, double* out) noexcept:
        cdef size_t n_bytes = self.entries.shape[0] * sizeof(double)
        cdef double value = -INFINITY
        memcpy(&self.entries[0], x, n_bytes)
        try:
            if self.error is None:
                result = callback(self.buffer)
                value = result if callback is self.function else 0
        except BaseException as error:
            self.error, self.watch.next_poll = error, 0
        memcpy(out, &self.entries[0], n_bytes)
        return value


cdef double evaluate(void* context, const double* x, double* gradient) noexcept nogil:
    with gil:
        return (<Callbacks> context).call((<Callbacks> context).function, x, gradient)


cdef void apply_preconditioner(void* context, double* v) noexcept nogil:
    with gil:
        (<Callbacks> context).call((<Callbacks> context).precondition, v, v)


def climb(function, precondition, double[::1] x not None, int max_iter, double tolerance):
    """Climb from x, in place. Returns the value, the steps, and whether they stopped gaining.

    `function(buffer)` returns the value at the buffer's contents and leaves the gradient there;
    `precondition(buffer)` works in place too.
    """
    cdef Callbacks callbacks = Callbacks()
    cdef Ascent ascent
    cdef bint levelled
    if not x.shape[0]:
        raise ValueError("there is nothing to climb over")
    callbacks.function, callbacks.precondition = function, precondition
    callbacks.entries = callbacks.buffer = np.empty(x.shape[0])
    ascent.size, ascent.context = x.shape[0], <void*> callbacks
    ascent.function, ascent.precondition = evaluate, apply_preconditioner
    ascent.memory, ascent.max_iter, ascent.tolerance = MEMORY, max_iter, tolerance
    ascent.bar, ascent.traced = -INFINITY, False
    cdef double[::1] work = np.empty(lbfgs_workspace(ascent.size, MEMORY))
    with nogil:
        levelled = ascend(&ascent, &x[0], &work[0], &callbacks.watch) != OUT_OF_STEPS
    callbacks.raise_if_stopped()
    return ascent.value, ascent.n_iter, levelled


def canonical_signs(const double[:, ::1] K not None):
    """Of the kernels D K D, the one whose strongest links are positive."""
    if not 0 < K.shape[0] == K.shape[1]:
        raise ValueError("K must be square")
    signed = np.array(K)
    cdef double[:, ::1] out = signed
    cdef double[::1] work = np.empty(3 * K.shape[0])
    choose_signs(K.shape[0], &out[0, 0], &work[0])
    return signed
