# The step down a tree of Schur complements, and the tree's layout.
#
# The last row of a packed matrix is eliminated first. The lanes of a vector hold the subsets of
# the first LANE_BITS items, which are neighbours in a table, so those items are moved to the end
# and eliminated before all others, each lane taking its own branch. The items that a `Part` fixes
# come next. The rest are free: both of their branches are walked.

from dpp_ext.likelihood.sums cimport Part
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.simd.vector cimport LANE_BITS, LANES, set_lane, splat, vec

cdef enum:
    MAX_DEPTH = 32

cdef struct Layout:
    int n_lane_items
    int n_free
    # For each row, its item, and (for rows that are not free) 1 in the lanes that include it.
    int item[MAX_DEPTH]
    vec included[MAX_DEPTH]


cdef inline void lay_out(Layout* layout, int n, Part part) noexcept nogil:
    cdef int row, i, n_lane_items = min(n, <int> LANE_BITS), n_others = n - n_lane_items
    layout.n_lane_items = n_lane_items
    layout.n_free = n_others - part.n_fixed
    for row in range(n_others):
        layout.item[row] = row + n_lane_items
    for row in range(layout.n_free, n_others):
        layout.included[row] = splat((part.index >> (row - layout.n_free)) & 1)
    for row in range(n_others, n):
        layout.item[row] = row - n_others
        for i in range(LANES):
            set_lane(&layout.included[row], i, (i >> (row - n_others)) & 1)


cdef inline void pack(const Layout* layout, int n, const double* matrix, vec* S) noexcept nogil:
    cdef int i, j
    for i in range(n):
        for j in range(i + 1):
            S[triangle(i) + j] = splat(matrix[layout.item[i] * n + layout.item[j]])


cdef inline void eliminate(int n, const vec* S, vec inverse, vec* u, vec* child) noexcept nogil:
    """With s the last row of S, u = s * inverse and child = S - u s^T on the other rows."""
    cdef const vec* s = S + triangle(n - 1)
    cdef vec multiplier
    cdef int i, j
    for i in range(n - 1):
        multiplier = s[i] * inverse
        u[i] = multiplier
        for j in range(i + 1):
            child[triangle(i) + j] = S[triangle(i) + j] - multiplier * s[j]
