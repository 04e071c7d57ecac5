# Where the vector kernels keep their arrays, as offsets in vectors; the first array is at 0.
#
# A kernel finds its arrays here, and its engine sizes the workspace from the same `end`. They are
# offsets because the compiler keeps nothing in registers whose address has been through `carve`.

from dpp_ext.likelihood.ldl cimport sweep_workspace
from dpp_ext.likelihood.sums cimport MOMENTS, PRODUCT, VALUE, Order
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.workspace cimport LINE

cdef struct BlockRoom:
    Py_ssize_t A, sweep, places, V, full_A, full_V, AV, end

cdef struct DirectRoom:
    Py_ssize_t diagonal, B, A, full, end

cdef struct WoodburyRoom:
    Py_ssize_t whitened, full, C, sweep, square_starts, starts, end

cdef struct RootRoom:
    Py_ssize_t dS, sums, d_sums, end

cdef struct NodeRoom:
    Py_ssize_t n_sums, branch, second, end


cdef inline Py_ssize_t in_doubles(Py_ssize_t n_vectors, int lanes) noexcept nogil:
    """With room to align them."""
    return n_vectors * lanes + LINE


cdef inline BlockRoom block_room(Py_ssize_t k, Order order) noexcept nogil:
    """For sets of k items, which come first."""
    cdef BlockRoom room
    cdef Py_ssize_t square = k * k if order == PRODUCT else 0
    room.A = k
    room.sweep = room.places = room.V = room.A + triangle(k)
    room.full_A = room.V + (triangle(k) if order >= PRODUCT else 0)
    room.full_V = room.full_A + square
    room.AV = room.full_V + square
    room.end = max(room.AV + square, room.sweep + sweep_workspace(k))
    return room


cdef inline DirectRoom direct_room(Py_ssize_t k, Py_ssize_t rank) noexcept nogil:
    """For sets of k items, whose rows' starts come first. `full` serves the sweep too."""
    cdef DirectRoom room
    room.diagonal = k
    room.B = room.diagonal + k
    room.A = room.B + k * rank
    room.full = room.A + triangle(k)
    room.end = room.full + max(k * k, sweep_workspace(k))
    return room


cdef inline Py_ssize_t whole_vectors(Py_ssize_t n, int lanes) noexcept nogil:
    return (n + lanes - 1) // lanes * lanes


cdef inline WoodburyRoom woodbury_room(Py_ssize_t k, Py_ssize_t rank, int lanes) noexcept nogil:
    """For sets of up to k items. Each lane has a square matrix, and its scales followed by X."""
    cdef WoodburyRoom room
    cdef Py_ssize_t width = whole_vectors(rank, lanes)
    room.whitened = rank * width
    room.full = room.whitened + whole_vectors(k, lanes) + k * width
    room.C = room.full + rank * width
    room.sweep = room.C + triangle(rank)
    # C's rows are written in whole vectors' worth, so the last spills into what follows.
    room.square_starts = room.sweep + max(sweep_workspace(rank), lanes)
    room.starts = room.square_starts + rank
    room.end = room.starts + whole_vectors(k, lanes) // lanes
    return room


cdef inline Py_ssize_t sums_size(int n, Order order) noexcept nogil:
    if order == VALUE:
        return 1
    return triangle(1 + triangle(n)) if order == MOMENTS else 1 + triangle(n)


cdef inline RootRoom root_room(int n, Order order) noexcept nogil:
    """The root of a tree, whose matrix comes first."""
    cdef RootRoom room
    room.dS = triangle(n)
    room.sums = room.dS + triangle(n)
    room.d_sums = room.sums + sums_size(n, order)
    room.end = room.d_sums + (sums_size(n, order) if order == PRODUCT else 0)
    return room


cdef inline NodeRoom node_room(int n, Order order, bint marginal, bint is_free) noexcept nogil:
    """A node of n items: the sums without its last item (and their derivatives), the branch with
    it, and a second branch, which is the derivative or K's other one.

    Past `end` is its child's room, and then a row of `sums_size(n, GRADIENT)` for lifting.
    """
    cdef NodeRoom room
    room.n_sums = sums_size(n if marginal else n - 1, order) if is_free else 0
    room.branch = 2 * room.n_sums if order == PRODUCT else room.n_sums
    room.second = room.branch + triangle(n)
    room.end = room.second + (triangle(n) if order == PRODUCT or marginal and is_free else 0)
    return room


cdef inline Py_ssize_t minor_room(int n) noexcept nogil:
    """A node of n items in a table of minors: n multipliers, then the child's matrix."""
    return n + triangle(n - 1)
