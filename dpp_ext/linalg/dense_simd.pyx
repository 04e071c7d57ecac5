"""Vector loops for matrices so small that a BLAS call costs more than the arithmetic.

A row that does not fill its last vector is finished by one that overlaps the one before, so
those loops never write what they read.
"""

from libc.math cimport sqrt

from dpp_ext.linalg.dense_kernels cimport SMALL_CHOLESKY, DenseKernels
from dpp_ext.linalg.product cimport Factor, multiply_by_tiles, multiply_strip
from dpp_ext.linalg.sweeps cimport sweep_entries, sweep_panels, sweep_rows
from dpp_ext.simd.vector cimport LANES, lane_sum, load, splat, store, vec


cdef inline double dot(Py_ssize_t n, const double* x, const double* y) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef double tail = 0
    cdef Py_ssize_t i = 0
    while i + 2 * LANES <= n:
        even += load(x + i) * load(y + i)
        odd += load(x + i + LANES) * load(y + i + LANES)
        i += 2 * LANES
    if i + LANES <= n:
        even += load(x + i) * load(y + i)
        i += LANES
    while i < n:
        tail += x[i] * y[i]
        i += 1
    return lane_sum(even + odd) + tail


cdef double add_then_dot(
    Py_ssize_t n, double alpha, const double* x, double* y, const double* z
) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0), scale = splat(alpha), updated
    cdef double tail = 0
    cdef Py_ssize_t i = 0
    while i + LANES <= n:
        updated = load(y + i) + scale * load(x + i)
        store(y + i, updated)
        even, odd = odd, even + updated * load(z + i)
        i += LANES
    while i < n:
        y[i] += alpha * x[i]
        tail += y[i] * z[i]
        i += 1
    return lane_sum(even + odd) + tail


cdef void combine(
    Py_ssize_t n, double alpha, const double* x, double beta, const double* y, double* out
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i + LANES <= n:
        store(out + i, splat(alpha) * load(x + i) + splat(beta) * load(y + i))
        i += LANES
    while i < n:
        out[i] = alpha * x[i] + beta * y[i]
        i += 1


cdef void scale_and_damp(
    int rows, int columns, const double* scales, const double* w, double* v
) noexcept nogil:
    cdef Py_ssize_t a, i = 0
    cdef vec along
    cdef double single
    while i + LANES <= columns:
        along = splat(0)
        for a in range(rows):
            along += load(w + a * columns + i) * load(v + a * columns + i)
        for a in range(rows):
            store(v + a * columns + i, splat(scales[a]) * load(v + a * columns + i)
                  - along * load(w + a * columns + i))
        i += LANES
    while i < columns:
        single = 0
        for a in range(rows):
            single += w[a * columns + i] * v[a * columns + i]
        for a in range(rows):
            v[a * columns + i] = scales[a] * v[a * columns + i] - single * w[a * columns + i]
        i += 1


cdef inline void multiply_entries(
    int rows, int columns, int inner, const double* a, int row_step, int inner_step,
    const double* b, double* c,
) noexcept nogil:
    cdef int i, j, k
    cdef double total
    for i in range(rows):
        for j in range(columns):
            total = 0
            for k in range(inner):
                total += a[i * row_step + k * inner_step] * b[k * columns + j]
            c[i * columns + j] = total


cdef void multiply(
    int rows, int columns, int inner, const double* a, int row_step, int inner_step,
    const double* b, double* c,
) noexcept nogil:
    cdef Factor factor = Factor(a, row_step, inner_step)
    if rows == 3 and columns == 3 and inner == 3:
        multiply_entries(3, 3, 3, a, row_step, inner_step, b, c)
    elif columns < LANES:
        multiply_entries(rows, columns, inner, a, row_step, inner_step, b, c)
    else:
        multiply_by_tiles(rows, columns - columns % LANES, inner, factor, b, columns, c, columns,
                          False)
        if columns % LANES:
            multiply_strip(1, rows, inner, factor, b + columns - LANES, columns,
                           c + columns - LANES, columns, False)


cdef double sweep(int n, int n_border, double* a, double* work) noexcept nogil:
    if n == 3:
        return sweep_entries(3, n_border, a)
    if n == 4:
        return sweep_entries(4, n_border, a)
    if n == 5:
        return sweep_entries(5, n_border, a)
    if n == 6:
        return sweep_entries(6, n_border, a)
    if n == 7:
        return sweep_entries(7, n_border, a)
    return sweep_rows(n, n_border, a, work)


cdef inline bint tiny_cholesky(int n, double* a) noexcept nogil:
    """Eliminates without the square roots, which then wait on nothing and hold nothing up."""
    cdef double column[10]
    cdef double pivot, inverse, root, scale
    cdef int i, j, k
    for j in range(n):
        pivot = a[j * n + j]
        if not pivot > 0:
            return False
        inverse, root = 1 / pivot, sqrt(pivot)
        a[j * n + j] = root
        for i in range(j + 1, n):
            column[i] = a[i * n + j]
            scale = column[i] * inverse
            a[i * n + j] = scale * root
            for k in range(j + 1, i + 1):
                a[i * n + k] -= scale * column[k]
    return True


cdef bint cholesky(int n, double* a) noexcept nogil:
    cdef int i, j
    cdef double pivot, inverse
    # Constant sizes unroll. These are the kernels and the Hessians of three and four items.
    if n == 3:
        return tiny_cholesky(3, a)
    if n == 4:
        return tiny_cholesky(4, a)
    if n == 6:
        return tiny_cholesky(6, a)
    if n == 10:
        return tiny_cholesky(10, a)
    for j in range(n):
        pivot = a[j * n + j] - dot(j, a + j * n, a + j * n)
        if not pivot > 0:
            return False
        a[j * n + j] = sqrt(pivot)
        inverse = 1 / a[j * n + j]
        for i in range(j + 1, n):
            a[i * n + j] = (a[i * n + j] - dot(j, a + i * n, a + j * n)) * inverse
    return True


cdef inline void substitute(int n, const double* factor, double* x) noexcept nogil:
    cdef double y[SMALL_CHOLESKY]
    cdef double inverses[SMALL_CHOLESKY]
    cdef double total
    cdef int i, j
    for i in range(n):
        inverses[i] = 1 / factor[i * n + i]
        total = x[i]
        for j in range(i):
            total -= factor[i * n + j] * y[j]
        y[i] = total * inverses[i]
    for i in range(n - 1, -1, -1):
        x[i] = total = y[i] * inverses[i]
        for j in range(i):
            y[j] -= factor[i * n + j] * total


cdef void cholesky_solve(int n, const double* factor, double* x) noexcept nogil:
    if n == 6:
        substitute(6, factor, x)
    elif n == 10:
        substitute(10, factor, x)
    else:
        substitute(n, factor, x)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<DenseKernels*> kernels)[0] = DenseKernels(
        dot, add_then_dot, combine, scale_and_damp, multiply, sweep, sweep_panels, cholesky,
        cholesky_solve,
    )
