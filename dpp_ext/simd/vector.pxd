# Register-wide vectors, for `*_simd.pyx` files. Cython takes them for scalars, so + - * / and
# the bit operations work; a scalar must be `splat` before it is assigned to a vector or divided
# by one. A `vec*` needs only the alignment of a double.

cdef extern from "dpp_ext/simd/vector.h" nogil:
    enum:
        LANES
        LANE_BITS
    ctypedef double vec
    ctypedef unsigned long long bits

    vec splat(double x)
    bits as_bits(vec x)
    vec as_vec(bits x)
    # All ones in the lanes where a > b; zero elsewhere, and where either is NaN.
    bits greater(vec a, vec b)
    double lane(vec v, int i)
    void set_lane(vec* v, int i, double x)


cdef inline vec keep(bits mask, vec x) noexcept nogil:
    return as_vec(mask & as_bits(x))


cdef inline vec choose(bits mask, vec yes, vec no) noexcept nogil:
    return as_vec((mask & as_bits(yes)) | (~mask & as_bits(no)))


cdef inline vec larger(vec a, vec b) noexcept nogil:
    return choose(greater(a, b), a, b)


cdef inline vec magnitude(vec x) noexcept nogil:
    return keep(~as_bits(splat(-0.0)), x)


cdef inline double lane_sum(vec v) noexcept nogil:
    cdef double total = lane(v, 0)
    cdef int i
    for i in range(1, LANES):
        total += lane(v, i)
    return total


cdef inline vec logarithm(vec x) noexcept nogil:
    """log x for positive normal x, to about one unit in the last place; finite for any x.

    With x = 2^e m and m in [sqrt(1/2), sqrt(2)), log m = 2 atanh(s) for s = (m - 1) / (m + 1).
    The coefficients are fdlibm's minimax fit of that series.
    """
    cdef bits root_half = as_bits(splat(0.7071067811865476))
    cdef bits shifted = as_bits(x) + (as_bits(splat(1.0)) - root_half)
    cdef vec two_52 = splat(4503599627370496.0)
    cdef vec exponent = as_vec((shifted >> 52) | as_bits(two_52)) - (two_52 + splat(1023.0))
    cdef vec f = as_vec(((shifted << 12) >> 12) + root_half) - splat(1.0)
    cdef vec s = f / (f + splat(2.0))
    cdef vec z = s * s
    cdef vec w = z * z
    cdef vec odd = splat(0.1818357216161805) + w * splat(0.14798198605116586)
    cdef vec even = splat(0.22222198432149784) + w * splat(0.15313837699209373)
    odd = splat(0.6666666666666735) + w * (splat(0.2857142874366239) + w * odd)
    even = splat(0.3999999999940942) + w * even
    return exponent * splat(0.6931471805599453) + (f - s * (f - (z * odd + w * even)))
