# e_k(L), the coefficient of z^k in det(I + zL), and its gradient, with no eigenvalues.
#
# Householder's reflections turn L into a tridiagonal T, and need no branch. The polynomials
# det(I + zT) of T's leading and trailing blocks follow from a recurrence of three terms, and each
# entry of the adjugate of I + zT is the product of one of each, and of the links between them.

from libc.math cimport INFINITY, sqrt

from dpp_ext.groups.block cimport Block, equal, logarithm
from dpp_ext.groups.job cimport TridiagonalRoom, tridiagonal_room
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.simd.vector cimport LANES, bits, choose, greater, keep, lane, set_lane, splat, vec


cdef inline void reflect(Py_ssize_t n, const vec* u, vec factor, vec* A, vec* p) noexcept nogil:
    """A becomes HAH on its first n rows, where H = I - factor u u^T."""
    cdef Py_ssize_t i, j
    cdef vec* row
    cdef vec total, own, other, along = splat(0)
    for i in range(n):
        row, own = A + triangle(i), u[i]
        total = row[i] * own
        for j in range(i):
            total += row[j] * u[j]
            p[j] += row[j] * own
        p[i] = total
    for i in range(n):
        along += p[i] * u[i]
    along *= splat(0.5) * factor
    for i in range(n):
        row, own = A + triangle(i), u[i]
        p[i] = other = factor * (p[i] - along * own)
        for j in range(i + 1):
            row[j] = row[j] - own * p[j] - other * u[j]


cdef inline void tridiagonalise(
    Py_ssize_t n, vec* A, vec* factors, vec* links, vec* p
) noexcept nogil:
    """Leaves T's diagonal in A's, and each row's reflection in that row."""
    cdef Py_ssize_t i, j
    cdef vec* u
    cdef vec square, length
    cdef bits is_needed
    links[0] = links[n] = splat(0)
    for i in range(n - 1, 0, -1):
        u, square = A + triangle(i), splat(0)
        for j in range(i):
            square += u[j] * u[j]
        length = square
        for j in range(LANES):
            set_lane(&length, j, sqrt(lane(square, j)))
        is_needed = greater(square, splat(1e-280))
        links[i] = choose(greater(u[i - 1], splat(0)), -length, length)
        factors[i] = keep(is_needed, splat(1) / (square - links[i] * u[i - 1]))
        u[i - 1] -= links[i]
        reflect(i, u, factors[i], A, p)


cdef inline void extend(
    Py_ssize_t k, vec diagonal, vec link, const vec* last, const vec* before, vec* out
) noexcept nogil:
    """The polynomial of a block, from those of the blocks one and two rows smaller."""
    cdef Py_ssize_t m
    out[0] = last[0]
    for m in range(1, k + 1):
        out[m] = last[m] + diagonal * last[m - 1]
        if m > 1:
            out[m] -= link * link * before[m - 2]


cdef inline vec log_coefficient(const Block* block, vec* A, vec* work) noexcept nogil:
    """log e_k for each lane's k, or +inf if rounding hides it. A becomes the gradient."""
    cdef Py_ssize_t i, j, m, n = block.n, k = block.k, width = block.k + 1
    cdef TridiagonalRoom room = tridiagonal_room(n, k)
    cdef vec* links = work + room.links
    cdef vec* leading = work + room.leading
    cdef vec* trailing = work + room.trailing
    cdef vec* G = work + room.G
    cdef vec* row
    cdef vec path, total, trace = splat(0), sensitivity = splat(0)
    tridiagonalise(n, A, work + room.factors, links, work + room.product)

    # A lane's trailing polynomials are raised in degree, so that every lane wants that of z^k.
    for m in range(width):
        leading[m] = splat(m == 0)
        trailing[n * width + m] = keep(equal(block.sizes, k - m), splat(1))
    for i in range(n):
        j = n - 1 - i
        extend(
            k, A[triangle(i) + i], links[i], leading + i * width, leading + max(i - 1, 0) * width,
            leading + (i + 1) * width,
        )
        extend(
            k, A[triangle(j) + j], links[j + 1], trailing + (j + 1) * width,
            trailing + min(j + 2, n) * width, trailing + j * width,
        )
    cdef bits is_sound = greater(trailing[k], splat(1e-300))
    cdef vec inverse = keep(is_sound, splat(1) / trailing[k])
    for i in range(n):
        row, path = G + triangle(i), inverse
        for j in range(i, -1, -1):
            total = splat(0)
            for m in range(k - (i - j)):
                total += leading[j * width + m] * trailing[(i + 1) * width + k - 1 - (i - j) - m]
            row[j] = path * total
            path *= -links[j] if i - j < k else splat(0)
        trace += A[triangle(i) + i]
        sensitivity += row[i]

    for m in range(1, n):
        reflect(m, A + triangle(m), work[room.factors + m], G, work + room.product)
        for i in range(m, n):
            row, total = G + triangle(i), splat(0)
            for j in range(m):
                total += row[j] * A[triangle(m) + j]
            total *= work[room.factors + m]
            for j in range(m):
                row[j] -= total * A[triangle(m) + j]
    for i in range(triangle(n)):
        A[i] = G[i]
    # The reflections are exact for a matrix that differs by rounding on the scale of the trace.
    is_sound &= greater(splat(1e12), trace * sensitivity)
    return choose(is_sound, logarithm(trailing[k]), splat(INFINITY))
