# What every walk of the tree does at a node: note a pivot, and lift the child's sums.

from dpp_ext.likelihood.schur cimport MAX_DEPTH, Layout
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.simd.logarithm cimport Product, Reduced, log_reduced, reduce, start_product
from dpp_ext.simd.vector cimport bits, greater, keep, splat, vec

cdef enum:
    # The walk is a chain of divisions, so logarithms go much quicker in a loop of their own.
    PENDING = 64
    # What may be charged between two looks at how many are pending.
    OVERRUN = MAX_DEPTH + 8

cdef struct Charge:
    vec weight
    # Zero where the pivot is only rounding.
    vec chance

cdef struct Walk:
    Layout layout
    vec floors[MAX_DEPTH]
    vec value
    # The weight of the sets that have probability zero.
    vec impossible
    Charge* next
    Charge pending[PENDING + OVERRUN]


cdef inline void charge(Walk* walk, vec weight, vec chance, bits possible) noexcept nogil:
    cdef Charge* next = walk.next
    walk.next = next + 1
    next.weight, next.chance = weight, keep(possible, chance)


cdef inline bint is_due(const Walk* walk) noexcept nogil:
    return walk.next >= &walk.pending[PENDING]


cdef inline void take_logarithms(Walk* walk) noexcept nogil:
    """In two passes: the processor overlaps more of these shorter chains."""
    cdef Reduced reduced[PENDING + OVERRUN]
    cdef Product product
    cdef vec value = splat(0), impossible = splat(0)
    cdef Py_ssize_t i, count = walk.next - &walk.pending[0]
    for i in range(count):
        start_product(&product, walk.pending[i].chance)
        reduce(&product, &reduced[i])
        impossible += keep(~greater(walk.pending[i].chance, splat(0)), walk.pending[i].weight)
    for i in range(count):
        value += walk.pending[i].weight * log_reduced(&reduced[i])
    walk.value += value
    walk.impossible += impossible
    walk.next = walk.pending


cdef inline void lift(int n, const vec* u, vec inverse, const vec* a, vec* row) noexcept nogil:
    """The last row of the parent's a, from the child's."""
    cdef const vec* A = a + 1
    cdef vec total, corner = a[0] * inverse
    cdef int i, j
    for i in range(n - 1):
        total = -A[triangle(i) + i] * u[i]
        for j in range(i):
            total -= A[triangle(i) + j] * u[j]
            row[j] -= A[triangle(i) + j] * u[i]
        row[i] = total
    for i in range(n - 1):
        corner -= row[i] * u[i]
    row[n - 1] = corner
