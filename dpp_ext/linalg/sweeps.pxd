# Gauss-Jordan elimination of a symmetric bordered matrix, for `dense.log_det`.
#
# It comes in three shapes, because panels take 1.3 to 3.5 times as long up to 16 rows: in
# registers, a pivot at a time, and a panel of pivots at a time.

from libc.math cimport INFINITY, fabs, log
from libc.string cimport memcpy

from dpp_ext.linalg.dense_kernels cimport SMALL_INVERSE, TINY_INVERSE
from dpp_ext.linalg.triangle cimport PIVOT_FLOOR, border_growth, place, triangle
from dpp_ext.simd.vector cimport LANES, load, splat, store, vec

cdef enum:
    PANEL = 4

# A determinant as a logarithm and a factor, since a multiplication is far quicker than a log.
cdef struct Product:
    double logarithm
    double factor


cdef inline bint take_pivot(
    Product* product, double pivot, double scale, bint in_border
) noexcept nogil:
    """False if the pivot has the wrong sign, or is only rounding beside `scale`."""
    cdef double size = -pivot if in_border else pivot
    if not size > PIVOT_FLOOR * scale:
        return False
    if not 1e-100 < size < 1e100:
        product.logarithm += log(size)
        return True
    product.factor *= size
    if not 1e-200 < product.factor < 1e200:
        product[0] = Product(product.logarithm + log(product.factor), 1)
    return True


cdef inline double sweep_entries(int n, int n_border, double* a) noexcept nogil:
    cdef Product product = Product(0, 1)
    if not invert_in_registers(n, n_border, a, &product):
        return -INFINITY
    return product.logarithm + log(product.factor)


cdef inline bint invert_in_registers(
    int n, int n_border, double* a, Product* product
) noexcept nogil:
    """For a constant n up to 8. If a pivot is refused, a is left as it was."""
    cdef double A[36]
    cdef double column[8]
    cdef double inverse, scale
    cdef int i, j, k
    for i in range(n):
        for j in range(i + 1):
            A[triangle(i) + j] = a[i * n + j]
    for k in range(n):
        for i in range(n):
            column[i] = A[place(i, k)]
        scale = a[k * n + k] if k < n - n_border else 0
        if not take_pivot(product, column[k], scale, k >= n - n_border):
            return False
        inverse = 1 / column[k]
        for i in range(n):
            scale = column[i] * inverse
            for j in range(i + 1):
                A[triangle(i) + j] -= scale * column[j]
        for i in range(n):
            A[place(i, k)] = column[i] * inverse
        A[triangle(k) + k] = -inverse
    for i in range(n):
        for j in range(n):
            a[i * n + j] = -A[place(i, j)]
    return True


cdef inline void subtract_row(
    int n, const double* row, double scale, const double* other, double* out
) noexcept nogil:
    """`out` must be another row, since the last vector overlaps the one before."""
    cdef int j = 0
    if n < LANES:
        for j in range(n):
            out[j] = row[j] - scale * other[j]
        return
    while j < n - LANES:
        store(out + j, load(row + j) - splat(scale) * load(other + j))
        j += LANES
    j = n - LANES
    store(out + j, load(row + j) - splat(scale) * load(other + j))


cdef inline void sweep_pivot(int n, int k, const double* source, double* target) noexcept nogil:
    cdef double scale, inverse = 1 / source[k * n + k]
    cdef int i
    for i in range(n):
        scale = source[i * n + k] * inverse
        subtract_row(n, source + i * n, scale, source + k * n, target + i * n)
        target[i * n + k] = -scale
    for i in range(n):
        target[k * n + i] = source[k * n + i] * inverse
    target[k * n + k] = inverse


cdef inline double sweep_rows(int n, int n_border, double* a, double* work) noexcept nogil:
    """One pivot at a time, back and forth between a and its copy in work. Always inverts."""
    cdef double diagonal[TINY_INVERSE]
    cdef double* source = a
    cdef double* target = work
    cdef Product product = Product(0, 1)
    cdef int k
    for k in range(n):
        diagonal[k] = a[k * n + k] if k < n - n_border else 0
    for k in range(n):
        if not take_pivot(&product, source[k * n + k], diagonal[k], k >= n - n_border):
            return -INFINITY
        sweep_pivot(n, k, source, target)
        source, target = target, source
    if source != a:
        memcpy(a, source, n * n * sizeof(double))
    return product.logarithm + log(product.factor)


cdef inline void update_rows(
    int height, int n, int i, int first, const double* W, const double* Y, double* a
) noexcept nogil:
    """Subtract W^T Y from rows i on, from column `first` to the diagonal or a little past it."""
    cdef vec scales[2][PANEL]
    cdef vec y[PANEL]
    cdef vec entry
    cdef int row, m, j = first
    for row in range(height):
        for m in range(PANEL):
            scales[row][m] = splat(W[m * n + i + row])
    while j < i + height and j + LANES <= n:
        for m in range(PANEL):
            y[m] = load(Y + m * n + j)
        for row in range(height):
            entry = load(a + (i + row) * n + j)
            for m in range(PANEL):
                entry -= scales[row][m] * y[m]
            store(a + (i + row) * n + j, entry)
        j += LANES
    while j < i + height:
        for row in range(height):
            for m in range(PANEL):
                a[(i + row) * n + j] -= W[m * n + i + row] * Y[m * n + j]
        j += 1


cdef inline double sweep_panels(int n, int n_border, double* a, bint invert) noexcept nogil:
    """Four pivots to each pass over the lower triangle, which alone is valid afterwards.

    W gets each pivot's row as it stood at its turn, and Y that over the pivot.
    """
    cdef double rows[3 * PANEL * SMALL_INVERSE]
    cdef double* W = &rows[PANEL * n]
    cdef double* Y = W + PANEL * n
    cdef double diagonal[SMALL_INVERSE]
    cdef Product product = Product(0, 1)
    cdef double inverse, scale
    cdef int i, j, k, m, panel, other, width, first
    for k in range(n):
        diagonal[k] = a[k * n + k] if k < n - n_border else 0
    for panel in range((n + PANEL - 1) // PANEL):
        k = panel * PANEL
        width, first = min(n - k, <int> PANEL), 0 if invert else k
        for m in range(width):
            for j in range(first, k + m):
                rows[m * n + j] = a[(k + m) * n + j]
            for j in range(k + m, n):
                rows[m * n + j] = a[j * n + k + m]
        for m in range(width):
            if not take_pivot(
                &product, rows[m * n + k + m], diagonal[k + m], k + m >= n - n_border
            ):
                return -INFINITY
            inverse = 1 / rows[m * n + k + m]
            for j in range(first, n):
                W[m * n + j] = rows[m * n + j]
                Y[m * n + j] = rows[m * n + j] = rows[m * n + j] * inverse
            # As in ldl.pxd, a border's floor grows with each term taken from it.
            for j in range(max(k + m + 1, n - n_border), n):
                diagonal[j] += border_growth(n) * fabs(W[m * n + j] * Y[m * n + j])
            rows[m * n + k + m] = -inverse
            for other in range(0 if invert else m, width):
                if other != m:
                    scale = rows[other * n + k + m]
                    for j in range(first, n):
                        rows[other * n + j] -= scale * Y[m * n + j]
                    rows[other * n + k + m] = scale * inverse
        for j in range(width * n, PANEL * n):
            W[j] = Y[j] = 0

        i = first = 0 if invert else k + width
        while i + 2 <= n:
            update_rows(2, n, i, first, W, Y, a)
            i += 2
        if i < n:
            update_rows(1, n, i, first, W, Y, a)
        for m in range(width if invert else 0):
            for j in range(k + m):
                a[(k + m) * n + j] = rows[m * n + j]
            for j in range(k + m, n):
                a[j * n + k + m] = rows[m * n + j]
    for i in range(n if invert else 0):
        for j in range(i + 1):
            a[i * n + j] = -a[i * n + j]
    return product.logarithm + log(product.factor)
