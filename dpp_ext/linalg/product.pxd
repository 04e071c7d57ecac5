# Small matrix products for `*_simd.pyx` files. At these sizes BLAS spends its time on packing
# and, under threads, on its lock.

from dpp_ext.simd.vector cimport LANES, splat, vec


cdef struct Factor:
    # Entry (i, j) is at values[i * row_step + j * column_step].
    const double* values
    Py_ssize_t row_step
    Py_ssize_t column_step

# Up to four rows by three vectors of a product, held in registers. Missing rows repeat the first.
cdef struct Tile:
    vec sums[4][3]
    Py_ssize_t offsets[4]


cdef inline Py_ssize_t tile_width(Py_ssize_t vectors_left) noexcept nogil:
    """A tile of one vector waits on its own sums, so four are split evenly."""
    return 2 if vectors_left == 4 else min(vectors_left, 3)


cdef inline void start_tile(
    Tile* tile, int n_vectors, Py_ssize_t rows, Py_ssize_t row_step
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(4):
        tile.offsets[i] = i * row_step if i < rows else 0
        for j in range(n_vectors):
            tile.sums[i][j] = splat(0)


cdef inline void add_step(
    Tile* tile, int n_vectors, const double* column, const double* row
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(4):
        for j in range(n_vectors):
            tile.sums[i][j] += splat(column[tile.offsets[i]]) * (<const vec*> row)[j]


cdef inline void multiply_tile(
    int n_vectors, Py_ssize_t rows, Py_ssize_t inner, Factor a, const double* b, Py_ssize_t ldb,
    double* c, Py_ssize_t ldc, bint subtract,
) noexcept nogil:
    cdef Tile tile
    cdef Py_ssize_t i, j, _
    cdef vec* target
    start_tile(&tile, n_vectors, rows, a.row_step)
    for _ in range(inner):
        add_step(&tile, n_vectors, a.values, b)
        a.values += a.column_step
        b += ldb
    for i in range(4):
        if i < rows:
            target = <vec*> (c + i * ldc)
            for j in range(n_vectors):
                target[j] = target[j] - tile.sums[i][j] if subtract else tile.sums[i][j]


cdef inline void multiply_strip(
    int n_vectors, Py_ssize_t rows, Py_ssize_t inner, Factor a, const double* b, Py_ssize_t ldb,
    double* c, Py_ssize_t ldc, bint subtract,
) noexcept nogil:
    while rows > 0:
        multiply_tile(n_vectors, rows, inner, a, b, ldb, c, ldc, subtract)
        a.values += 4 * a.row_step
        c += 4 * ldc
        rows -= 4


cdef inline void multiply_by_tiles(
    Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t inner, Factor a, const double* b,
    Py_ssize_t ldb, double* c, Py_ssize_t ldc, bint subtract,
) noexcept nogil:
    """c = a b, or c -= a b. The columns of b and c are rounded up to whole vectors."""
    cdef Py_ssize_t left = (columns + LANES - 1) // LANES
    while tile_width(left) == 3:
        multiply_strip(3, rows, inner, a, b, ldb, c, ldc, subtract)
        b += 3 * LANES
        c += 3 * LANES
        left -= 3
    while left >= 2:
        multiply_strip(2, rows, inner, a, b, ldb, c, ldc, subtract)
        b += 2 * LANES
        c += 2 * LANES
        left -= 2
    if left:
        multiply_strip(1, rows, inner, a, b, ldb, c, ldc, subtract)
