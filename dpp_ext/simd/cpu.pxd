cdef enum Variant:
    BASELINE
    AVX2
    AVX512

cdef Variant chosen_variant() noexcept nogil
# Doubles in a vector of the chosen variant.
cdef int lane_count() noexcept nogil
