# Logarithms in vector lanes.

from dpp_ext.simd.vector cimport as_bits, as_vec, bits, splat, vec


cdef extern from "dpp_ext/simd/vector.h":
    # The layout of a number; the upper bits are its sign and its exponent.
    enum:
        FRACTION_BITS
        UPPER_BITS
        EXPONENT_BIAS

# A product of fewer than EXPONENT_BIAS positive numbers, of any sizes, with only one logarithm.
cdef struct Product:
    vec mantissa
    # The sum of the exponents' fields, and of the bias in each.
    bits exponents
    double bias

# A number as 2^exponent (1 + f), for 1 + f in [sqrt(1/2), sqrt(2)), and s = f / (2 + f).
cdef struct Reduced:
    vec exponent
    vec f
    vec s


cdef inline bits fraction(bits x) noexcept nogil:
    return (x << <int> UPPER_BITS) >> <int> UPPER_BITS


cdef inline void start_product(Product* product, vec first) noexcept nogil:
    product.mantissa, product.exponents, product.bias = first, as_bits(splat(0)), 0


cdef inline void multiply_by(Product* product, vec x) noexcept nogil:
    product.mantissa *= as_vec(fraction(as_bits(x)) | as_bits(splat(1)))
    product.exponents += as_bits(x) >> <int> FRACTION_BITS
    product.bias += <int> EXPONENT_BIAS


cdef inline void reduce(const Product* product, Reduced* out) noexcept nogil:
    cdef bits root_half = as_bits(splat(0.7071067811865476))
    cdef bits shifted = as_bits(product.mantissa) + (as_bits(splat(1.0)) - root_half)
    # The power of two whose last place is 1, so that its fraction reads as an integer.
    cdef vec whole = splat(1LL << <int> FRACTION_BITS)
    cdef bits exponents = (shifted >> <int> FRACTION_BITS) + product.exponents
    out.exponent = as_vec(exponents | as_bits(whole)) - (
        whole + splat(<int> EXPONENT_BIAS + product.bias)
    )
    out.f = as_vec(fraction(shifted) + root_half) - splat(1.0)
    out.s = out.f / (out.f + splat(2.0))


cdef inline vec log_reduced(const Reduced* x) noexcept nogil:
    """log(1 + f) = 2 atanh(s). The coefficients are fdlibm's minimax fit of that series."""
    cdef vec z = x.s * x.s
    cdef vec w = z * z
    cdef vec odd = splat(0.1818357216161805) + w * splat(0.14798198605116586)
    cdef vec even = splat(0.22222198432149784) + w * splat(0.15313837699209373)
    odd = splat(0.6666666666666735) + w * (splat(0.2857142874366239) + w * odd)
    even = splat(0.3999999999940942) + w * even
    return x.exponent * splat(0.6931471805599453) + (x.f - x.s * (x.f - (z * odd + w * even)))


cdef inline vec log_product(const Product* product) noexcept nogil:
    """To about one unit in the last place if the factors are positive and normal; always finite."""
    cdef Reduced x
    reduce(product, &x)
    return log_reduced(&x)
