# The exponential in vector lanes.

from dpp_ext.simd.vector cimport as_bits, as_vec, greater, keep, splat, vec


cdef inline vec exponential(vec x) noexcept nogil:
    """For x up to 709, to a few units in the last place; 0 below -700, and for NaN."""
    # Adding 1.5 * 2^52 rounds to a whole number, and leaves that in the lowest bits.
    cdef vec shifted = x * splat(1.4426950408889634) + splat(6755399441055744.0)
    cdef vec n = shifted - splat(6755399441055744.0)
    cdef vec r = x - n * splat(0.6931471803691238) - n * splat(1.9082149292705877e-10)
    cdef vec square = r * r
    cdef vec even = splat(1.0 / 3628800) + square * splat(1.0 / 479001600)
    cdef vec odd = splat(1.0 / 362880) + square * splat(1.0 / 39916800)
    even = splat(1.0 / 720) + square * (splat(1.0 / 40320) + square * even)
    odd = splat(1.0 / 120) + square * (splat(1.0 / 5040) + square * odd)
    even = splat(0.5) + square * (splat(1.0 / 24) + square * even)
    odd = splat(1.0 / 6) + square * odd
    cdef vec series = splat(1) + (r + square * (even + r * odd))
    return keep(greater(x, splat(-700)), as_vec(as_bits(series) + (as_bits(shifted) << 52)))
