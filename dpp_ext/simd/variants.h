/* One source, several instruction sets.
 *
 * A `*_simd.pyx` file defines `fill_kernels`, which writes a struct of function pointers. The
 * build compiles the file once for each instruction set, renames that function, and links the
 * copies into the module that calls them. They are never imported, so code that the CPU lacks
 * cannot run. For the same reason they may use only C and the inline functions of .pxd files:
 * no Python object, no module variable, no function cimported from another module. */
#ifndef DPP_VARIANTS_H
#define DPP_VARIANTS_H

/* Of the variants 0, 1 and 2: baseline, AVX2 and AVX-512. */
#define DPP_LANE_BITS(variant) ((variant) + 1)

void fill_kernels_baseline(void *kernels);

#ifdef __x86_64__
void fill_kernels_avx2(void *kernels);
void fill_kernels_avx512(void *kernels);
#define DPP_HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#ifdef DPP_EMULATE_AVX512
#define DPP_HAS_AVX512 DPP_HAS_AVX2
#else
#define DPP_HAS_AVX512 \
    (DPP_HAS_AVX2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
#endif
#else
#define fill_kernels_avx2 fill_kernels_baseline
#define fill_kernels_avx512 fill_kernels_baseline
#define DPP_HAS_AVX2 0
#define DPP_HAS_AVX512 0
#endif

#endif
