# The data's terms of the mean log-likelihood of one table in each lane, with their derivatives.

from dpp_ext.batch.chart cimport same_side
from dpp_ext.batch.climbs cimport MOST_ENTRIES, MOST_ITEMS, MOST_SETS
from dpp_ext.linalg.triangle cimport place, triangle
from dpp_ext.simd.logarithm cimport Product, log_product, start_product
from dpp_ext.simd.vector cimport choose, greater, keep, magnitude, splat, vec

cdef enum:
    MOST_PAIRS = MOST_ENTRIES * (MOST_ENTRIES + 1) // 2
    # A determinant and an adjugate for each set.
    MOST_MINORS = MOST_SETS * (8 + MOST_ITEMS * (MOST_ITEMS + 3)) // 8

cdef struct Subset:
    int size
    # Where its minors are, and those of the set without each of its items.
    int minors
    int parents[MOST_ITEMS]
    # Where the entries of its block are in M.
    int places[MOST_ENTRIES]

cdef struct Tables:
    vec weights[MOST_SETS]
    vec signs[MOST_ITEMS]
    vec M[MOST_ENTRIES]
    # With Z the inverse of a set's block: the weighted sums of Z, and of products of its entries.
    vec sums[MOST_ENTRIES]
    vec moments[MOST_PAIRS]
    vec minors[MOST_MINORS]
    # Unknown (a, i) moves row and column i of M by this vector, which ends at item a.
    vec along[MOST_ENTRIES][MOST_ITEMS]
    # Half the gradient in x, and minus half the Hessian.
    vec slope[MOST_ENTRIES]
    vec curvature[MOST_PAIRS]
    Subset subsets[MOST_SETS]
    # For entries (i, k) and (j, l) of M, where the moments of Z_ij Z_kl and of Z_il Z_kj are.
    vec* crossed[MOST_ENTRIES][MOST_ENTRIES][2]


cdef inline void index_tables(int n, Tables* tables) noexcept nogil:
    cdef int items[MOST_ITEMS]
    cdef Subset* subset
    cdef vec** crossed
    cdef int s, i, j, k, m, used = 0
    for s in range(1 << n):
        subset, k = &tables.subsets[s], 0
        for i in range(n):
            if s >> i & 1:
                items[k], subset.parents[k] = i, tables.subsets[s ^ 1 << i].minors
                for j in range(k + 1):
                    subset.places[triangle(k) + j] = triangle(i) + items[j]
                k += 1
        subset.size, subset.minors = k, used
        used += 1 + triangle(k)
    tables.minors[0] = splat(1)
    for i in range(n):
        for k in range(i + 1):
            for j in range(n):
                for m in range(j + 1):
                    crossed = tables.crossed[triangle(i) + k][triangle(j) + m]
                    crossed[0] = tables.moments + place(place(i, j), place(k, m))
                    crossed[1] = tables.moments + place(place(i, m), place(k, j))


cdef inline vec logarithm(vec x) noexcept nogil:
    cdef Product product
    start_product(&product, x)
    return log_product(&product)


cdef inline vec add_subset(int k, Tables* tables, int s) noexcept nogil:
    """Add to the sums for a set of k items, and return its term of the likelihood.

    Its adjugate comes from those of its subsets by Laplace's expansion. That needs no pivots, so
    it does not matter that on the boundary many of the subsets are singular.
    """
    cdef const Subset* subset = &tables.subsets[s]
    cdef vec* minors = tables.minors + subset.minors
    cdef const vec* parent
    cdef vec* row
    cdef vec adjugate[MOST_ENTRIES]
    cdef vec column[MOST_ITEMS]
    cdef int places[MOST_ENTRIES]
    cdef vec total, det = splat(0)
    cdef int a, b, c
    for c in range(triangle(k)):
        places[c] = subset.places[c]
    for a in range(k):
        parent = tables.minors + subset.parents[a]
        adjugate[triangle(a) + a] = parent[0]
        for c in range(k):
            column[c] = tables.M[places[place(a, c)]]
        for b in range(a):
            total = splat(0)
            for c in range(k - 1):
                total -= parent[1 + place(b, c)] * column[c + (c >= a)]
            adjugate[triangle(a) + b] = total
    for c in range(k):
        det += adjugate[triangle(k - 1) + c] * column[c]
    minors[0] = det
    for c in range(triangle(k)):
        minors[1 + c] = adjugate[c]

    cdef vec weight = tables.weights[s]
    det = choose(greater(weight, splat(0)), det, splat(1))
    cdef vec inverse = splat(1) / det
    for a in range(triangle(k)):
        total = weight * inverse * adjugate[a]
        tables.sums[places[a]] += total
        total *= inverse
        row = tables.moments + triangle(places[a])
        for b in range(a + 1):
            row[places[b]] += total * adjugate[b]
    return weight * logarithm(magnitude(det))


cdef inline void pull_back_row(int a, Tables* tables) noexcept nogil:
    """The slope and the rows of the curvature for row a of x."""
    cdef vec row[MOST_ENTRIES]
    cdef const vec* u
    cdef vec** crossed
    cdef vec* out
    cdef vec total
    cdef int b, c, i, j, k
    for i in range(a + 1):
        u = tables.along[triangle(a) + i]
        out = tables.curvature + triangle(triangle(a) + i)
        total = splat(0)
        for c in range(triangle(a + 1)):
            row[c] = splat(0)
        for k in range(a + 1):
            total += u[k] * tables.sums[place(i, k)]
            crossed = tables.crossed[place(i, k)][0]
            for c in range(triangle(a + 1)):
                row[c] += u[k] * (crossed[2 * c][0] + crossed[2 * c + 1][0])
        tables.slope[triangle(a) + i] = total
        for b in range(a + 1):
            for j in range(b + 1):
                if b < a or j <= i:
                    total = splat(0) if b < a else keep(
                        same_side(tables.signs, a, i) & same_side(tables.signs, a, j),
                        -tables.signs[a] * tables.sums[place(i, j)],
                    )
                    for k in range(b + 1):
                        total += tables.along[triangle(b) + j][k] * row[place(j, k)]
                    out[triangle(b) + j] = total


cdef inline vec add_data(int n, Tables* tables) noexcept nogil:
    """Add every set's term to the sums, and return the terms' total."""
    cdef vec value = splat(0)
    cdef int k, s
    for s in range(1, 1 << n):
        k = tables.subsets[s].size
        # Constant sizes unroll.
        value += (
            add_subset(1, tables, s) if k == 1
            else add_subset(2, tables, s) if k == 2
            else add_subset(3, tables, s) if k == 3 or n == 3
            else add_subset(4, tables, s) if k == 4
            else add_subset(5, tables, s) if k == 5
            else add_subset(6, tables, s)
        )
    return value


cdef inline void pull_back(int n, Tables* tables, const vec* x) noexcept nogil:
    """From the sums, which are derivatives in M, to the slope and curvature in x."""
    cdef vec entry
    cdef int a, i, k
    for a in range(n):
        for k in range(a + 1):
            entry = keep(same_side(tables.signs, a, k), tables.signs[a] * x[triangle(a) + k])
            for i in range(a + 1):
                tables.along[triangle(a) + i][k] = choose(
                    same_side(tables.signs, a, i), entry, splat(k == a)
                )
    pull_back_row(0, tables)
    pull_back_row(1, tables)
    if n > 2:
        pull_back_row(2, tables)
    if n > 3:
        pull_back_row(3, tables)
    if n > 4:
        pull_back_row(4, tables)
    if n > 5:
        pull_back_row(5, tables)
