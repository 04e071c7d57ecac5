"""Chooses the instruction set once, at import. `DPPFIT_SIMD` forces one.

The baseline is SSE2 on x86-64 and NEON on Arm.
"""

import os


cdef extern from "dpp_ext/simd/variants.h":
    bint DPP_HAS_AVX2
    bint DPP_HAS_AVX512
    int DPP_LANE_BITS(int variant) nogil


supported = ("baseline", "avx2", "avx512")[:3 if DPP_HAS_AVX512 else 2 if DPP_HAS_AVX2 else 1]
variant = os.environ.get("DPPFIT_SIMD", "").lower() or supported[len(supported) - 1]
if variant not in supported:
    raise ImportError(f"DPPFIT_SIMD is {variant!r}, but this CPU runs only {', '.join(supported)}")

cdef Variant chosen = <Variant> <int> supported.index(variant)


cdef Variant chosen_variant() noexcept nogil:
    return chosen


cdef int lane_count() noexcept nogil:
    return 1 << DPP_LANE_BITS(chosen)
