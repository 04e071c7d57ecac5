/* The vector type, and the operations on it that Cython cannot spell. */
#ifndef DPP_VECTOR_H
#define DPP_VECTOR_H

#if defined(__AVX512F__)
#define LANE_BITS 3
#elif defined(__AVX2__)
#define LANE_BITS 2
#else
#define LANE_BITS 1
#endif
#define LANES (1 << LANE_BITS)

typedef double vec __attribute__((vector_size(8 * LANES), aligned(8)));
typedef unsigned long long bits __attribute__((vector_size(8 * LANES), aligned(8)));

#define splat(x) ((double)(x) - (vec){0})
#define as_bits(x) ((bits)(x))
#define as_vec(x) ((vec)(x))
#define greater(a, b) ((bits)((a) > (b)))
#define lane(v, i) ((v)[i])
#define set_lane(v, i, x) ((*(v))[i] = (x))

/* The kernels rely on inlining to turn their size arguments into constants. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

#endif
