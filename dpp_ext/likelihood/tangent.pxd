# The walk of tree_simd.pyx for L, with the derivative of each quantity along dS carried beside it.

from dpp_ext.likelihood.nodes cimport Walk, charge, lift
from dpp_ext.likelihood.rooms cimport NodeRoom, node_room
from dpp_ext.likelihood.schur cimport eliminate
from dpp_ext.likelihood.sums cimport PRODUCT
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.simd.vector cimport bits, greater, keep, splat, vec

ctypedef void (*Visit)(
    int n, Walk* walk, const vec* S, const vec* dS, const vec* weights, vec* sums, vec* d_sums,
    vec* work,
) noexcept nogil


cdef inline void tangent_branch(
    Visit visit, int n, Walk* walk, const vec* S, const vec* dS, const vec* weights, vec included,
    vec* sums, vec* d_sums, NodeRoom room, vec* work,
) noexcept nogil:
    cdef Py_ssize_t last = triangle(n - 1)
    cdef vec excluded = splat(1) - included
    cdef vec chance = included * S[last + n - 1] + excluded
    cdef bits possible = greater(chance, included * walk.floors[n - 1])
    cdef vec inverse = keep(possible, included / chance)
    cdef vec* u = work + room.branch
    cdef vec* du = work + room.second
    cdef vec* child = u + n
    cdef vec* d_child = du + n
    cdef vec* rest = work + room.end
    cdef vec* row = sums + 1 + last
    cdef vec* d_row = d_sums + 1 + last
    cdef int i, j
    eliminate(n, S, inverse, u, child)
    for i in range(n - 1):
        du[i] = (dS[last + i] - u[i] * dS[last + n - 1]) * inverse
        for j in range(i + 1):
            d_child[triangle(i) + j] = (
                dS[triangle(i) + j] - du[i] * S[last + j] - u[i] * dS[last + j]
            )
    visit(n - 1, walk, child, d_child, weights, sums, d_sums, rest)
    charge(walk, sums[0], chance, possible)
    lift(n, u, inverse, sums, row)
    lift(n, u, inverse, d_sums, d_row)
    lift(n, du, splat(0), sums, rest)
    d_row[n - 1] -= sums[0] * inverse * (inverse * dS[last + n - 1])
    for i in range(n - 1):
        d_row[i] += rest[i]
        d_row[n - 1] -= splat(2) * row[i] * du[i]


cdef inline void tangent_node(
    Visit visit, int n, bint is_free, Walk* walk, const vec* S, const vec* dS, const vec* weights,
    vec* sums, vec* d_sums, vec* work,
) noexcept nogil:
    cdef NodeRoom room = node_room(n, PRODUCT, False, is_free)
    cdef Py_ssize_t i, size = room.n_sums
    if is_free:
        visit(n - 1, walk, S, dS, weights, work, work + size, work + room.branch)
        weights += <Py_ssize_t> 1 << (n - 1)
    tangent_branch(visit, n, walk, S, dS, weights,
                   splat(1) if is_free else walk.layout.included[n - 1], sums, d_sums, room, work)
    for i in range(size):
        sums[i] += work[i]
        d_sums[i] += work[size + i]


# As in the plain walk, the last levels have constant sizes and scratch space of their own.

cdef inline void tangent_leaf(
    int n, Walk* walk, const vec* S, const vec* dS, const vec* weights, vec* sums, vec* d_sums,
    vec* work,
) noexcept nogil:
    sums[0], d_sums[0] = weights[0], splat(0)


cdef inline void tangent_one_item(
    int n, Walk* walk, const vec* S, const vec* dS, const vec* weights, vec* sums, vec* d_sums,
    vec* work,
) noexcept nogil:
    cdef vec scratch[5]
    tangent_node(tangent_leaf, 1, True, walk, S, dS, weights, sums, d_sums, scratch)


cdef inline void tangent_two_items(
    int n, Walk* walk, const vec* S, const vec* dS, const vec* weights, vec* sums, vec* d_sums,
    vec* work,
) noexcept nogil:
    cdef vec scratch[12]
    tangent_node(tangent_one_item, 2, True, walk, S, dS, weights, sums, d_sums, scratch)
