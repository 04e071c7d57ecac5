# The data's part of the mean log-likelihood, and its gradient, for a packed L in each lane.
#
# The lanes share each set, so nothing is gathered and each weight is a scalar.

from dpp_ext.likelihood.ldl cimport LARGEST_SMALL, small_log_det
from dpp_ext.likelihood.nodes cimport lift
from dpp_ext.likelihood.observations cimport Observations
from dpp_ext.likelihood.schur cimport eliminate
from dpp_ext.likelihood.sums cimport set_at, size_of, weight_of
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.simd.logarithm cimport Product, log_product, start_product
from dpp_ext.simd.vector cimport larger, splat, vec

cdef enum:
    # Trees of this many items have constant sizes, and unroll into registers.
    UNROLLED = 3

# A walk of the tree over the first n items returns its value, or else writes the gradient G.
ctypedef vec (*Visit)(
    int n, bint for_value, const vec* S, const float* shares, const vec* floors, vec* G, vec* work
) noexcept nogil

# Overwrites the packed A with its inverse, and returns its log-determinant.
ctypedef vec (*Invert)(int n, vec* A) noexcept nogil


cdef inline vec take_item(
    Visit visit, int item, bint for_value, const vec* S, const float* shares, const vec* floors,
    vec* G, vec* work,
) noexcept nogil:
    """The sets whose last item, of those left, is this one. See likelihood/tree_simd.pyx."""
    cdef vec own[16]
    cdef vec* u = &own[0] if item <= UNROLLED else work
    cdef vec* child = u + item
    cdef vec* sums = child + triangle(item)
    cdef vec pivot = larger(S[triangle(item) + item], floors[item])
    cdef vec value = splat(0), inverse = splat(1) / pivot
    cdef Product product
    cdef Py_ssize_t i
    shares += <Py_ssize_t> 1 << item
    eliminate(item + 1, S, inverse, u, child)
    if item:
        value = visit(item, for_value, child, shares, floors, sums + 1, sums + 1 + triangle(item))
    if for_value:
        start_product(&product, pivot)
        return value + splat(shares[0]) * log_product(&product)
    sums[0] = splat(shares[0])
    lift(item + 1, u, inverse, sums, G + triangle(item))
    for i in range(triangle(item)):
        G[i] += sums[1 + i]
    return value


cdef inline vec one_item(
    int n, bint for_value, const vec* S, const float* shares, const vec* floors, vec* G, vec* work
) noexcept nogil:
    return take_item(NULL, 0, for_value, S, shares, floors, G, work)


cdef inline vec two_items(
    int n, bint for_value, const vec* S, const float* shares, const vec* floors, vec* G, vec* work
) noexcept nogil:
    cdef vec value = one_item(1, for_value, S, shares, floors, G, work)
    return value + take_item(one_item, 1, for_value, S, shares, floors, G, work)


cdef inline vec three_items(
    int n, bint for_value, const vec* S, const float* shares, const vec* floors, vec* G, vec* work
) noexcept nogil:
    cdef vec value = two_items(2, for_value, S, shares, floors, G, work)
    return value + take_item(two_items, 2, for_value, S, shares, floors, G, work)


cdef inline vec take_if_seen(
    Visit visit, int item, bint for_value, const vec* S, const float* shares, const vec* floors,
    vec* G, vec* work,
) noexcept nogil:
    cdef Py_ssize_t i
    if shares[<Py_ssize_t> 1 << item] > 0:
        return take_item(visit, item, for_value, S, shares, floors, G, work)
    for i in range(0 if for_value else item + 1):
        G[triangle(item) + i] = splat(0)
    return splat(0)


cdef inline vec many_items(
    Visit visit, int n, bint for_value, const vec* S, const float* shares, const vec* floors,
    vec* G, vec* work,
) noexcept nogil:
    """Three or more; `visit` is the caller itself."""
    cdef vec value = three_items(3, for_value, S, shares, floors, G, work)
    cdef int item
    if n > 3:
        value += take_if_seen(three_items, 3, for_value, S, shares, floors, G, work)
    if n > 4:
        value += take_if_seen(visit, 4, for_value, S, shares, floors, G, work)
    if n > 5:
        value += take_if_seen(visit, 5, for_value, S, shares, floors, G, work)
    for item in range(6, n):
        value += take_if_seen(visit, item, for_value, S, shares, floors, G, work)
    return value


cdef inline vec add_set(
    Invert invert, int k, const int* items, vec weight, const vec* L, vec* G, vec* block
) noexcept nogil:
    """Without `invert`, k must be a constant up to LARGEST_SMALL."""
    cdef vec own[LARGEST_SMALL * LARGEST_SMALL]
    cdef vec* A = &own[0] if invert == NULL else block
    cdef Py_ssize_t i, j
    for i in range(k):
        for j in range(i + 1):
            A[triangle(i) + j] = L[triangle(items[i]) + items[j]]
    cdef vec value = small_log_det(k, 0, A, True) if invert == NULL else invert(k, A)
    for i in range(k):
        for j in range(i + 1):
            G[triangle(items[i]) + items[j]] += weight * A[triangle(i) + j]
    return weight * value


cdef inline vec sum_sets(
    Invert invert, const Observations* data, const vec* L, vec* G, vec* block
) noexcept nogil:
    cdef vec weight, term, total = splat(0), lost = splat(0)
    cdef const int* items
    cdef double scale = 1 / data.total
    cdef Py_ssize_t position, s
    cdef int k
    for s in range(triangle(data.n_items)):
        G[s] = splat(0)
    for position in range(data.sets.count):
        s = set_at(&data.sets, position)
        k, items = size_of(&data.sets, s), data.sets.indices + data.sets.indptr[s]
        if k == 0 or weight_of(&data.sets, s) == 0:
            continue
        weight = splat(weight_of(&data.sets, s) * scale)
        if k == 2:
            term = add_set(NULL, 2, items, weight, L, G, block)
        elif k == 3:
            term = add_set(NULL, 3, items, weight, L, G, block)
        elif k == 4:
            term = add_set(NULL, 4, items, weight, L, G, block)
        elif k == 5:
            term = add_set(NULL, 5, items, weight, L, G, block)
        elif k == 6:
            term = add_set(NULL, 6, items, weight, L, G, block)
        else:
            term = add_set(invert, k, items, weight, L, G, block)
        # Kahan's summation.
        term += lost
        total, lost = total + term, term - ((total + term) - total)
    return total
