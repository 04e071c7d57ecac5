"""The engine for data in which most subsets are observed. See tree_simd.pyx."""

from libc.math cimport INFINITY, ldexp

from dpp_ext.likelihood.rooms cimport in_doubles, node_room, root_room, sums_size
from dpp_ext.likelihood.sums cimport GRADIENT, PRODUCT, VALUE, TreeKernels
from dpp_ext.simd.cpu cimport lane_count
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.workspace cimport aligned

cdef TreeKernels kernels
load_kernels(&kernels)


cdef Py_ssize_t tree_workspace(int n_items, Order order) noexcept nogil:
    cdef Py_ssize_t vectors = root_room(n_items, order).end + sums_size(n_items, GRADIENT)
    cdef int n
    for n in range(1, n_items + 1):
        vectors += node_room(n, order, True, True).end
    return in_doubles(vectors, lane_count())


cdef double tree_sums(
    const Sums* sums, bint marginal, const double* table, Part part, double* work
) noexcept nogil:
    return kernels.sums(sums, marginal, table, part, aligned(work))


cdef double tree_nanoseconds(int n_items, Order order) noexcept nogil:
    cdef double per_vector = 70
    if n_items > MAX_TABLE_ITEMS:
        return INFINITY
    if order == VALUE:
        per_vector = 7
    elif order == GRADIENT:
        per_vector = 10
    elif order == PRODUCT:
        per_vector = 19
    return ldexp(per_vector, n_items) / lane_count()


cdef Py_ssize_t count_parts(Py_ssize_t n_items) except -1:
    if not 1 <= n_items <= MAX_TABLE_ITEMS:
        raise ValueError(f"a table has 1 to {MAX_TABLE_ITEMS} items, not {n_items}")
    return <Py_ssize_t> 1 << fixed_items(n_items)
