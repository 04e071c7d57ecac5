# The search's own random numbers: SplitMix64 (Steele, Lea and Flood, 2014). Its whole state is one
# word, so a million fits can each start from the same seed for free.

from libc.stdint cimport uint64_t


cdef inline double uniform(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return <long long> ((z ^ (z >> 31)) >> 11) * (1.0 / 9007199254740992.0)


cdef inline int below(uint64_t* state, int n) noexcept nogil:
    return <int> (uniform(state) * n)


cdef inline double jitter(uint64_t* state) noexcept nogil:
    """Symmetric, with variance 1."""
    return (uniform(state) - uniform(state)) * 2.449489742783178
