"""Weighted sums over every subset, by a tree of Schur complements, in O(2^N) time.

For L, the branch that includes the last item divides by its pivot p, and the other drops its row.
For a marginal kernel K the determinants are those of K - I outside the set, so the other branch
divides by p - 1.

Inverses flow back up linearly: with u the pivot's row over the pivot and T = [I, -u], a child's
inverse A becomes T^T A T + e e^T / pivot. A node therefore returns only the sum of w a, where
a = (1, A packed), or for the Hessian the sum of w a a^T, packed.
"""

from libc.math cimport INFINITY

from dpp_ext.likelihood.sums cimport (
    GRADIENT,
    MOMENTS,
    PRODUCT,
    VALUE,
    Order,
    Part,
    Sums,
    TreeKernels,
)
from dpp_ext.likelihood.nodes cimport Walk, charge, is_due, lift, take_logarithms
from dpp_ext.likelihood.rooms cimport NodeRoom, RootRoom, node_room, root_room, sums_size
from dpp_ext.likelihood.schur cimport MAX_DEPTH, Layout, eliminate, lay_out, pack
from dpp_ext.likelihood.tangent cimport tangent_node, tangent_two_items
from dpp_ext.linalg.triangle cimport PIVOT_FLOOR, place, triangle
from dpp_ext.simd.vector cimport LANES, bits, greater, keep, lane_sum, set_lane, splat, vec

cdef struct Branch:
    bits possible
    vec chance
    vec inverse
    vec* u
    vec* child

ctypedef void (*Visit)(
    int n, bint marginal, Order order, Walk* walk, const vec* S, const vec* weights, vec* sums,
    vec* work,
) noexcept nogil


cdef inline void lift_moments(
    int n, const vec* u, vec inverse, vec* moments, vec* work
) noexcept nogil:
    """Append the parent's n new rows to the child's moments: lift each column, then each row."""
    cdef Py_ssize_t c, d, old = 1 + triangle(n - 1)
    cdef vec* row = work + old
    cdef int i, j
    for c in range(old):
        for d in range(c):
            work[d] = moments[triangle(c) + d]
        for d in range(c, old):
            work[d] = moments[triangle(d) + c]
        lift(n, u, inverse, work, row)
        for i in range(n):
            moments[triangle(old + i) + c] = row[i]
    for i in range(n):
        lift(n, u, inverse, moments + triangle(old + i), row)
        for j in range(i + 1):
            moments[triangle(old + i) + old + j] = row[j]


cdef inline void enter(
    Branch* branch, int n, const vec* S, vec chance, vec sign, vec floor, vec* work
) noexcept nogil:
    """The branch whose pivot is sign * chance; a sign of 0 just drops the row."""
    branch.possible = greater(chance, floor)
    branch.chance, branch.inverse = chance, keep(branch.possible, sign / chance)
    branch.u, branch.child = work, work + n - 1
    eliminate(n, S, branch.inverse, branch.u, branch.child)


cdef inline void follow(
    Visit visit, const Branch* branch, int n, bint marginal, Order order, Walk* walk,
    const vec* weights, vec* sums, vec* work,
) noexcept nogil:
    visit(n - 1, marginal, order, walk, branch.child, weights, sums, work)
    charge(walk, sums[0], branch.chance, branch.possible)
    if order == GRADIENT:
        lift(n, branch.u, branch.inverse, sums, sums + 1 + triangle(n - 1))
    elif order == MOMENTS:
        lift_moments(n, branch.u, branch.inverse, sums, work)


cdef inline void split(
    Visit visit, int n, bint marginal, Order order, Walk* walk, const vec* S, const vec* weights,
    vec* sums, vec* work,
) noexcept nogil:
    cdef Branch including, excluding
    cdef vec pivot = S[triangle(n) - 1]
    cdef NodeRoom room = node_room(n, order, marginal, True)
    cdef vec* rest = work + room.second
    cdef Py_ssize_t i
    # Entered first, so that its division is done while the other branch is walked.
    enter(&including, n, S, pivot, splat(1), walk.floors[n - 1], work + room.branch)
    if marginal:
        enter(&excluding, n, S, splat(1) - pivot, splat(-1), splat(PIVOT_FLOOR), rest)
        follow(visit, &excluding, n, marginal, order, walk, weights, work, work + room.end)
    else:
        visit(n - 1, marginal, order, walk, S, weights, work, rest)
    follow(visit, &including, n, marginal, order, walk, weights + (<Py_ssize_t> 1 << (n - 1)), sums,
           rest)
    for i in range(room.n_sums):
        sums[i] += work[i]


# Most nodes are near the leaves. These levels have constant sizes and their own scratch space, so
# that the compiler unrolls them into registers.

cdef inline void leaf(
    int n, bint marginal, Order order, Walk* walk, const vec* S, const vec* weights, vec* sums,
    vec* work,
) noexcept nogil:
    sums[0] = weights[0]


cdef inline void one_item(
    int n, bint marginal, Order order, Walk* walk, const vec* S, const vec* weights, vec* sums,
    vec* work,
) noexcept nogil:
    cdef vec scratch[7]
    split(leaf, 1, marginal, order, walk, S, weights, sums, scratch)


cdef inline void two_items(
    int n, bint marginal, Order order, Walk* walk, const vec* S, const vec* weights, vec* sums,
    vec* work,
) noexcept nogil:
    cdef vec scratch[20]
    split(one_item, 2, marginal, order, walk, S, weights, sums, scratch)


cdef inline void three_items(
    bint marginal, Order order, Walk* walk, const vec* S, const vec* weights, vec* sums
) noexcept nogil:
    cdef vec scratch[47]
    # Copies that no store can alias, and that so stay in registers too.
    cdef vec own_sums[28]
    cdef Walk own
    cdef int i
    own.next = walk.next
    for i in range(3):
        own.floors[i] = walk.floors[i]
    if marginal:
        split(two_items, 3, True, order, &own, S, weights, own_sums, scratch)
    else:
        split(two_items, 3, False, order, &own, S, weights, own_sums, scratch)
    walk.next = own.next
    for i in range(sums_size(3, order)):
        sums[i] = own_sums[i]


cdef inline void fixed_item(
    Visit visit, int n, bint marginal, Order order, Walk* walk, const vec* S, const vec* weights,
    vec* sums, vec* work,
) noexcept nogil:
    """The one branch that each lane takes at an item that is not free."""
    cdef vec included = walk.layout.included[n - 1], pivot = S[triangle(n) - 1]
    cdef vec excluded = splat(1) - included
    cdef Branch branch
    cdef NodeRoom room = node_room(n, order, marginal, False)
    enter(&branch, n, S, included * pivot + excluded * (splat(1) - pivot if marginal else splat(1)),
          included - excluded if marginal else included,
          included * walk.floors[n - 1] + excluded * splat(PIVOT_FLOOR), work + room.branch)
    follow(visit, &branch, n, marginal, order, walk, weights, sums, work + room.end)


cdef inline void node(
    int n, bint marginal, Order order, Walk* walk, const vec* S, const vec* weights, vec* sums,
    vec* work,
) noexcept nogil:
    if n > walk.layout.n_free:
        fixed_item(subtree, n, marginal, order, walk, S, weights, sums, work)
    else:
        split(subtree, n, marginal, order, walk, S, weights, sums, work)


cdef void settle(Walk* walk) noexcept nogil:
    take_logarithms(walk)


cdef void subtree(
    int n, bint marginal, Order order, Walk* walk, const vec* S, const vec* weights, vec* sums,
    vec* work,
) noexcept nogil:
    if is_due(walk):
        settle(walk)
    if n == 3 and walk.layout.n_free >= 3:
        if order == VALUE:
            three_items(marginal, VALUE, walk, S, weights, sums)
        elif order == GRADIENT:
            three_items(marginal, GRADIENT, walk, S, weights, sums)
        else:
            three_items(marginal, MOMENTS, walk, S, weights, sums)
    elif n > 5:
        node(n, marginal, order, walk, S, weights, sums, work)
    elif n == 5:
        node(5, marginal, order, walk, S, weights, sums, work)
    elif n == 4:
        node(4, marginal, order, walk, S, weights, sums, work)
    elif n == 3:
        fixed_item(subtree, 3, marginal, order, walk, S, weights, sums, work)
    elif n == 2:
        node(2, marginal, order, walk, S, weights, sums, work)
    elif n == 1:
        node(1, marginal, order, walk, S, weights, sums, work)
    else:
        sums[0] = weights[0]


cdef void tangent_subtree(
    int n, Walk* walk, const vec* S, const vec* dS, const vec* weights, vec* sums, vec* d_sums,
    vec* work,
) noexcept nogil:
    if is_due(walk):
        settle(walk)
    if n == 0:
        sums[0], d_sums[0] = weights[0], splat(0)
    elif n == 3 and walk.layout.n_free >= 3:
        tangent_node(tangent_two_items, 3, True, walk, S, dS, weights, sums, d_sums, work)
    else:
        tangent_node(
            tangent_subtree, n, n <= walk.layout.n_free, walk, S, dS, weights, sums, d_sums, work
        )


cdef inline void unpack(
    int n, const Sums* out, const Layout* layout, const vec* sums
) noexcept nogil:
    """Add up the lanes, and return the items to their own order."""
    cdef int i, j, high, low
    cdef Py_ssize_t c, d, size = 1 + triangle(n)
    cdef int places[MAX_DEPTH * MAX_DEPTH]
    for i in range(n):
        for j in range(i + 1):
            high = max(layout.item[i], layout.item[j])
            low = min(layout.item[i], layout.item[j])
            c = 1 + triangle(i) + j
            places[c] = triangle(high) + low
            out.gradient[high * n + low] += lane_sum(
                sums[triangle(c) if out.order == MOMENTS else c]
            )
            if out.order == PRODUCT:
                out.product[high * n + low] -= lane_sum(sums[size + c])
    if out.order == MOMENTS:
        for c in range(1, size):
            for d in range(1, c + 1):
                out.moments[place(places[c], places[d])] += lane_sum(sums[triangle(c) + d])


cdef inline double walk_tree(
    int n, const Sums* out, bint marginal, const double* table, Part part, double* work
) noexcept nogil:
    cdef Walk walk
    cdef int i
    cdef vec* S = <vec*> work
    cdef RootRoom room = root_room(n, out.order)
    cdef vec* dS = S + room.dS
    cdef vec* sums = S + room.sums
    cdef vec padded = splat(0)
    cdef const vec* weights = &padded
    lay_out(&walk.layout, n, part)
    if (1 << n) < LANES:
        for i in range(1 << n):
            set_lane(&padded, i, table[i])
    else:
        weights = <const vec*> table + (part.index << walk.layout.n_free)
    pack(&walk.layout, n, out.matrix, S)
    for i in range(n):
        walk.floors[i] = splat(PIVOT_FLOOR) * S[triangle(i) + i]
    walk.value = walk.impossible = splat(0)
    walk.next = walk.pending

    if out.order == PRODUCT:
        pack(&walk.layout, n, out.direction, dS)
        tangent_subtree(n, &walk, S, dS, weights, sums, S + room.d_sums, S + room.end)
    else:
        subtree(n, marginal, out.order, &walk, S, weights, sums, S + room.end)
    settle(&walk)
    if out.order != VALUE:
        unpack(n, out, &walk.layout, sums)
    return -INFINITY if lane_sum(walk.impossible) > 0 else lane_sum(walk.value)


cdef double tree_sums(
    const Sums* out, bint marginal, const double* table, Part part, double* work
) noexcept nogil:
    # On the smallest tables the set-up is half the work, unless it is unrolled too.
    if out.size == 3:
        return walk_tree(3, out, marginal, table, Part(0, 0), work)
    if out.size == 4:
        return walk_tree(4, out, marginal, table, Part(0, 0), work)
    if out.size == 5:
        return walk_tree(5, out, marginal, table, Part(0, 0), work)
    if out.size == 6:
        return walk_tree(6, out, marginal, table, Part(0, 0), work)
    return walk_tree(out.size, out, marginal, table, part, work)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<TreeKernels*> kernels).sums = tree_sums
