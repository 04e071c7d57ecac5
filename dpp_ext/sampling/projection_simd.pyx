"""A draw from a projection DPP by rejection (Barthelmé, Tremblay and Amblard 2023).

With U the N by k basis, item i is proposed in proportion to |U_i|^2, and accepted with the share
of U_i that lies outside the span of the rows already taken. The m by k matrix W holds an
orthonormal basis of what is outside, so that share is |W U_i|^2 / |U_i|^2. Each acceptance
reflects the item's direction into W's last row, and drops that row.

Items are proposed in rounds, one to a vector lane, so that nearly all of the 2 k^3 multiplications
are in matrix products. Nothing but a binary search depends on N.

Complex vectors go through the same loops, with each coordinate as two rows: its real and imaginary
parts. A complex reflection along v is the two real ones along v and iv, so an item drops two rows.
"""

from libc.math cimport copysign, sqrt
from libc.string cimport memset

from dpp_ext.linalg.product cimport Factor, multiply_by_tiles
from dpp_ext.sampling.common cimport INTERRUPTED, NOT_ORTHONORMAL, bitgen_t, uniform
from dpp_ext.sampling.projection_kernels cimport (
    MAX_PROPOSED,
    MAX_REFLECTORS,
    Basis,
    ProjectionKernels,
    Rounds,
    carve_rounds,
)
from dpp_ext.simd.vector cimport LANES, lane_sum, load, splat, store, transpose, vec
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
    """Vectors that follow each other, as those of a projection do, are read in blocks."""
    cdef const double* rows[LINE]
    cdef vec block[LINE]
    cdef Py_ssize_t width = batch.width, shift = basis.parts - 1, line, group, c, j, column
    cdef Py_ssize_t n_blocks = (k << shift) // LANES if kept[k - 1] - kept[0] == k - 1 else 0
    for line in range(width // LINE):
        for c in range(LINE):
            rows[c] = basis.vectors + batch.items[line * LINE + c] * (basis.n_vectors << shift)
        for j in range(n_blocks):
            for group in range(LINE // LANES):
                for c in range(LANES):
                    block[c] = load(rows[group * LANES + c] + (kept[0] << shift) + j * LANES)
                transpose(block)
                for c in range(LANES):
                    store(out + (j * LANES + c) * width + line * LINE + group * LANES, block[c])
        for j in range(n_blocks * LANES, k << shift):
            column = (kept[j >> shift] << shift) + (j & shift) if shift else kept[j]
            for c in range(LINE):
                out[j * width + line * LINE + c] = rows[c][column]


cdef inline void join_parts(double* products, Py_ssize_t width, Py_ssize_t m) noexcept nogil:
    """From m rows of W [Re U, Im U] to m rows of W U, half as wide."""
    cdef Py_ssize_t n = width // LANES, i, c
    cdef vec* rows = <vec*> products
    cdef vec real, imaginary
    for i in range(m // 2):
        for c in range(n):
            real = rows[4 * i * n + c] - rows[(4 * i + 3) * n + c]
            imaginary = rows[(4 * i + 1) * n + c] + rows[(4 * i + 2) * n + c]
            rows[2 * i * n + c], rows[(2 * i + 1) * n + c] = real, imaginary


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
    int parts, double* columns, Py_ssize_t width, const double* V, Py_ssize_t stride, Py_ssize_t m,
    double* residuals,
) noexcept nogil:
    """Apply I - V^T V, for an item's reflectors, to a line of columns, and measure them without
    their last coordinate. Each part has its own sums, so that they do not wait on each other."""
    cdef vec along[2][2][LINE]
    cdef vec sums[2][LINE]
    cdef vec* row
    cdef vec reflected
    cdef Py_ssize_t i, part, j, c
    for c in range(LINE // LANES):
        for part in range(parts):
            along[0][part][c] = along[1][part][c] = sums[part][c] = splat(0)
    for i in range(m // parts):
        for part in range(parts):
            row = <vec*> (columns + (parts * i + part) * width)
            for j in range(parts):
                for c in range(LINE // LANES):
                    along[j][part][c] += splat(V[j * stride + parts * i + part]) * row[c]
    for j in range(2 * (parts - 1)):
        for c in range(LINE // LANES):
            along[j][0][c] += along[j][1][c]
    for i in range(m // parts - 1):
        for part in range(parts):
            row = <vec*> (columns + (parts * i + part) * width)
            for c in range(LINE // LANES):
                reflected = row[c]
                for j in range(parts):
                    reflected -= splat(V[j * stride + parts * i + part]) * along[j][0][c]
                row[c] = reflected
                sums[part][c] += reflected * reflected
    for c in range(LINE // LANES):
        (<vec*> residuals)[c] = sums[0][c] + sums[1][c] if parts == 2 else sums[0][c]


cdef inline void real_reflector(
    const double* x, Py_ssize_t step, Py_ssize_t m, double residual, double* v
) noexcept nogil:
    """I - v v^T takes x, whose squared length is `residual`, to its last coordinate."""
    cdef double last = x[(m - 1) * step], length = copysign(sqrt(residual), last)
    cdef double scale = 1 / sqrt(length * (length + last))
    cdef Py_ssize_t i
    for i in range(m - 1):
        v[i] = scale * x[i * step]
    v[m - 1] = scale * (last + length)


cdef inline void times_minus_i(const double* x, Py_ssize_t m, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(m // 2):
        out[2 * i], out[2 * i + 1] = x[2 * i + 1], -x[2 * i]


cdef inline void complex_reflectors(
    const double* x, Py_ssize_t step, Py_ssize_t m, double residual, double* v, double* next_v
) noexcept nogil:
    """The same for a complex x, with v and -iv. The phase makes v's last entry imaginary."""
    cdef double a = x[(m - 2) * step], b = x[(m - 1) * step]
    cdef double last = sqrt(a * a + b * b), length = sqrt(residual)
    cdef double scale = 1 / sqrt(length * (length + last))
    cdef double cosine = scale * b / last if last > 1e-100 else scale
    cdef double sine = scale * a / last if last > 1e-100 else 0
    cdef Py_ssize_t i
    for i in range(m // 2 - 1):
        a, b = x[2 * i * step], x[(2 * i + 1) * step]
        v[2 * i], v[2 * i + 1] = cosine * a - sine * b, cosine * b + sine * a
    v[m - 2], v[m - 1] = 0, scale * (last + length)
    times_minus_i(v, m, next_v)


cdef inline Py_ssize_t accept(
    Round* batch, Py_ssize_t m, Py_ssize_t parts, double* V, Py_ssize_t stride, int* taken
) noexcept nogil:
    """Go through the candidates in turn. Returns how many rows they drop, each by a reflector."""
    cdef Py_ssize_t count = 0, padded = whole_lines(m), width = batch.width, c, part, line
    cdef double* v
    cdef double* columns
    cdef double* residuals
    for c in range(batch.n_candidates):
        if not batch.residuals[c] > batch.thresholds[c]:
            continue
        taken[0] = batch.items[c]
        taken += 1
        v = V + count * stride
        count += parts
        if m == parts:
            break
        if parts == 1:
            real_reflector(batch.coordinates + c, width, m, batch.residuals[c], v)
        else:
            complex_reflectors(batch.coordinates + c, width, m, batch.residuals[c], v, v + stride)
        for part in range(parts):
            memset(v + part * stride + m, 0, (padded - m) * sizeof(double))
        if count == MAX_REFLECTORS:
            break
        for line in range((c + 1) // LINE, whole_lines(batch.n_candidates) // LINE):
            columns, residuals = batch.coordinates + line * LINE, batch.residuals + line * LINE
            if parts == 1:
                reflect_line(1, columns, width, v, stride, m, residuals)
            else:
                reflect_line(2, columns, width, v, stride, m, residuals)
        m -= parts
    return count


cdef inline void combine(
    const double* V, Py_ssize_t count, Py_ssize_t m, Py_ssize_t parts, Py_ssize_t stride, double* Y
) noexcept nogil:
    """Find Y such that the reflectors in the rows of V, applied in order, are I - V^T Y."""
    cdef double overlaps[MAX_REFLECTORS]
    cdef Py_ssize_t n_vectors = (m + LANES - 1) // LANES, i, j, t
    cdef const vec* v
    cdef vec total
    for j in range(count):
        if j & (parts - 1):
            times_minus_i(Y + (j - 1) * stride, n_vectors * LANES, Y + j * stride)
            continue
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
    cdef Py_ssize_t parts = basis.parts, full = parts * k, m = full, left = k
    cdef Py_ssize_t stride = row_stride(k), long_stride = row_stride(full), fruitless = 0, count, c
    cdef Rounds at
    cdef Round batch
    cdef const double* YW
    work = aligned(work)
    carve_rounds(&at, k, parts, &work)
    memset(at.W, 0, full * stride * sizeof(double))
    for c in range(k):
        at.W[parts * c * stride + c] = 1

    while left:
        batch.width = whole_lines(min((left + 1) // 2, 24 if parts == 1 else 11) * k // left)
        batch.width = min(batch.width, <Py_ssize_t> MAX_PROPOSED)
        propose(&batch, basis, kept, k, rng)
        gather(&batch, basis, kept, k, at.proposed)
        batch.coordinates = at.proposed
        batch.n_candidates = batch.width
        measure(&batch, full)
        for c in range(batch.width):
            # The half step keeps a residual of pure rounding, as a taken item has, from passing.
            batch.thresholds[c] = (uniform(rng) + 2.0 ** -54) * batch.residuals[c]
        if left < k:
            product(m, parts * batch.width, k, Factor(at.W, stride, 1), at.proposed,
                    parts * batch.width, at.outside, parts * batch.width, False)
            if parts == 2:
                join_parts(at.outside, batch.width, m)
            batch.coordinates = at.outside
            measure(&batch, m)
            if 4 * left < 3 * k:
                drop_rejected(&batch, m)
        count = accept(&batch, m, parts, at.V, long_stride, at.taken + k - left)
        if 0 < count < m:
            combine(at.V, count, m, parts, long_stride, at.Y)
            # A real W starts as the identity.
            YW = at.Y
            if left < k or parts == 2:
                product(count, k, m, Factor(at.Y, long_stride, 1), at.W, stride, at.YW, stride,
                        False)
                YW = at.YW
            product(m - count, k, count, Factor(at.V, 1, long_stride), YW, stride, at.W, stride,
                    True)
        m -= count
        left = m >> (parts - 1)
        # A proposal passes with chance at least 1 / k, so a true basis fails once in e^100 draws.
        fruitless = 0 if count else fruitless + batch.width
        if fruitless > 100 * k:
            return NOT_ORTHONORMAL
        if k > 256 and should_stop(watch):
            return INTERRUPTED
    memset(out, 0, k * sizeof(int))
    sort_distinct(at.taken, k, out)
    return k


cdef public void fill_kernels(void* out) noexcept nogil:
    (<ProjectionKernels*> out).sample = sample
