# Draws from a table of all 2^N probabilities in constant time, by Walker's alias method.

from libc.math cimport ldexp
from libc.stdint cimport uint64_t

from dpp_ext.sampling.common cimport bitgen_t


cdef inline void fill_aliases(
    double* weights, int n_items, int* work, uint64_t* aliases
) noexcept nogil:
    """Vose's construction. `weights` have mean 1 and are overwritten; all arrays have 2^N entries.

    An entry holds its alias in the low N bits, and its chance of staying in the rest.
    """
    cdef Py_ssize_t size = <Py_ssize_t> 1 << n_items, n_light = 0, first_heavy = size, i
    cdef int light, heavy
    cdef double unit = ldexp(1, 64 - n_items)
    for i in range(size):
        aliases[i] = i
        work[n_light] = work[first_heavy - 1] = i
        n_light += weights[i] < 1
        first_heavy -= not weights[i] < 1
    while n_light and first_heavy < size:
        light, heavy = work[n_light - 1], work[first_heavy]
        aliases[light] = (<uint64_t> (weights[light] * unit) << n_items) | <uint64_t> heavy
        weights[heavy] = (weights[heavy] + weights[light]) - 1
        if weights[heavy] < 1:
            work[n_light - 1] = heavy
            first_heavy += 1
        else:
            n_light -= 1


cdef inline Py_ssize_t sample_aliases(
    const uint64_t* aliases, int n_items, bitgen_t* rng, int* out
) noexcept nogil:
    """One draw; `out` has room for N items."""
    cdef uint64_t random = rng.next_uint64(rng.state), low = (<uint64_t> 1 << n_items) - 1
    cdef uint64_t entry = aliases[random & low]
    cdef uint64_t stays = -<uint64_t> ((random | low) < (entry & ~low))
    cdef uint64_t subset = (random & stays) | (entry & ~stays)
    cdef Py_ssize_t size = 0
    cdef int item
    for item in range(n_items):
        out[size] = item
        size += subset & 1
        subset >>= 1
    return size
