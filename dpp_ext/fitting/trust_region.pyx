"""The trust-region subproblem, by Cholesky factorisations alone (More and Sorensen, 1983)."""

from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from dpp_ext.fitting.noise cimport jitter
from dpp_ext.linalg.dense cimport cholesky, cholesky_solve, dot

# Upward curvature below this counts as flat: along it a unit step would gain nothing measurable.
cdef double FLAT = 1e-9


cdef Py_ssize_t trust_region_workspace(Py_ssize_t p) noexcept nogil:
    return p * p + p


cdef bint shifted_solve(
    int p, const double* H, const double* g, double shift, double* x, double* factor
) noexcept nogil:
    """x = (shift I - H)^-1 g, leaving the Cholesky factor; false if there is none."""
    cdef Py_ssize_t i, j
    for i in range(p):
        for j in range(i + 1):
            factor[i * p + j] = -H[i * p + j]
        factor[i * p + i] += shift
    if not cholesky(p, factor):
        return False
    memcpy(x, g, p * sizeof(double))
    cholesky_solve(p, factor, x)
    return True


cdef void solve_step(
    int p, const double* H, const double* g, double radius, double* x, Step* step, double* work
) noexcept nogil:
    cdef double* other = work + <Py_ssize_t> p * p
    cdef double low = FLAT, length = 0, high, shift
    cdef bint indefinite = not shifted_solve(p, H, g, FLAT, x, work)
    cdef int _
    if not indefinite and dot(p, x, x) <= radius * radius:
        step[0] = Step(dot(p, g, x) / 2, sqrt(dot(p, x, x)), 0)
        return

    high = sqrt(dot(p, g, g)) / radius + sqrt(dot(<Py_ssize_t> p * p, H, H)) + FLAT
    shift = step.shift if low < step.shift < high else sqrt(1e-4 * high * high + low * high)
    for _ in range(100):
        if not shifted_solve(p, H, g, shift, x, work):
            low = shift
            shift = min(4 * shift, max(sqrt(low * high), low + 0.01 * (high - low)))
            high = max(high, 1.5 * low)
            continue
        length = sqrt(dot(p, x, x))
        if length > 1.3 * radius:
            low = shift
        else:
            high = shift
            if length > 0.7 * radius or high < 2.5 * low:
                break
        if length > 0:
            # Newton's method on 1 / length, which is nearly linear in the shift.
            memcpy(other, x, p * sizeof(double))
            cholesky_solve(p, work, other)
            shift += length * length / dot(p, x, other) * (length - radius) / radius
        if not low < shift < high:
            shift = max(sqrt(low * high), high / 16)
    if indefinite and length < 0.7 * radius:
        add_ascent_direction(p, H, g, work, sqrt(radius * radius - length * length), x, other)
    step[0] = Step(dot(p, g, x) + curvature(p, H, x) / 2, sqrt(dot(p, x, x)), shift)


cdef double curvature(int p, const double* H, const double* x) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(p):
        total += x[i] * dot(p, H + i * p, x)
    return total


cdef void add_ascent_direction(
    int p, const double* H, const double* g, const double* factor, double length, double* x,
    double* z,
) noexcept nogil:
    """At a saddle g has no part along the way out, so find it by inverse iteration."""
    cdef uint64_t state = 0
    cdef double scale
    cdef int i, iteration
    for i in range(p):
        z[i] = jitter(&state)
    for iteration in range(40):
        cholesky_solve(p, factor, z)
        scale = 1 / sqrt(dot(p, z, z))
        for i in range(p):
            z[i] *= scale
        if iteration >= 2 and curvature(p, H, z) > 0:
            scale = length if dot(p, g, z) >= 0 else -length
            for i in range(p):
                x[i] += scale * z[i]
            return
