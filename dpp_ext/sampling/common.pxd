# What the samplers share. A sampler writes the items of one draw to `out` in increasing order,
# and returns their number or a `Failure`.


cdef extern from "numpy/random/bitgen.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        unsigned long long (*next_uint64)(void* state) noexcept nogil
        double (*next_double)(void* state) noexcept nogil


cdef enum Failure:
    INTERRUPTED = -1
    NOT_ORTHONORMAL = -2


cdef inline double uniform(bitgen_t* rng) noexcept nogil:
    return rng.next_double(rng.state)
