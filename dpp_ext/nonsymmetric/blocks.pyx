"""Determinants of a matrix's blocks on a list of sets.

A matrix is a tuple: of one square array, or of (left, right, diagonal) as in kernels.pxd.
"""

from libc.math cimport INFINITY, fabs, isnan, log
from libc.stdint cimport int64_t

from dpp_ext.likelihood.observations cimport Prepared
from dpp_ext.likelihood.sums cimport Sets, run_length, set_at, size_of, some_sets
from dpp_ext.nonsymmetric.kernels cimport BlockKernels, Matrix, room_for
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.workspace cimport LINE, aligned

import numpy as np

cdef enum:
    # The blocks of larger sets outgrow the cache, and are left to the caller.
    LARGEST = 128

LARGEST_SET = LARGEST
COLUMNS_IN_A_LINE = LINE

# A pivot that cancellation leaves at this share of its terms has lost too many digits to report,
cdef double ACCURATE_SHARE = 1e-4
# and at this, for each row of its block, may be nothing but rounding.
cdef double ROUNDING_SHARE = 3e-14

cdef BlockKernels kernels
load_kernels(&kernels)


cdef Matrix matrix_of(tuple arrays, Py_ssize_t n) except *:
    if len(arrays) not in (1, 3):
        raise ValueError("a matrix is one array or three")
    cdef const double[:, ::1] left = arrays[0], right = arrays[len(arrays) > 1]
    cdef const double[::1] diagonal
    cdef Py_ssize_t stride = left.shape[1]
    if not (n == left.shape[0] == right.shape[0] and 0 < stride == right.shape[1]):
        raise ValueError("the matrix needs a row for each item")
    if len(arrays) == 1:
        if stride != n:
            raise ValueError("the matrix must be square")
        return Matrix(stride, <double*> &left[0, 0], NULL, NULL)
    diagonal = arrays[2]
    if stride % LINE or diagonal.shape[0] != n:
        raise ValueError("factors need rows of whole lines, and a diagonal entry for each")
    return Matrix(stride, <double*> &left[0, 0], <double*> &right[0, 0], <double*> &diagonal[0])


cdef Sets sets_of(Prepared prepared, Py_ssize_t first, Py_ssize_t stop) except *:
    if prepared.data.table != NULL or not 0 <= first <= stop <= prepared.data.sets.count:
        raise ValueError("needs a range of a list of sets")
    if prepared.data.largest > LARGEST:
        raise ValueError("a set is too large")
    return some_sets(&prepared.data.sets, first, stop)


cdef double by_runs(
    const Matrix* matrix, Matrix* gradient, const Sets* sets, double least_share, double* work
) noexcept nogil:
    cdef Py_ssize_t first = 0, count
    cdef double total = 0
    while first < sets.count:
        count = run_length(sets, first)
        total += kernels.sums(matrix, gradient, sets, first, count,
                              size_of(sets, set_at(sets, first)), least_share, aligned(work))
        first += count
    return total


def add_sums(
    Prepared prepared not None, tuple matrix not None, Py_ssize_t first, Py_ssize_t stop,
    tuple gradient not None,
):
    """The weighted sum of the log-determinants, whose gradient is added to arrays like the
    matrix's; NaN unless every leading minor is positive. Sets in order of size are quickest."""
    cdef Sets sets = sets_of(prepared, first, stop)
    cdef Matrix own = matrix_of(matrix, prepared.data.n_items)
    cdef Matrix slopes = matrix_of(gradient, prepared.data.n_items)
    if len(gradient) != len(matrix) or slopes.stride != own.stride:
        raise ValueError("the gradient needs the matrix's shapes")
    if not all([array.flags.writeable for array in gradient]):
        raise ValueError("the gradient is read-only")
    cdef double[::1] work = np.empty(LINE * (room_for(&own, prepared.data.largest).end + 1))
    cdef double total
    with nogil:
        total = by_runs(&own, &slopes, &sets, ROUNDING_SHARE, &work[0])
    return total


def log_dets(Prepared prepared not None, tuple matrix not None, Py_ssize_t first, Py_ssize_t stop):
    """log |det| for each set, which is -inf if rounding explains it; and whether det < 0."""
    cdef Sets sets = sets_of(prepared, first, stop)
    cdef Matrix own = matrix_of(matrix, prepared.data.n_items)
    cdef double[::1] work = np.empty(LINE * (room_for(&own, prepared.data.largest).end + 1))
    cdef double[::1] logs = np.empty(sets.count + 1)
    cdef unsigned char[::1] is_negative = np.zeros(sets.count + 1, np.uint8)
    cdef unsigned char[::1] sizes = np.empty(sets.count, np.uint8)
    cdef Py_ssize_t s
    for s in range(sets.count):
        sizes[s] = size_of(&sets, s)
    cdef int64_t[::1] visit = np.append(np.argsort(sizes, kind="stable"), 0)
    sets.visit, sets.log_dets = &visit[0], &logs[0]
    with nogil:
        by_runs(&own, NULL, &sets, ACCURATE_SHARE, &work[0])
        for s in range(sets.count):
            if isnan(logs[s]):
                logs[s] = pivoted_log_det(
                    &own, sets.indices + sets.indptr[s], sizes[s], &work[0], &is_negative[s]
                )
    return np.asarray(logs)[:sets.count], np.asarray(is_negative)[:sets.count].view(bool)


cdef void fill_block(
    const Matrix* matrix, const int* items, Py_ssize_t k, double* A, double* terms
) noexcept nogil:
    """`terms` has the size of what was summed for each entry."""
    cdef Py_ssize_t i, j, t
    cdef const double* row
    cdef double entry, size, term
    for i in range(k):
        row = matrix.left + items[i] * matrix.stride
        for j in range(k):
            if matrix.right == NULL:
                entry, size = row[items[j]], fabs(row[items[j]])
            else:
                entry = size = matrix.diagonal[items[i]] if i == j else 0
                for t in range(matrix.stride):
                    term = row[t] * matrix.right[items[j] * matrix.stride + t]
                    entry += term
                    size += fabs(term)
            A[i * k + j], terms[i * k + j] = entry, size


cdef double pivoted_log_det(
    const Matrix* matrix, const int* items, Py_ssize_t k, double* work, unsigned char* is_negative
) noexcept nogil:
    """With row exchanges, and with zero for any entry that cancels down to its rounding."""
    cdef double* A = work
    cdef double* terms = A + k * k
    cdef double* scales = terms + k * k
    cdef double total = 0, best, ratio
    cdef Py_ssize_t i, j, t, chosen
    fill_block(matrix, items, k, A, terms)
    for i in range(k):
        scales[i] = 0
        for j in range(k):
            scales[i] = max(scales[i], terms[i * k + j])
    for t in range(k):
        best, chosen = 0, -1
        for i in range(t, k):
            if fabs(A[i * k + t]) <= k * ROUNDING_SHARE * terms[i * k + t]:
                A[i * k + t] = 0
            elif fabs(A[i * k + t]) / scales[i] >= best:
                best, chosen = fabs(A[i * k + t]) / scales[i], i
        if chosen < 0:
            is_negative[0] = False
            return -INFINITY
        scales[chosen] = scales[t]
        for j in range(t, k):
            A[t * k + j], A[chosen * k + j] = A[chosen * k + j], A[t * k + j]
            terms[t * k + j], terms[chosen * k + j] = terms[chosen * k + j], terms[t * k + j]
            if fabs(A[t * k + j]) <= k * ROUNDING_SHARE * terms[t * k + j]:
                A[t * k + j] = 0
        is_negative[0] ^= (chosen != t) ^ (A[t * k + t] < 0)
        total += log(fabs(A[t * k + t]))
        for i in range(t + 1, k):
            ratio = A[i * k + t] / A[t * k + t]
            for j in range(t + 1, k):
                A[i * k + j] -= ratio * A[t * k + j]
                terms[i * k + j] = max(terms[i * k + j], fabs(ratio * A[t * k + j]))
    return total
