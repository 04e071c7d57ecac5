from dpp_ext.simd.cpu cimport AVX2, AVX512, chosen_variant


cdef extern from "dpp_ext/simd/variants.h" nogil:
    void fill_kernels_baseline(void* kernels)
    void fill_kernels_avx2(void* kernels)
    void fill_kernels_avx512(void* kernels)


cdef inline void load_kernels(void* kernels) noexcept:
    """Fill the calling module's struct of function pointers for the chosen instruction set."""
    if chosen_variant() == AVX512:
        fill_kernels_avx512(kernels)
    elif chosen_variant() == AVX2:
        fill_kernels_avx2(kernels)
    else:
        fill_kernels_baseline(kernels)
