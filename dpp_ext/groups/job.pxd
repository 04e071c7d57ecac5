# What the kernels are given, and where they keep their arrays, as offsets in vectors.
#
# A group has its own items and its own kernel L = diag(q) S diag(q), where S has a unit diagonal.
# The items' log odds are log q^2. The normaliser is what det L_A is divided by under a condition.

from dpp_ext.fitting.problem cimport GIVEN_SIZE
from dpp_ext.likelihood.ldl cimport sweep_workspace
from dpp_ext.linalg.triangle cimport triangle

cdef enum:
    # In place of a condition: log det S itself.
    DETERMINANT = -1
    # A regression takes this many rows at a time, and its products come in square tiles.
    STRIP = 128
    TILE = 4

cdef struct Groups:
    Py_ssize_t count
    # Group g has the items from indptr[g] up to indptr[g + 1], and at least one.
    const Py_ssize_t* indptr
    # Of the chosen sets.
    const Py_ssize_t* sizes
    const double* weights
    int condition
    const double* log_odds
    # Out: the log of each normaliser, which is +inf where rounding would hide it.
    double* logs
    # Out: its gradient in the log odds, which is each item's chance, times the weight.
    double* marginals

# Vectors over all the items, and their products with the weighted covariance of the indicator.
cdef struct Directions:
    Py_ssize_t count, stride
    const double* vectors
    double* products

cdef struct Similarity:
    # One packed S for all the groups. Block b of lanes adds its weighted gradient to the packed
    # matrix of vectors numbered b % n_gradients.
    const double* matrix
    double* gradients
    Py_ssize_t n_gradients
    # Or else a row for each item, and S = (1 - w) I + w exp(-distance^2 / 2 s^2).
    const double* points
    Py_ssize_t dimension
    double bandwidth, strength
    # Out: the weighted derivatives in log s and in w.
    double in_log_bandwidth, in_strength

# A logistic regression. Covariate j of row i is columns[j * stride + i].
cdef struct Regression:
    Py_ssize_t n_rows, n_columns, stride
    const double* columns
    const double* coefficients
    # NULL, or one for each row.
    const double* weights
    # Out: the gradient and the lower triangle of the Hessian of the sum of log(1 + odds).
    double* gradient
    double* hessian

cdef struct Kernels:
    double (*regression)(const Regression* regression, double* work) noexcept nogil
    double (*logistic)(
        Py_ssize_t n, const double* log_odds, const double* weights, double* chances,
        double* variances,
    ) noexcept nogil
    void (*independent)(const Groups* groups, const Directions* along, double* work) noexcept nogil
    void (*similar)(const Groups* groups, Similarity* similarity, double* work) noexcept nogil

cdef struct IndependentRoom:
    Py_ssize_t direction, out, chances, means, reach, later, end

cdef struct SimilarRoom:
    Py_ssize_t scales, marginals, A, closeness, squares, work, end

cdef struct TridiagonalRoom:
    Py_ssize_t factors, links, product, leading, trailing, G, end


cdef inline Py_ssize_t whole_tiles(Py_ssize_t n) noexcept nogil:
    return (n + TILE - 1) // TILE * TILE


cdef inline Py_ssize_t regression_room(Py_ssize_t n_columns) noexcept nogil:
    """In doubles: a strip of the covariates, and of three more numbers for each row."""
    return (whole_tiles(n_columns) + 3) * STRIP


cdef inline IndependentRoom independent_room(
    Py_ssize_t n, Py_ssize_t k, int condition
) noexcept nogil:
    """For n items, of which at most k are chosen. The log odds come first."""
    cdef IndependentRoom room
    cdef Py_ssize_t width = k + 2 if condition == GIVEN_SIZE else 1
    room.direction, room.out, room.chances = n, 2 * n, 3 * n
    room.means = room.chances + n * width
    room.reach = room.means + (n + 1) * width
    room.later = room.reach + width
    room.end = room.later + width
    return room


cdef inline TridiagonalRoom tridiagonal_room(Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    cdef TridiagonalRoom room
    room.factors, room.links, room.product, room.leading = 0, n, 2 * n + 1, 3 * n + 1
    room.trailing = room.leading + (n + 1) * (k + 1)
    room.G = room.trailing + (n + 1) * (k + 1)
    room.end = room.G + triangle(n)
    return room


cdef inline SimilarRoom similar_room(
    Py_ssize_t n, Py_ssize_t k, int condition, bint has_points
) noexcept nogil:
    """The log odds come first."""
    cdef SimilarRoom room
    room.scales, room.marginals, room.A = n, 2 * n, 3 * n
    room.closeness = room.A + triangle(n)
    room.squares = room.closeness + has_points * triangle(n)
    room.work = room.squares + has_points * triangle(n)
    room.end = room.work + (
        tridiagonal_room(n, k).end if condition == GIVEN_SIZE else sweep_workspace(n)
    )
    return room
