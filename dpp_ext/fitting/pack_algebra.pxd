# Square matrices of vectors: one matrix in each lane.

from libc.math cimport sqrtf

from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.simd.vector cimport (
    LANES,
    as_bits,
    as_vec,
    lane,
    magnitude,
    set_lane,
    splat,
    vec,
)


cdef inline vec root(vec x) noexcept nogil:
    cdef int i
    for i in range(LANES):
        set_lane(&x, i, sqrtf(lane(x, i)))
    return x


cdef inline vec dot(Py_ssize_t n, const vec* x, const vec* y) noexcept nogil:
    cdef vec even = splat(0), odd = x[n - 1] * y[n - 1] if n % 2 else splat(0)
    cdef Py_ssize_t i
    for i in range(n // 2):
        even += x[2 * i] * y[2 * i]
        odd += x[2 * i + 1] * y[2 * i + 1]
    return even + odd


cdef inline void fold(int n, const vec* A, vec* packed) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n):
        for j in range(i + 1):
            packed[triangle(i) + j] = A[i * n + j]


cdef inline void unfold(int n, const vec* packed, vec* A) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n):
        for j in range(i + 1):
            A[i * n + j] = A[j * n + i] = packed[triangle(i) + j]


cdef inline void set_identity(int n, vec* A) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n * n):
        A[i] = splat(0)
    for i in range(n):
        A[i * n + i] = splat(1)


cdef inline void product(
    Py_ssize_t n, const vec* A, bint transpose_A, const vec* B, bint is_symmetric, vec* C
) noexcept nogil:
    """C = A B or A^T B, in tiles of two rows by four columns, which repeat the last ones."""
    cdef vec sums[2][4]
    cdef Py_ssize_t rows[2]
    cdef Py_ssize_t columns[4]
    cdef Py_ssize_t i, j, k, a, b
    cdef Py_ssize_t down = 1 if transpose_A else n, across = n if transpose_A else 1
    for j in range(0, n, 4):
        for b in range(4):
            columns[b] = min(j + b, n - 1)
        for i in range(j if is_symmetric else 0, n, 2):
            for a in range(2):
                rows[a] = min(i + a, n - 1)
                for b in range(4):
                    sums[a][b] = splat(0)
            for k in range(n):
                for a in range(2):
                    for b in range(4):
                        sums[a][b] += A[rows[a] * down + k * across] * B[k * n + columns[b]]
            for a in range(2):
                for b in range(4):
                    C[rows[a] * n + columns[b]] = sums[a][b]
    for i in range(n if is_symmetric else 0):
        for j in range(i):
            C[j * n + i] = C[i * n + j]


cdef inline void turn(Py_ssize_t n, vec* x, vec* y, vec cosine, vec sine) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        x[k], y[k] = cosine * x[k] - sine * y[k], sine * x[k] + cosine * y[k]


cdef inline void jacobi_sweep(Py_ssize_t n, vec* A, vec* vectors) noexcept nogil:
    """Rotate the symmetric A towards a diagonal, and the rows of `vectors` along with it."""
    cdef vec link, gap, length, tangent, cosine, first, second
    cdef Py_ssize_t i, j, k
    for i in range(n):
        for j in range(i):
            link, gap = A[i * n + j], splat(0.5) * (A[j * n + j] - A[i * n + i])
            length = magnitude(gap) + root(gap * gap + link * link) + splat(1e-18)
            tangent = link / as_vec(as_bits(length) | (as_bits(gap) & as_bits(splat(-0.0))))
            cosine = splat(1) / root(splat(1) + tangent * tangent)
            first, second = A[i * n + i] - tangent * link, A[j * n + j] + tangent * link
            turn(n, A + i * n, A + j * n, cosine, tangent * cosine)
            turn(n, vectors + i * n, vectors + j * n, cosine, tangent * cosine)
            for k in range(n):
                A[k * n + i], A[k * n + j] = A[i * n + k], A[j * n + k]
            A[i * n + i], A[j * n + j] = first, second
            A[i * n + j] = A[j * n + i] = splat(0)
