"""A draw from a projection DPP by rejection (Barthelmé, Tremblay and Amblard 2023).

With U the N by k basis, item i is proposed in proportion to |U_i|^2, and accepted with the share
of U_i that lies outside the span of the rows already taken. The m by k matrix W holds an
orthonormal basis of what is outside, so that share is |W U_i|^2 / |U_i|^2. Each acceptance
reflects the item's direction into W's last row, and drops that row.

Items are proposed in rounds, one to a vector lane, so that nearly all of the 2 k^3 multiplications
are in matrix products. Nothing but a binary search depends on N.
"""

from libc.math cimport copysign, sqrt
from libc.string cimport memset

from dpp_ext.linalg.product cimport Factor, multiply_by_tiles
from dpp_ext.sampling.common cimport INTERRUPTED, NOT_ORTHONORMAL, bitgen_t, uniform
from dpp_ext.sampling.projection_kernels cimport (
    MAX_ACCEPTED,
    MAX_PROPOSED,
    Basis,
    ProjectionKernels,
)
from dpp_ext.simd.vector cimport LANES, lane_sum, splat, vec
from dpp_ext.watch cimport Watch, should_stop
from dpp_ext.workspace cimport LINE, aligned, row_stride, whole_lines


cdef struct Round:
    # The distance between the rows of `coordinates`, which has a column for each candidate.
    Py_ssize_t width
    Py_ssize_t n_candidates
    double* coordinates
    Py_ssize_t items[MAX_PROPOSED]
    # A candidate is accepted if its residual, |W U_i|^2, is above its threshold.
    double residuals[MAX_PROPOSED]
    double thresholds[MAX_PROPOSED]


cdef void product(
    Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t inner, Factor a, const double* b,
    Py_ssize_t ldb, double* c, Py_ssize_t ldc, bint subtract,
) noexcept nogil:
    multiply_by_tiles(rows, columns, inner, a, b, ldb, c, ldc, subtract)


cdef inline void propose(
    Round* batch, const Basis* basis, const int* kept, Py_ssize_t k, bitgen_t* rng
) noexcept nogil:
    """Pick a column, then an item by its square there. The searches advance together, so that
    their cache misses overlap."""
    cdef double targets[MAX_PROPOSED]
    cdef Py_ssize_t starts[MAX_PROPOSED]
    cdef Py_ssize_t n = basis.n_items, width = batch.width, span = n, half, column, c
    cdef Py_ssize_t* found = batch.items
    cdef const double* cumulative = basis.cumulative
    cdef double scaled
    for c in range(width):
        scaled = uniform(rng) * k
        column = min(<Py_ssize_t> scaled, k - 1)
        starts[c] = found[c] = kept[column] * n
        targets[c] = (scaled - column) * cumulative[starts[c] + n - 1]
    while span > 1:
        half = span >> 1
        for c in range(width):
            found[c] += half & -<Py_ssize_t> (cumulative[found[c] + half - 1] <= targets[c])
        span -= half
    for c in range(width):
        found[c] -= starts[c]


cdef inline void gather(
    const Round* batch, const Basis* basis, const int* kept, Py_ssize_t k, double* out
) noexcept nogil:
    cdef const double* rows[LINE]
    cdef Py_ssize_t width = batch.width, line, c, j, column
    for line in range(width // LINE):
        for c in range(LINE):
            rows[c] = basis.vectors + batch.items[line * LINE + c] * basis.n_vectors
        for j in range(k):
            column = kept[j]
            for c in range(LINE):
                out[j * width + line * LINE + c] = rows[c][column]


cdef inline void measure(Round* batch, Py_ssize_t m) noexcept nogil:
    cdef vec sums[LINE]
    cdef const vec* row
    cdef Py_ssize_t line, i, c
    for line in range(batch.width // LINE):
        for c in range(LINE // LANES):
            sums[c] = splat(0)
        for i in range(m):
            row = <const vec*> (batch.coordinates + i * batch.width + line * LINE)
            for c in range(LINE // LANES):
                sums[c] += row[c] * row[c]
        for c in range(LINE // LANES):
            (<vec*> (batch.residuals + line * LINE))[c] = sums[c]


cdef inline void drop_rejected(Round* batch, Py_ssize_t m) noexcept nogil:
    """Residuals only shrink, so a candidate below its threshold now is rejected in its turn."""
    cdef Py_ssize_t sources[MAX_PROPOSED]
    cdef Py_ssize_t count = 0, i, c
    cdef double* row
    for c in range(batch.width):
        sources[count] = c
        count += batch.residuals[c] > batch.thresholds[c]
    for c in range(count):
        batch.items[c] = batch.items[sources[c]]
        batch.residuals[c] = batch.residuals[sources[c]]
        batch.thresholds[c] = batch.thresholds[sources[c]]
    for i in range(m):
        row = batch.coordinates + i * batch.width
        for c in range(count):
            row[c] = row[sources[c]]
    batch.n_candidates = count


cdef inline void reflect_line(
    double* columns, Py_ssize_t width, const double* v, Py_ssize_t m, double* residuals
) noexcept nogil:
    """Apply I - v v^T to a line of columns, and measure them without their last row."""
    cdef vec along[LINE]
    cdef vec sums[LINE]
    cdef vec* row
    cdef vec entry, reflected
    cdef Py_ssize_t i, c
    for c in range(LINE // LANES):
        along[c] = sums[c] = splat(0)
    for i in range(m):
        row = <vec*> (columns + i * width)
        for c in range(LINE // LANES):
            along[c] += splat(v[i]) * row[c]
    for i in range(m - 1):
        row = <vec*> (columns + i * width)
        entry = splat(v[i])
        for c in range(LINE // LANES):
            reflected = row[c] - entry * along[c]
            row[c] = reflected
            sums[c] += reflected * reflected
    for c in range(LINE // LANES):
        (<vec*> residuals)[c] = sums[c]


cdef inline Py_ssize_t accept(
    Round* batch, Py_ssize_t m, double* reflectors, Py_ssize_t stride, int* taken
) noexcept nogil:
    """Go through the candidates in turn. Returns how many were taken, each with a reflector."""
    cdef Py_ssize_t count = 0, padded = whole_lines(m), width = batch.width, c, i, line
    cdef double length, last, scale
    cdef double* v
    for c in range(batch.n_candidates):
        if not batch.residuals[c] > batch.thresholds[c]:
            continue
        taken[count] = batch.items[c]
        v = reflectors + count * stride
        count += 1
        if m == 1:
            break
        last = batch.coordinates[(m - 1) * width + c]
        length = copysign(sqrt(batch.residuals[c]), last)
        scale = 1 / sqrt(length * (length + last))
        for i in range(m - 1):
            v[i] = scale * batch.coordinates[i * width + c]
        v[m - 1] = scale * (last + length)
        memset(v + m, 0, (padded - m) * sizeof(double))
        if count == MAX_ACCEPTED:
            break
        for line in range((c + 1) // LINE, whole_lines(batch.n_candidates) // LINE):
            reflect_line(batch.coordinates + line * LINE, width, v, m,
                         batch.residuals + line * LINE)
        m -= 1
    return count


cdef inline void combine(
    const double* V, Py_ssize_t count, Py_ssize_t m, Py_ssize_t stride, double* Y
) noexcept nogil:
    """Find Y such that the reflectors in the rows of V, applied in order, are I - V^T Y."""
    cdef double overlaps[MAX_ACCEPTED]
    cdef Py_ssize_t n_vectors = (m + LANES - 1) // LANES, i, j, t
    cdef const vec* v
    cdef vec total
    for j in range(count):
        v = <const vec*> (V + j * stride)
        for i in range(j):
            total = splat(0)
            for t in range(n_vectors):
                total += v[t] * (<const vec*> (V + i * stride))[t]
            overlaps[i] = lane_sum(total)
        for t in range(n_vectors):
            total = v[t]
            for i in range(j):
                total -= splat(overlaps[i]) * (<const vec*> (Y + i * stride))[t]
            (<vec*> (Y + j * stride))[t] = total


cdef inline void sort_distinct(const int* items, Py_ssize_t k, int* out) noexcept nogil:
    """Counting the smaller items has no branch to mispredict, and is little beside k^3."""
    cdef Py_ssize_t i, j
    cdef int rank
    for i in range(k):
        rank = 0
        for j in range(k):
            rank += items[j] < items[i]
        out[rank] = items[i]


cdef Py_ssize_t sample(
    const Basis* basis, const int* kept, Py_ssize_t k, bitgen_t* rng, double* work, int* out,
    Watch* watch,
) noexcept nogil:
    cdef Py_ssize_t stride = row_stride(k), m = k, fruitless = 0, count, c
    cdef double* W = aligned(work)
    cdef double* V = W + k * stride
    cdef double* Y = V + MAX_ACCEPTED * stride
    cdef double* YW = Y + MAX_ACCEPTED * stride
    cdef double* proposed = YW + MAX_ACCEPTED * stride
    cdef double* outside = proposed + k * MAX_PROPOSED
    cdef int* taken = <int*> (outside + k * MAX_PROPOSED)
    cdef Round batch
    memset(W, 0, k * stride * sizeof(double))
    for c in range(k):
        W[c * stride + c] = 1

    while m:
        batch.width = min(whole_lines(min((m + 1) // 2, 24) * k // m), <Py_ssize_t> MAX_PROPOSED)
        propose(&batch, basis, kept, k, rng)
        gather(&batch, basis, kept, k, proposed)
        batch.coordinates = proposed
        batch.n_candidates = batch.width
        measure(&batch, k)
        for c in range(batch.width):
            # The half step keeps a residual of pure rounding, as a taken item has, from passing.
            batch.thresholds[c] = (uniform(rng) + 2.0 ** -54) * batch.residuals[c]
        if m < k:
            product(m, batch.width, k, Factor(W, stride, 1), proposed, batch.width, outside,
                    batch.width, False)
            batch.coordinates = outside
            measure(&batch, m)
            if 4 * m < 3 * k:
                drop_rejected(&batch, m)
        count = accept(&batch, m, V, stride, taken + k - m)
        if 0 < count < m:
            combine(V, count, m, stride, Y)
            if m < k:
                product(count, k, m, Factor(Y, stride, 1), W, stride, YW, stride, False)
            product(m - count, k, count, Factor(V, 1, stride), YW if m < k else Y, stride, W,
                    stride, True)
        m -= count
        # A proposal passes with chance at least 1 / k, so a true basis fails once in e^100 draws.
        fruitless = 0 if count else fruitless + batch.width
        if fruitless > 100 * k:
            return NOT_ORTHONORMAL
        if k > 256 and should_stop(watch):
            return INTERRUPTED
    memset(out, 0, k * sizeof(int))
    sort_distinct(taken, k, out)
    return k


cdef public void fill_kernels(void* out) noexcept nogil:
    (<ProjectionKernels*> out).sample = sample
