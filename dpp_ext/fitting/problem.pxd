# What is maximised, how, and what came of it.
#
# Throughout, the unknown is the marginal kernel K, an N by N array with 0 <= K <= I.

from libc.stdint cimport uint64_t

from dpp_ext.likelihood.observations cimport Observations

# A smooth function of K added to the mean log-likelihood, such as a penalty. Returns its value,
# and adds its symmetric gradient to `gradient`.
ctypedef double (*Term)(void* context, int n, const double* K, double* gradient) noexcept nogil

cdef struct Objective:
    const Observations* data
    # Maximise the likelihood given that the set is not empty.
    bint nonempty
    # NULL, or a term and its context.
    Term term
    void* context

cdef struct Settings:
    # Search for the global maximum, or only climb from the start.
    bint search
    bint has_start
    # The steps allowed to one local fit, and a multiplier on the search's patience.
    int max_iter
    double effort
    uint64_t seed

# `Stop` in dppfit lists these in the same order.
cdef enum Stop:
    # First-order conditions hold, and the Hessian along the feasible set has no ascent direction.
    LOCAL_MAXIMUM
    # First-order conditions hold, with multipliers of the right sign; no Hessian was formed.
    STATIONARY
    STEP_LIMIT
    STALLED
    INTERRUPTED
    BAD_DATA

cdef struct Outcome:
    double value
    int stop
    int n_iter
    # K's eigenvalues that are exactly 0, and exactly 1.
    int n_zeros
    int n_ones
    # Local fits made, and how many of them ended at the best value.
    int n_fits
    int n_best


cdef inline double* carve(double** cursor, Py_ssize_t count) noexcept nogil:
    """Take `count` doubles from a workspace. Carving from NULL measures what is needed."""
    cdef double* start = cursor[0]
    cursor[0] = <double*> (<size_t> start + count * sizeof(double))
    return start


cdef inline Py_ssize_t carved(const double* cursor) noexcept nogil:
    return <size_t> cursor // sizeof(double)
