# The paper's two iterations on L, with no line search and no care for staying valid.
# Each overwrites L, sets `n_iter` to the steps taken, and returns a `Stop`.

from libc.stdint cimport uint64_t

from dpp_ext.likelihood.observations cimport Observations
from dpp_ext.watch cimport Watch

cdef struct Iteration:
    const Observations* data
    int* members
    # The inverse of L's block on one set, and that of L + I.
    double* block
    double* normaliser
    double* work
    # For SGD: the running total of the weights.
    double* cumulative
    # For Newton-Raphson.
    double* gradient
    double* moments
    double* hessian
    double* factors
    double* slope
    double* step

cdef void carve_iteration(
    Iteration* iteration, const Observations* data, bint for_newton, double** cursor
) noexcept nogil

# (4.3) in the p parameters. It ends early once a step changes nothing that matters.
cdef int newton_raphson(
    Iteration* iteration, double* L, int max_iter, int* n_iter, Watch* watch
) noexcept nogil

# (4.4), drawing one set for each step in proportion to its weight.
cdef int stochastic_ascent(
    Iteration* iteration, double* L, int max_iter, double step_size, uint64_t random, int* n_iter,
    Watch* watch,
) noexcept nogil
