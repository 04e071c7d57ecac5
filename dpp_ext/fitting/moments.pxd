# A kernel from estimates of its principal minors: det K_S = P(S in Y), or det L_S = p_S / p_0.

from dpp_ext.likelihood.observations cimport Observations
from dpp_ext.watch cimport Watch

cdef struct Minors:
    const Observations* data
    bint of_marginal
    # What the counts are divided by: the total weight, or that of the empty set.
    double unit
    # The part of the unit that is empty sets, supposed to be missing from the data.
    double unseen
    # For a table: each subset's minor, times the unit.
    const double* table
    double* sums
    # N by N: the minors of one and two items times the unit, in the lower triangle.
    double* pairs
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

# Needed before all else, and whenever the data's weights have changed.
cdef void count_minors(Minors* minors) noexcept nogil

# For K, take this share of all sets to have been empty, and left out of the data.
cdef void suppose_empty_share(Minors* minors, double share) noexcept nogil

# Fill in `squares`, and A with the sizes of its entries.
cdef void measure_sizes(Minors* minors, double* A) noexcept nogil

# Fill in `triples` for the item v.
cdef void count_triples(Minors* minors, int v) noexcept nogil

# Fills the symmetric A, which need not be a valid kernel, and returns a `Stop`.
cdef int match_minors(Minors* minors, double* A, Watch* watch) noexcept nogil


cdef inline double triangle_of(const Minors* minors, int v, int i, int j) noexcept nogil:
    """An estimate of 2 A_vi A_ij A_jv, once `triples` holds the counts through v."""
    cdef int n = minors.data.n_items
    cdef const double* S = minors.squares
    cdef double a = S[i * n + i], b = S[j * n + j], c = S[v * n + v]
    cdef double minor = minors.triples[max(i, j) * n + min(i, j)] / minors.unit
    return minor - a * b * c + a * S[v * n + j] + b * S[v * n + i] + c * S[i * n + j]
