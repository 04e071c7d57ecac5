from dpp_ext.likelihood.sums cimport Sets

# A matrix M: the square `left`, or with a `right`, diag(diagonal) + left right^T. The rows of
# factors are `stride` long, and padded with zeros to whole lines.
cdef struct Matrix:
    Py_ssize_t stride
    double* left
    double* right
    double* diagonal

cdef struct BlockKernels:
    # The weighted sum of log det M_A over `count` sets of one size, from the visit's position
    # `first` on. Its gradient is added to `gradient`, unless that is NULL. Elimination is in the
    # items' order, and a set counts as NaN if cancellation leaves a pivot under `least_share` of
    # its terms.
    double (*sums)(
        const Matrix* matrix, Matrix* gradient, const Sets* sets, Py_ssize_t first,
        Py_ssize_t count, int size, double least_share, double* work,
    ) noexcept nogil

# Places in the workspace, counted in vectors. The items come first.
cdef struct Room:
    Py_ssize_t terms
    Py_ssize_t block
    Py_ssize_t left
    Py_ssize_t right
    Py_ssize_t end


cdef inline Room room_for(const Matrix* matrix, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t factor = 0 if matrix.right == NULL else k * matrix.stride, left = k * (k + 2)
    return Room(k, 2 * k, left, left + factor, left + 2 * factor)
