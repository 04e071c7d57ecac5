"""log det (diag(d) + B B^T) on lists of sets, and its derivatives; see `Features`.

Sets up to about the rank form their own block. Larger ones use Woodbury's identity: with
X = B / sqrt(d), the determinant is det(I + X^T X) times that of d.

Those small matrices are inverted with one set in each lane. The products around them take a set at
a time, with vectors along its rows of features.
"""

from libc.math cimport NAN, sqrt

from dpp_ext.likelihood.block cimport Block, choose_sets, weigh
from dpp_ext.likelihood.sums cimport LEAST_DIAGONAL, FeatureKernels, Features, Sets, size_of
from dpp_ext.likelihood.ldl cimport swept_log_det
from dpp_ext.likelihood.rooms cimport (
    DirectRoom,
    WoodburyRoom,
    direct_room,
    whole_vectors,
    woodbury_room,
)
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.linalg.product cimport (
    Factor,
    Tile,
    add_step,
    multiply_by_tiles,
    start_tile,
    tile_width,
)
from dpp_ext.simd.logarithm cimport Product, log_product, multiply_by, start_product
from dpp_ext.simd.vector cimport (
    LANES,
    choose,
    greater,
    lane,
    lane_sum,
    load,
    set_lane,
    splat,
    store,
    transpose,
    vec,
)


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)

# Row m of a matrix is at values + starts[m].
cdef struct Rows:
    double* values
    const Py_ssize_t* starts

# The items of the sets that come next.
cdef struct Lookahead:
    const int* item
    const int* end


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return whole_vectors(n, LANES)


cdef inline const int* members_of(const Sets* sets, Py_ssize_t s) noexcept nogil:
    return sets.indices + sets.indptr[s]


cdef vec log_dets(int n, vec* A, bint inverts, vec* work) noexcept nogil:
    return swept_log_det(n, 0, A, inverts, work)


cdef inline Lookahead look_from(const Sets* sets, Py_ssize_t position) noexcept nogil:
    return Lookahead(members_of(sets, min(position, sets.count)), members_of(sets, sets.count))


cdef inline void fetch_next(const Features* features, Lookahead* ahead, int count) noexcept nogil:
    """A large catalogue's rows are mostly not in the cache, and a burst of requests would stall."""
    cdef const int* item = ahead.item
    cdef Py_ssize_t start, j, width = features.stride
    ahead.item = min(item + count, ahead.end)
    while item < ahead.item:
        start = item[0] * width
        for j in range(start, start + width, 8):
            prefetch(features.B + j)
            prefetch(features.B_gradient + j)
        prefetch(features.B + start + width - 1)
        prefetch(features.B_gradient + start + width - 1)
        prefetch(features.diagonal + item[0])
        prefetch(features.diagonal_gradient + item[0])
        item += 1


cdef inline void add_tile(
    int n_vectors, Py_ssize_t rows, Py_ssize_t inner, Factor a, Rows b, const double* scales, Rows c
) noexcept nogil:
    cdef Tile tile
    cdef vec* target
    cdef Py_ssize_t i, j
    start_tile(&tile, n_vectors, rows, a.row_step)
    for i in range(inner):
        add_step(&tile, n_vectors, a.values + i * a.column_step, b.values + b.starts[i])
    for i in range(4):
        if i < rows:
            target = <vec*> (c.values + c.starts[i])
            for j in range(n_vectors):
                target[j] += splat(scales[i]) * tile.sums[i][j]


cdef void add_derivatives(
    const Features* features, Py_ssize_t k, const Py_ssize_t* starts, const double* scales,
    Py_ssize_t inner, Factor a, Rows b, Lookahead* ahead,
) noexcept nogil:
    """Add diag(scales) a b to the k rows of B's gradient that begin at `starts`."""
    cdef Py_ssize_t first, left, n_vectors
    cdef Rows source, target
    for first in range(0, k, 4):
        fetch_next(features, ahead, min(k - first, 4))
        source, target = b, Rows(features.B_gradient, starts + first)
        left = padded(features.rank) // LANES
        while left:
            n_vectors = tile_width(left)
            if n_vectors == 3:
                add_tile(3, k - first, inner, a, source, scales + first, target)
            elif n_vectors == 2:
                add_tile(2, k - first, inner, a, source, scales + first, target)
            else:
                add_tile(1, k - first, inner, a, source, scales + first, target)
            source.values += n_vectors * LANES
            target.values += n_vectors * LANES
            left -= n_vectors
        a.values += 4 * a.row_step


cdef inline void into_lanes(
    Py_ssize_t count, const double* values, const Py_ssize_t* starts, Py_ssize_t apart, vec* out
) noexcept nogil:
    """Lane s of `out` gets the row at values + starts[s * apart]."""
    cdef const double* rows[8]
    cdef vec square[8]
    cdef Py_ssize_t j, slot, first = 0
    for slot in range(LANES):
        rows[slot] = values + starts[slot * apart]
    while first + LANES <= count:
        for slot in range(LANES):
            square[slot] = load(rows[slot] + first)
        transpose(square)
        for j in range(LANES):
            out[first + j] = square[j]
        first += LANES
    for j in range(first, count):
        square[0] = splat(rows[0][j])
        for slot in range(1, LANES):
            set_lane(&square[0], slot, rows[slot][j])
        out[j] = square[0]


cdef inline void unpack(Py_ssize_t n, Py_ssize_t width, const vec* A, vec* full) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n):
        for j in range(i + 1):
            full[i * width + j] = full[j * width + i] = A[triangle(i) + j]


cdef inline void gram_tile(
    int width, int i, int j, bint on_diagonal, Py_ssize_t rank, const vec* B, vec* A
) noexcept nogil:
    """Three rows of B B^T from i on, by `width` columns from j on; or a triangle of that width."""
    cdef vec sums[3][3]
    cdef int row, column, height = width if on_diagonal else 3
    cdef Py_ssize_t m
    for row in range(height):
        for column in range(width):
            sums[row][column] = splat(0)
    for m in range(rank):
        for row in range(height):
            for column in range(row + 1 if on_diagonal else width):
                sums[row][column] += B[(i + row) * rank + m] * B[(j + column) * rank + m]
    for row in range(height):
        for column in range(row + 1 if on_diagonal else width):
            A[triangle(i + row) + j + column] = sums[row][column]


cdef inline void gram_strip(int width, int j, int k, int rank, const vec* B, vec* A) noexcept nogil:
    cdef int i
    gram_tile(width, j, j, True, rank, B, A)
    for i in range(j + width, k, 3):
        gram_tile(width, i, j, False, rank, B, A)


cdef void form_gram(int k, int rank, const vec* B, vec* A) noexcept nogil:
    cdef int j
    if k % 3 == 1:
        gram_strip(1, 0, k, rank, B, A)
    elif k % 3 == 2:
        gram_strip(2, 0, k, rank, B, A)
    for j in range(k % 3, k, 3):
        gram_strip(3, j, k, rank, B, A)


cdef double direct_sums(
    const Features* features, const Sets* sets, Py_ssize_t first, Py_ssize_t stop, int k,
    double* work,
) noexcept nogil:
    """The derivatives are 2 A B and the diagonal of A, for the block's inverse A."""
    cdef Py_ssize_t i, slot, rank = features.rank, stride = features.stride
    cdef DirectRoom room = direct_room(k, rank)
    cdef Py_ssize_t* starts = <Py_ssize_t*> work
    cdef vec* diagonal = <vec*> work + room.diagonal
    cdef vec* B = <vec*> work + room.B
    cdef vec* A = <vec*> work + room.A
    cdef vec* full = <vec*> work + room.full
    cdef double* scales = <double*> diagonal
    cdef const int* items
    cdef vec total = splat(0)
    cdef const double* inverse
    cdef double weight
    cdef Block block
    cdef Lookahead ahead
    while first < stop:
        choose_sets(&block, sets, first, stop)
        first += LANES
        for slot in range(LANES):
            items = members_of(sets, block.sets[slot])
            for i in range(k):
                starts[slot * k + i] = items[i] * stride
                (<double*> (diagonal + i))[slot] = features.diagonal[items[i]]
        for i in range(k):
            into_lanes(rank, features.B, starts + i, k, B + i * rank)
        form_gram(k, rank, B, A)
        for i in range(k):
            A[triangle(i) + i] += diagonal[i]
        total += weigh(&block, sets, log_dets(k, A, features.B_gradient != NULL, full))
        if features.B_gradient == NULL:
            continue
        unpack(k, k, A, full)
        ahead = look_from(sets, first)
        for slot in range(block.filled):
            items, weight = members_of(sets, block.sets[slot]), lane(block.weights, slot)
            inverse = <double*> full + slot
            for i in range(k):
                features.diagonal_gradient[items[i]] += weight * inverse[i * (k + 1) * LANES]
                scales[i] = 2 * weight
            add_derivatives(
                features, k, starts + slot * k, scales, k, Factor(inverse, k * LANES, LANES),
                Rows(<double*> features.B, starts + slot * k), &ahead,
            )
    return lane_sum(total)


cdef inline double whiten(
    const Features* features, const int* items, Py_ssize_t k, double* scales, double* X
) noexcept nogil:
    """Fill in 1 / sqrt(d), and X with its rows padded by zeros. Returns the sum of log d."""
    cdef Py_ssize_t i, j, rank = features.rank, stride = features.stride, width = padded(rank)
    cdef Py_ssize_t whole = min(stride, width) // LANES
    cdef const double* B = features.B
    cdef const double* row
    cdef vec scale
    cdef Product determinant
    start_product(&determinant, splat(1))
    store(scales + padded(k) - LANES, splat(1))
    for i in range(k):
        scales[i] = features.diagonal[items[i]]
    for i in range(padded(k) // LANES):
        multiply_by(&determinant, (<vec*> scales)[i])
    for i in range(padded(k)):
        scales[i] = 1 / sqrt(scales[i])
    for i in range(k):
        row, scale = B + items[i] * stride, splat(scales[i])
        for j in range(whole):
            (<vec*> X)[j] = scale * (<const vec*> row)[j]
        for j in range(whole * LANES, width):
            X[j] = scales[i] * row[j] if j < rank else 0
        X += width
    return lane_sum(log_product(&determinant))


cdef inline void out_of_lanes(
    Py_ssize_t count, const vec* source, double* out, Py_ssize_t apart
) noexcept nogil:
    """Lane s goes to out + s * apart. `count` is a multiple of LANES."""
    cdef vec square[8]
    cdef Py_ssize_t group, j
    for group in range(count // LANES):
        for j in range(LANES):
            square[j] = source[group * LANES + j]
        transpose(square)
        for j in range(LANES):
            store(out + j * apart + group * LANES, square[j])


cdef double woodbury_sums(
    const Features* features, const Sets* sets, Py_ssize_t first, Py_ssize_t stop, int largest,
    double* work,
) noexcept nogil:
    """The derivative in B is 2 X (I + X^T X)^-1 / sqrt(d)."""
    cdef Py_ssize_t i, k, slot, rank = features.rank, width = padded(rank)
    cdef WoodburyRoom room = woodbury_room(largest, rank, LANES)
    cdef Py_ssize_t square = room.whitened, apart = room.full - room.whitened
    cdef double* squares = work
    cdef double* whitened = work + room.whitened * LANES
    cdef vec* full = <vec*> work + room.full
    cdef vec* C = <vec*> work + room.C
    cdef Py_ssize_t* square_starts = <Py_ssize_t*> (<vec*> work + room.square_starts)
    cdef Py_ssize_t* starts = <Py_ssize_t*> (<vec*> work + room.starts)
    cdef const int* items
    cdef double* scales
    cdef double* X
    cdef vec trace, log_det = splat(0), total = splat(0)
    cdef Block block
    cdef Lookahead ahead
    for i in range(LANES * rank):
        square_starts[i] = i * width
    for i in range(square):
        full[i] = splat(0)
    while first < stop:
        choose_sets(&block, sets, first, stop)
        first += LANES
        for slot in range(LANES):
            items, k = members_of(sets, block.sets[slot]), size_of(sets, block.sets[slot])
            scales = whitened + slot * apart
            X = scales + padded(largest)
            set_lane(&log_det, slot, whiten(features, items, k, scales, X))
            for i in range(0, rank, 4):
                multiply_by_tiles(
                    min(rank - i, 4), min(i + 4, rank), k, Factor(X + i, 1, width), X, width,
                    squares + slot * square + i * width, width, False,
                )
        trace = splat(0)
        for i in range(rank):
            into_lanes(padded(i + 1), squares, square_starts + i, rank, C + triangle(i))
            trace += C[triangle(i) + i]
            C[triangle(i) + i] += splat(1)
        log_det += log_dets(rank, C, features.B_gradient != NULL, <vec*> work + room.sweep)
        total += weigh(
            &block, sets, choose(greater(splat(1 / LEAST_DIAGONAL), trace), log_det, splat(NAN))
        )
        if features.B_gradient == NULL:
            continue
        unpack(rank, width, C, full)
        out_of_lanes(square, full, squares, square)
        ahead = look_from(sets, first)
        for slot in range(block.filled):
            items, k = members_of(sets, block.sets[slot]), size_of(sets, block.sets[slot])
            scales = whitened + slot * apart
            for i in range(k):
                starts[i] = items[i] * features.stride
                scales[i] *= 2 * lane(block.weights, slot)
            add_derivatives(
                features, k, starts, scales, rank, Factor(scales + padded(largest), width, 1),
                Rows(squares, square_starts + slot * rank), &ahead,
            )
    return lane_sum(total)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<FeatureKernels*> kernels)[0] = FeatureKernels(direct_sums, woodbury_sums)
