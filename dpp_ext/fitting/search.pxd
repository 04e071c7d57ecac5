from libc.stdint cimport uint64_t

from dpp_ext.fitting.factor cimport Factor
from dpp_ext.fitting.moments cimport Moments
from dpp_ext.fitting.problem cimport Objective, Outcome, Settings
from dpp_ext.watch cimport Watch

cdef enum:
    MAX_MAXIMA = 8
    TRIED_SLOTS = 2048

cdef struct Search:
    Factor factor
    Moments moments
    uint64_t random
    # The best distinct local maxima found, best first, each only roughly converged.
    int n_maxima
    double values[MAX_MAXIMA]
    double* maxima[MAX_MAXIMA]
    double* candidate
    # Sign patterns already tried, each in the slot that its hash picks.
    uint64_t* tried

cdef void carve_search(Search* search, const Objective* objective, double** cursor) noexcept nogil

# Measure the moments and seed the noise. Needed before the factor or the search is used.
cdef void begin_search(Search* search, uint64_t seed) noexcept nogil

# Fill `maxima`, and count the fits in the outcome. `start` is tried first, unless it is NULL.
cdef void run_search(
    Search* search, const Settings* settings, const double* start, Outcome* outcome, Watch* watch
) noexcept nogil
