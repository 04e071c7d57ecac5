from libc.stdint cimport uint64_t

from dpp_ext.fitting.starts cimport Moments

# Turn a local maximum K into a start for another, in place; work holds 2 N^2. Returns the shake
# that the start needs, and says whether it is meant to try one particular pattern of signs.
cdef double random_move(
    Moments* moments, double* K, uint64_t* random, bint* tries_signs, double* work
) noexcept nogil

# A hash of K's signs that is the same for every D K D.
cdef uint64_t sign_pattern(int n, const double* K) noexcept nogil
