# What is maximised, how, and what came of it.
#
# Throughout, the unknown is the marginal kernel K, an N by N array with 0 <= K <= I.

from libc.math cimport NAN
from libc.stdint cimport uint64_t

from dpp_ext.likelihood.observations cimport Observations


cdef extern from *:
    """
    #define DPP_LARGEST_SLOPE 2e-4
    #define DPP_RADIAL_DAMPING 0.7
    """
    # The first-order condition, in coordinates where curvatures are of order 1.
    const double LARGEST_SLOPE "DPP_LARGEST_SLOPE"
    # The share that L-BFGS takes out of each step along an item's own vector, the stiff direction.
    const double RADIAL_DAMPING "DPP_RADIAL_DAMPING"

cdef enum:
    DEFAULT_MAX_ITER = 3000
    MAX_STEPS = 1000000000

# A smooth function of K added to the mean log-likelihood, such as a penalty. Returns its value,
# and adds its symmetric gradient to `gradient`.
ctypedef double (*Term)(void* context, int n, const double* K, double* gradient) noexcept nogil

# What the likelihood is taken as given.
cdef enum:
    ANY_SET
    NONEMPTY
    # The scale of L is then free, and is held where the mean size is the data's.
    GIVEN_SIZE

cdef struct Objective:
    const Observations* data
    int condition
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
    # Only the paper's estimators end in these ways.
    COMPUTED
    SADDLE
    DIVERGED
    INVALID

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


cdef inline void fill_with_nan(Py_ssize_t n, double* A) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n * n):
        A[i] = NAN


cdef inline void refuse_data(Py_ssize_t n, double* K, Outcome* outcome) noexcept nogil:
    outcome[0] = Outcome(NAN, BAD_DATA, 0, 0, 0, 0, 0)
    fill_with_nan(n, K)
