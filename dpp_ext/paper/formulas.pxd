# A kernel from estimates of its principal minors: det K_S = P(S in Y), or det L_S = p_S / p_0.

from dpp_ext.likelihood.observations cimport Observations
from dpp_ext.watch cimport Watch

cdef struct Minors:
    const Observations* data
    bint of_marginal
    # What the counts are divided by: the total weight, or that of the empty set.
    double unit
    # For a table: each subset's minor, times the unit.
    const double* table
    double* sums
    # N by N: the 1 by 1 minors on the diagonal, and beside it the squares, which may be negative.
    double* squares
    # N by N: for one item v, the minors of {v, i, j} times the unit, in the lower triangle.
    double* triples
    # Each item's scale of noise, and the square, in those scales, above which an entry is a link.
    double* spreads
    double threshold
    bint is_exact
    # The items in the order they are signed, and workspace with a place for each.
    int* order
    int* states
    int* parents
    int* queue
    double* votes
    double* factors

cdef void carve_minors(
    Minors* minors, const Observations* data, bint of_marginal, double** cursor
) noexcept nogil

# Fills the symmetric A, which need not be a valid kernel, and returns a `Stop`.
cdef int match_minors(Minors* minors, double* A, Watch* watch) noexcept nogil
