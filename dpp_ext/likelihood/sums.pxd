# What the engines are asked to compute, and the vector kernels that compute it.
#
# For weights w and a symmetric matrix M, let A_J be the inverse of M's block on the set J, padded
# with zeros. Both engines return sum w log |det M_J| and add to the outputs of `Sums`.

from libc.stdint cimport int64_t


cdef extern from *:
    """
    #define DPP_LEAST_DIAGONAL 1e-9
    #define DPP_LEAST_NONEMPTY_CHANCE 1e-7
    """
    # Over |b|^2. Woodbury's identity loses about the inverse of this ratio in precision.
    const double LEAST_DIAGONAL "DPP_LEAST_DIAGONAL"
    # Given Y nonempty, rounding in the normaliser could pass for a gain below this.
    const double LEAST_NONEMPTY_CHANCE "DPP_LEAST_NONEMPTY_CHANCE"

cdef enum Order:
    VALUE
    GRADIENT
    # Each of these gives the gradient too.
    PRODUCT
    MOMENTS

cdef struct Sums:
    Order order
    # Rows of M, and how many of the last belong to every set (lanes only; see `dense.log_det`).
    int size
    int n_border
    const double* matrix
    # A symmetric V, for PRODUCT.
    const double* direction
    # The lower triangles of sum w A and of sum w A V A, in square arrays.
    double* gradient
    double* product
    # sum w a a^T, packed, where a is A packed.
    double* moments

cdef struct Sets:
    Py_ssize_t count
    # Set s is indices[indptr[s]:indptr[s + 1]], ascending. Runs of one size are what fill lanes.
    const int64_t* indptr
    const int* indices
    # NULL for weights of 1.
    const double* weights
    # The sets to visit, or NULL for 0 to count - 1.
    const int64_t* visit
    # Receives each set's log-determinant, unless NULL.
    double* log_dets

# One of the 2^n_fixed parts of a table: the subsets whose last n_fixed items spell `index`.
cdef struct Part:
    int n_fixed
    Py_ssize_t index

# L = diag(diagonal) + B B^T, and where to add the derivatives with respect to the two.
cdef struct Features:
    int rank
    # Between the rows of B and of its gradient. For a gradient, B is padded with zeros to whole
    # vectors.
    Py_ssize_t stride
    const double* B
    const double* diagonal
    # Both NULL for the value alone. Sets above `largest_direct_set` add nothing to the second.
    double* B_gradient
    double* diagonal_gradient

cdef struct TreeKernels:
    double (*sums)(
        const Sums* sums, bint marginal, const double* table, Part part, double* work
    ) noexcept nogil

cdef struct MinorKernels:
    void (*minors)(
        int n, const double* matrix, const double* scales, bint marginal, bint definite,
        Part part, double* table, double* work,
    ) noexcept nogil

# This takes `count` sets of `size` items, from the visit's position `first` on.
cdef struct LaneKernels:
    double (*sums)(
        const Sums* sums, const Sets* sets, Py_ssize_t first, Py_ssize_t count, int size,
        double* work,
    ) noexcept nogil

# These take the visit's positions from `first` to `stop`.
cdef struct FeatureKernels:
    double (*direct_sums)(
        const Features* features, const Sets* sets, Py_ssize_t first, Py_ssize_t stop, int size,
        double* work,
    ) noexcept nogil
    double (*woodbury_sums)(
        const Features* features, const Sets* sets, Py_ssize_t first, Py_ssize_t stop, int largest,
        double* work,
    ) noexcept nogil


cdef inline Py_ssize_t set_at(const Sets* sets, Py_ssize_t position) noexcept nogil:
    return position if sets.visit == NULL else sets.visit[position]


cdef inline int size_of(const Sets* sets, Py_ssize_t s) noexcept nogil:
    return sets.indptr[s + 1] - sets.indptr[s]


cdef inline double weight_of(const Sets* sets, Py_ssize_t s) noexcept nogil:
    return 1 if sets.weights == NULL else sets.weights[s]


cdef inline Sets some_sets(const Sets* sets, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """A range of sets that are visited in their own order."""
    cdef Sets some = sets[0]
    some.count = stop - first
    some.indptr += first
    if some.weights != NULL:
        some.weights += first
    return some


cdef inline Py_ssize_t run_length(const Sets* sets, Py_ssize_t first) noexcept nogil:
    cdef int size = size_of(sets, set_at(sets, first))
    cdef Py_ssize_t stop = first + 1
    while stop < sets.count and size_of(sets, set_at(sets, stop)) == size:
        stop += 1
    return stop - first


cdef inline double weigh_one(const Sets* sets, Py_ssize_t s, double value) noexcept nogil:
    if sets.log_dets != NULL:
        sets.log_dets[s] = value
    return weight_of(sets, s) * value if weight_of(sets, s) > 0 else 0
