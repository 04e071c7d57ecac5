"""Every principal minor, or every probability of a marginal kernel, as products of pivots.

An indefinite or singular matrix can have a pivot that is tiny beside its row. A minor is affine in
each diagonal entry, so that pivot is shifted by c, and c times the minors without the item are
subtracted afterwards (Griffin and Tsatsomeros, 2006).
"""

from libc.string cimport memcpy

from dpp_ext.likelihood.sums cimport MinorKernels, Part
from dpp_ext.likelihood.rooms cimport minor_room
from dpp_ext.likelihood.schur cimport MAX_DEPTH, Layout, eliminate, lay_out, pack
from dpp_ext.linalg.triangle cimport PIVOT_FLOOR, triangle
from dpp_ext.simd.vector cimport (
    LANES,
    bits,
    choose,
    greater,
    keep,
    lane,
    lane_sum,
    larger,
    magnitude,
    splat,
    vec,
)

cdef struct Walk:
    Layout layout
    # What including each row multiplies a minor by, to undo the caller's scaling.
    vec scales[MAX_DEPTH]
    bint definite


cdef inline vec reciprocal(vec pivot) noexcept nogil:
    return keep(greater(magnitude(pivot), splat(1e-290)), splat(1) / pivot)


cdef inline vec pivot_shift(int n, const vec* S) noexcept nogil:
    """Zero, unless eliminating would make entries grow more than sixteenfold."""
    cdef Py_ssize_t i, last = triangle(n - 1)
    cdef vec pivot = S[last + n - 1], row = splat(0), everything = magnitude(pivot)
    for i in range(n - 1):
        row = larger(row, magnitude(S[last + i]))
    for i in range(last):
        everything = larger(everything, magnitude(S[i]))
    cdef bits unsafe = greater(row * row, splat(16) * magnitude(pivot) * larger(everything, row))
    return keep(unsafe, choose(greater(splat(0), pivot), -row, row))


cdef inline void two_minors(const Walk* walk, const vec* S, vec product, vec* out) noexcept nogil:
    out[0] = product
    out[1] = product * (S[0] * walk.scales[0])
    out[2] = product * (S[2] * walk.scales[1])
    out[3] = product * ((S[0] * S[2] - S[1] * S[1]) * walk.scales[0]) * walk.scales[1]


cdef inline void minors_split(
    int n, const Walk* walk, const vec* S, vec product, vec* out, vec* work
) noexcept nogil:
    cdef Py_ssize_t i, half = <Py_ssize_t> 1 << (n - 1)
    cdef vec shift = splat(0) if walk.definite else pivot_shift(n, S)
    cdef vec pivot = S[triangle(n) - 1] + shift
    cdef vec including = product * (pivot * walk.scales[n - 1])
    eliminate(n, S, reciprocal(pivot), work, work + n)
    if n == 3:
        two_minors(walk, S, product, out)
        two_minors(walk, work + n, including, out + half)
    else:
        minors_below(n - 1, walk, S, product, out, work + minor_room(n))
        minors_below(n - 1, walk, work + n, including, out + half, work + minor_room(n))
    if not walk.definite and lane_sum(magnitude(shift)) > 0:
        for i in range(half):
            out[half + i] -= shift * walk.scales[n - 1] * out[i]


cdef void minors_below(
    int n, const Walk* walk, const vec* S, vec product, vec* out, vec* work
) noexcept nogil:
    cdef vec scratch[8]
    if n == 0:
        out[0] = product
    elif n == 3:
        minors_split(3, walk, S, product, out, scratch)
    else:
        minors_split(n, walk, S, product, out, work)


cdef inline vec choose_item(int n, const vec* S, vec included, vec* work) noexcept nogil:
    """The chance of taking, or leaving, the last item; work + n gets the kernel given that."""
    cdef vec excluded = splat(1) - included
    cdef vec pivot = S[triangle(n) - 1] - excluded
    cdef vec chance = (included - excluded) * pivot
    cdef bits possible = greater(chance, excluded * splat(PIVOT_FLOOR) + splat(1e-290))
    eliminate(n, S, keep(possible, splat(1) / pivot), work, work + n)
    return keep(possible, choose(greater(chance, splat(1)), splat(1), chance))


cdef void probabilities_below(int n, const vec* S, vec product, vec* out, vec* work) noexcept nogil:
    cdef vec scratch[4]
    cdef vec chance
    cdef Py_ssize_t side
    if n == 0:
        out[0] = product
    elif n == 2:
        for side in range(2):
            chance = product * choose_item(2, S, splat(side), scratch)
            out[2 * side] = chance * choose_item(1, scratch + 2, splat(0), scratch + 3)
            out[2 * side + 1] = chance * choose_item(1, scratch + 2, splat(1), scratch + 3)
    else:
        for side in range(2):
            chance = product * choose_item(n, S, splat(side), work)
            probabilities_below(
                n - 1, work + n, chance, out + (side << (n - 1)), work + minor_room(n)
            )


cdef void unshift_lanes(int item, vec shift, vec* out, Py_ssize_t count) noexcept nogil:
    """Undo the shift of an item whose two branches lie in different lanes."""
    cdef double* minors
    cdef Py_ssize_t i
    cdef int slot
    for i in range(count):
        minors = <double*> (out + i)
        for slot in range(LANES):
            if slot >> item & 1:
                minors[slot] -= lane(shift, slot) * minors[slot - (1 << item)]


cdef void minors(
    int n, const double* matrix, const double* scales, bint marginal, bint definite, Part part,
    double* table, double* work,
) noexcept nogil:
    """Parts other than the whole table are only for a definite or marginal matrix."""
    cdef Walk walk
    cdef vec shifts[MAX_DEPTH]
    cdef vec* S = <vec*> work
    cdef vec* rest = S + minor_room(n)
    cdef vec padded, included, pivot, product = splat(1)
    cdef int row
    lay_out(&walk.layout, n, part)
    pack(&walk.layout, n, matrix, S)
    walk.definite = definite or marginal
    for row in range(n):
        walk.scales[row] = splat(scales[walk.layout.item[row]])

    cdef int n_free = walk.layout.n_free
    cdef vec* out = &padded if (1 << n) < LANES else <vec*> table + (part.index << n_free)
    for row in range(n - 1, n_free - 1, -1):
        included = walk.layout.included[row]
        shifts[row] = splat(0) if walk.definite else pivot_shift(row + 1, S)
        if marginal:
            product *= choose_item(row + 1, S, included, rest)
        else:
            pivot = S[triangle(row + 1) - 1] + shifts[row]
            eliminate(row + 1, S, included * reciprocal(pivot), rest, rest + row + 1)
            product *= choose(greater(included, splat(0)), pivot * walk.scales[row], splat(1))
        S, rest = rest + row + 1, rest + minor_room(row + 1)

    if marginal:
        probabilities_below(n_free, S, product, out, rest)
    else:
        minors_below(n_free, &walk, S, product, out, rest)
    for row in range(n_free, n):
        if lane_sum(magnitude(shifts[row])) > 0:
            unshift_lanes(
                walk.layout.item[row], shifts[row] * walk.scales[row], out, <Py_ssize_t> 1 << n_free
            )
    if out == &padded:
        memcpy(table, &padded, sizeof(double) << n)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<MinorKernels*> kernels).minors = minors
