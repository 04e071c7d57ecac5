# The best distinct local maxima that a search has found, each only roughly converged.

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

cdef enum:
    MAX_MAXIMA = 8

cdef struct Maximum:
    double value
    double* K
    # As a pack hashes them, or 0.
    uint32_t signs
    # How many climbs ended there.
    int hits

cdef struct Maxima:
    int n
    # Values closer than this count as the same maximum.
    double resolution
    int count
    Maximum best[MAX_MAXIMA]

cdef void carve_maxima(Maxima* maxima, int n, double** cursor) noexcept nogil

# Whether this value would be a new entry in the list.
cdef bint is_news(const Maxima* maxima, double value) noexcept nogil

# Count the end of one climb. Its K is copied, and may be NULL unless its value is news.
cdef void file_maximum(Maxima* maxima, Maximum end) noexcept nogil

# Whether K's links have about the sizes of the best maximum's.
cdef bint resembles_best(const Maxima* maxima, const double* K) noexcept nogil

# After the values have been changed, put the best first, with the hits of all that equal it.
cdef void crown_best(Maxima* maxima) noexcept nogil


cdef inline double best_value(const Maxima* maxima) noexcept nogil:
    return maxima.best[0].value if maxima.count else -INFINITY
