# log det (diag(d) + B B^T) on one set in each lane, and its derivatives in B and d.
#
# Sets up to about the rank form their own block. Larger ones, which may differ in size, use
# Woodbury's identity: with X = B / sqrt(d), the determinant is det(I + X^T X) times that of d.

from libc.math cimport NAN

from dpp_ext.likelihood.block cimport Block, choose_sets, load_block, weigh
from dpp_ext.likelihood.jobs cimport Features, Sets, set_at, size_of
from dpp_ext.likelihood.ldl cimport factor, invert
from dpp_ext.likelihood.woodbury cimport least_diagonal
from dpp_ext.linalg.packed cimport triangle
from dpp_ext.simd.vector cimport (
    LANES,
    bits,
    choose,
    greater,
    keep,
    lane,
    lane_sum,
    logarithm,
    set_lane,
    splat,
    vec,
)


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)
    double square_root "__builtin_sqrt"(double x)


cdef inline vec gather_row(
    const Features* features, const Py_ssize_t* items, vec* row
) noexcept nogil:
    """One item's features in each lane; returns its diagonal."""
    cdef const double* sources[8]
    cdef vec entry
    cdef int j, slot, rank = features.rank
    for slot in range(LANES):
        sources[slot] = features.B + items[slot] * rank
    for j in range(rank):
        entry = splat(sources[0][j])
        for slot in range(1, LANES):
            set_lane(&entry, slot, sources[slot][j])
        row[j] = entry
    entry = splat(features.diagonal[items[0]])
    for slot in range(1, LANES):
        set_lane(&entry, slot, features.diagonal[items[slot]])
    return entry


cdef inline void scatter_row(
    const Features* features, const Py_ssize_t* items, vec scale, const vec* row, vec diagonal
) noexcept nogil:
    """Add scale times the row, and the diagonal, to one item's derivatives in each lane."""
    cdef vec* target
    cdef vec across
    cdef int c, m, slot, rank = features.rank
    for slot in range(LANES):
        features.diagonal_gradient[items[slot]] += lane(diagonal, slot)
        target = <vec*> (features.B_gradient + items[slot] * rank)
        for c in range(rank // LANES):
            across = splat((<const double*> (row + c * LANES))[slot])
            for m in range(1, LANES):
                set_lane(&across, m, (<const double*> (row + c * LANES + m))[slot])
            target[c] += splat(lane(scale, slot)) * across
        for c in range(rank // LANES * LANES, rank):
            (<double*> target)[c] += lane(scale, slot) * (<const double*> (row + c))[slot]


cdef inline void fetch_ahead(
    const double* rows, int rank, const int* items, Py_ssize_t count
) noexcept nogil:
    """A large catalogue's rows are far apart, and mostly not in the cache."""
    cdef Py_ssize_t i, j
    for i in range(count):
        for j in range(0, rank, 8):
            prefetch(rows + <Py_ssize_t> items[i] * rank + j)


cdef inline void fetch_block(
    const Features* features, const Sets* sets, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t position, s
    for position in range(first, min(first + LANES, stop)):
        s = set_at(sets, position)
        fetch_ahead(features.B, features.rank, sets.indices + sets.indptr[s], size_of(sets, s))
        if features.B_gradient != NULL:
            fetch_ahead(features.B_gradient, features.rank, sets.indices + sets.indptr[s],
                        size_of(sets, s))


cdef inline void form_gram(
    int n, int inner, const vec* X, int row_step, int inner_step, vec* A
) noexcept nogil:
    """The packed n by n matrix of the products of X's rows, two by two."""
    cdef vec sums[4]
    cdef const vec* x
    cdef int i, j, m, low, _
    for i in range(0, n, 2):
        # An odd last row is paired with itself.
        low = min(i + 1, n - 1)
        for j in range(0, i + 1, 2):
            for m in range(4):
                sums[m] = splat(0)
            x, m = X, min(j + 1, n - 1)
            for _ in range(inner):
                sums[0] += x[i * row_step] * x[j * row_step]
                sums[1] += x[i * row_step] * x[m * row_step]
                sums[2] += x[low * row_step] * x[j * row_step]
                sums[3] += x[low * row_step] * x[m * row_step]
                x += inner_step
            if j < i:
                A[triangle(i) + m] = sums[1]
            A[triangle(i) + j], A[triangle(low) + j] = sums[0], sums[2]
            A[triangle(low) + m] = sums[3]


cdef inline void multiply_two_rows(
    int inner, int rank, const vec* P, const vec* Q, vec* out
) noexcept nogil:
    """Two rows of P Q, `rank + 4` apart. Up to three vectors past Q's end are read, and dropped."""
    cdef vec sums[2][4]
    cdef int c, j, m, row
    for c in range(0, rank, 4):
        for m in range(4):
            sums[0][m] = sums[1][m] = splat(0)
        for j in range(inner):
            for row in range(2):
                for m in range(4):
                    sums[row][m] += P[row * inner + j] * Q[j * rank + c + m]
        for row in range(2):
            for m in range(4):
                out[row * (rank + 4) + c + m] = sums[row][m]


cdef inline void unpack(int n, const vec* A, vec* full) noexcept nogil:
    cdef int i, j
    for i in range(n):
        for j in range(i + 1):
            full[i * n + j] = full[j * n + i] = A[triangle(i) + j]


cdef inline void clear(vec* start, Py_ssize_t count) noexcept nogil:
    """What is read only to be dropped must still not be subnormal, which is slow."""
    cdef Py_ssize_t i
    for i in range(count):
        start[i] = splat(0)


cdef inline double direct_sums(
    const Features* features, const Sets* sets, Py_ssize_t first, Py_ssize_t stop, int k,
    double* work,
) noexcept nogil:
    """The derivatives are 2 A B and the diagonal of A, for the block's inverse A."""
    cdef Block block
    cdef int i, rank = features.rank
    cdef Py_ssize_t* items = <Py_ssize_t*> work
    cdef vec* B = <vec*> work + k
    cdef vec* A = B + k * rank
    cdef vec* full = A + triangle(k) + 3
    cdef vec* out = full + k * (k + 1)
    cdef vec total = splat(0)
    clear(A, out - A)
    while first < stop:
        load_block(&block, sets, first, stop, k, items)
        first += LANES
        for i in range(k):
            full[i] = gather_row(features, items + i * LANES, B + i * rank)
        fetch_block(features, sets, first, stop)
        form_gram(k, rank, B, rank, 1, A)
        for i in range(k):
            A[triangle(i) + i] += full[i]
        total += weigh(&block, sets, factor(k, 0, A, full))
        if features.B_gradient == NULL:
            continue
        invert(k, A, full)
        unpack(k, A, full)
        for i in range(k):
            if i % 2 == 0:
                multiply_two_rows(k, rank, full + i * k, B, out)
            scatter_row(features, items + i * LANES, splat(2) * block.weights,
                        out + i % 2 * (rank + 4), block.weights * A[triangle(i) + i])
    return lane_sum(total)


cdef inline vec gather_whitened(
    const Features* features, const Sets* sets, const Block* block, int k, Py_ssize_t* items,
    vec* X, vec* scales,
) noexcept nogil:
    """X, padded with zero rows, and 1 / sqrt(d). Returns sum log d; NaN if a d is too small."""
    cdef vec d, square, real = splat(0), root = splat(0), total = splat(0)
    cdef bits is_real
    cdef Py_ssize_t size
    cdef int i, j, slot, rank = features.rank
    for i in range(k):
        for slot in range(LANES):
            size = size_of(sets, block.sets[slot])
            items[i * LANES + slot] = sets.indices[sets.indptr[block.sets[slot]] + min(i, size - 1)]
            set_lane(&real, slot, size - i)
        d, is_real = gather_row(features, items + i * LANES, X + i * rank), greater(real, splat(0))
        for slot in range(LANES):
            set_lane(&root, slot, square_root(lane(d, slot)))
        scales[i] = keep(is_real & greater(d, splat(0)), splat(1) / root)
        square = splat(0)
        for j in range(rank):
            square += X[i * rank + j] * X[i * rank + j]
            X[i * rank + j] *= scales[i]
        total += keep(
            is_real, choose(greater(d, splat(least_diagonal()) * square), logarithm(d), splat(NAN))
        )
    return total


cdef inline double woodbury_sums(
    const Features* features, const Sets* sets, Py_ssize_t first, Py_ssize_t stop, double* work
) noexcept nogil:
    """With Y = X (I + X^T X)^-1, the derivatives are 2 Y / sqrt(d) and (1 - x . y) / d."""
    cdef Block block
    cdef int i, j, k, slot, rank = features.rank
    cdef vec* full = <vec*> work
    cdef vec* C = full + rank * (rank + 1)
    cdef vec* out = C + triangle(rank) + 3
    cdef vec* scales = out + 2 * (rank + 4)
    cdef vec* X
    cdef const vec* y
    cdef Py_ssize_t* items
    cdef vec log_det, unexplained, total = splat(0)
    clear(full, out - full)
    while first < stop:
        choose_sets(&block, sets, first, stop)
        first, k = first + LANES, 0
        for slot in range(LANES):
            k = max(k, size_of(sets, block.sets[slot]))
        items, X = <Py_ssize_t*> (scales + k), scales + 2 * k
        log_det = gather_whitened(features, sets, &block, k, items, X, scales)
        clear(X + k * rank, rank)
        fetch_block(features, sets, first, stop)
        form_gram(rank, k, X, 1, rank, C)
        for j in range(rank):
            C[triangle(j) + j] += splat(1)
        total += weigh(&block, sets, log_det + factor(rank, 0, C, full))
        if features.B_gradient == NULL:
            continue
        invert(rank, C, full)
        unpack(rank, C, full)
        for i in range(k):
            if i % 2 == 0:
                multiply_two_rows(rank, rank, X + i * rank, full, out)
            y, unexplained = out + i % 2 * (rank + 4), splat(1)
            for j in range(rank):
                unexplained -= X[i * rank + j] * y[j]
            scatter_row(features, items + i * LANES, splat(2) * block.weights * scales[i], y,
                        block.weights * unexplained * scales[i] * scales[i])
    return lane_sum(total)
