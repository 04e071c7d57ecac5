"""A data set behind one interface, whichever engine it goes to."""

from libc.math cimport INFINITY
from libc.string cimport memset

import numpy as np

from dpp_ext.likelihood cimport tree
from dpp_ext.likelihood cimport sums as shared
from dpp_ext.likelihood.sums cimport GRADIENT, MOMENTS, PRODUCT, VALUE, Part, size_of, some_sets
from dpp_ext.likelihood.lanes cimport lane_sums, lanes_workspace, set_nanoseconds
from dpp_ext.likelihood.tree cimport (
    count_parts,
    fixed_items,
    tree_nanoseconds,
    tree_sums,
    tree_workspace,
)
from dpp_ext.linalg.dense cimport mirror
from dpp_ext.linalg.triangle cimport triangle

ORDERS = {"value": VALUE, "gradient": GRADIENT, "product": PRODUCT, "hessian": MOMENTS}
ALWAYS_TREE_ITEMS = tree.ALWAYS_TREE_ITEMS
LEAST_NONEMPTY_CHANCE = shared.LEAST_NONEMPTY_CHANCE


cdef Py_ssize_t sums_workspace(const Observations* data, int n_border, Order order) noexcept nogil:
    if data.table != NULL:
        return tree_workspace(data.n_items, order)
    return lanes_workspace(data.largest + n_border, order)


cdef Py_ssize_t count_pieces(const Observations* data) noexcept nogil:
    return data.sets.count if data.table == NULL else <Py_ssize_t> 1 << fixed_items(data.n_items)


cdef double add_sums(
    const Observations* data, const Sums* sums, bint marginal, Py_ssize_t first, Py_ssize_t stop,
    double* work,
) noexcept nogil:
    cdef Sets sets
    cdef Py_ssize_t index
    cdef double total = 0
    if data.table == NULL:
        sets = some_sets(&data.sets, first, stop)
        return lane_sums(sums, &sets, work)
    for index in range(first, stop):
        total += tree_sums(sums, marginal, data.table, Part(fixed_items(data.n_items), index), work)
    return total


cdef void average_matrix(Py_ssize_t n, double* matrix, double scale) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n):
        for j in range(i + 1):
            matrix[i * n + j] *= scale
    mirror(n, matrix)


cdef void average_sums(const Observations* data, const Sums* sums) noexcept nogil:
    cdef double scale = 1 / data.total
    cdef Py_ssize_t i
    if sums.order != VALUE:
        average_matrix(sums.size, sums.gradient, scale)
    if sums.order == PRODUCT:
        average_matrix(sums.size, sums.product, scale)
    elif sums.order == MOMENTS:
        for i in range(triangle(triangle(sums.size))):
            sums.moments[i] *= scale


cdef double mean_sums(
    const Observations* data, const Sums* sums, bint marginal, double* work
) noexcept nogil:
    cdef Py_ssize_t n = sums.size
    if sums.order != VALUE:
        memset(sums.gradient, 0, n * n * sizeof(double))
    if sums.order == PRODUCT:
        memset(sums.product, 0, n * n * sizeof(double))
    elif sums.order == MOMENTS:
        memset(sums.moments, 0, triangle(triangle(n)) * sizeof(double))
    cdef double total = add_sums(data, sums, marginal, 0, count_pieces(data), work)
    average_sums(data, sums)
    return total / data.total


cdef inline double piece_nanoseconds(double size, Order order, int rank) noexcept nogil:
    if not rank:
        return set_nanoseconds(size, order)
    return 10 + size * (7 + min(size, rank) * (0.35 + 0.07 * rank))


cdef double sums_nanoseconds(const Observations* data, Order order, int rank) noexcept nogil:
    cdef Py_ssize_t s
    cdef double total = 0
    if data.table != NULL:
        return tree_nanoseconds(data.n_items, order)
    for s in range(data.sets.count):
        total += piece_nanoseconds(size_of(&data.sets, s), order, rank)
    return total


def table_nanoseconds(int n_items, Order order):
    """Rough time of one evaluation by the tree."""
    return tree_nanoseconds(n_items, order)


def sets_nanoseconds(const double[::1] sets_of_each_size not None, Order order):
    """Rough time of one evaluation by the lanes."""
    cdef Py_ssize_t size
    cdef double total = 0
    for size in range(sets_of_each_size.shape[0]):
        total += sets_of_each_size[size] * set_nanoseconds(size, order)
    return total


def count_sizes(const double[::1] table not None):
    """How many subsets of each size have weight."""
    sizes = np.zeros(64)
    cdef double[::1] counts = sizes
    cdef Py_ssize_t subset, rest, size = 0
    with nogil:
        for subset in range(table.shape[0]):
            counts[size] += table[subset] > 0
            # Adding one clears the trailing ones, and sets one bit.
            size += 1
            rest = subset
            while rest & 1:
                size -= 1
                rest >>= 1
    return sizes


cdef class Prepared:
    """Checked data for one engine: a `table`, or `sets` as (indptr, indices, weights or None).

    The arrays are kept, not copied, and must not change afterwards.
    """

    def __cinit__(self, int n_items, double total, table=None, sets=None):
        cdef const double[::1] weights
        if n_items < 1 or not 0 < total < INFINITY or (table is None) == (sets is None):
            raise ValueError("needs some items, some weight, and either a table or sets")
        self.data.n_items = self.data.largest = n_items
        self.data.total = total
        if table is None:
            self.take_sets(sets[0], sets[1], sets[2])
            return
        count_parts(n_items)
        weights = table
        if weights.shape[0] != <Py_ssize_t> 1 << n_items:
            raise ValueError(f"a table of {n_items} items cannot have {weights.shape[0]} entries")
        self.arrays = weights
        self.data.table = &weights[0]

    cdef int take_sets(
        self, const int64_t[::1] indptr, const int[::1] indices, const double[::1] weights
    ) except -1:
        if indptr is None or indices is None or indptr.shape[0] < 1:
            raise ValueError("sets need indptr and indices")
        cdef Py_ssize_t s, at, largest = 0, count = indptr.shape[0] - 1
        cdef bint sound = indptr[0] >= 0 and (weights is None or weights.shape[0] == count)
        with nogil:
            for s in range(count):
                sound &= indptr[s] <= indptr[s + 1] <= indices.shape[0]
                if not sound:
                    break
                largest = max(largest, indptr[s + 1] - indptr[s])
                if indptr[s] < indptr[s + 1]:
                    sound &= (indices[indptr[s]] >= 0) & (
                        indices[indptr[s + 1] - 1] < self.data.n_items
                    )
                for at in range(indptr[s] + 1, indptr[s + 1]):
                    sound &= indices[at - 1] < indices[at]
        if not sound:
            raise ValueError(f"each set must list items below {self.data.n_items} in order")
        self.arrays = indptr, indices, weights
        self.data.largest = largest
        self.data.sets = Sets(count, &indptr[0], NULL, NULL, NULL, NULL)
        if indices.shape[0]:
            self.data.sets.indices = &indices[0]
        if weights is not None and count:
            self.data.sets.weights = &weights[0]
        return 0

    @property
    def n_items(self):
        return self.data.n_items

    def nanoseconds(self, Order order, int rank=0):
        """Rough time of one evaluation."""
        return sums_nanoseconds(&self.data, order, rank)

    def cut(self, Order order, Py_ssize_t n_chunks, int rank=0):
        """The bounds of at most n_chunks runs of pieces that cost about the same, for a matrix or
        for features of this rank."""
        cdef Py_ssize_t s, count = count_pieces(&self.data)
        n_chunks = max(min(n_chunks, count), 1)
        if self.data.table != NULL or n_chunks == 1:
            return [count * s // n_chunks for s in range(n_chunks + 1)]
        cdef double spent = 0, share = self.nanoseconds(order, rank) / n_chunks
        bounds = [0]
        for s in range(count):
            if spent >= share:
                bounds.append(s)
                spent = 0
            spent += piece_nanoseconds(size_of(&self.data.sets, s), order, rank)
        return [*bounds, count]
