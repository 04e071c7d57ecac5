from libc.stdint cimport uint64_t

from dpp_ext.fitting.factor cimport Factor
from dpp_ext.fitting.problem cimport Objective
from dpp_ext.watch cimport Watch

# One end of one entry's interval. Its position is `side` times the entry of K, or times
# asinh(entry / scale) for L, so that a walk outwards always increases it.
cdef struct End:
    int i
    int j
    int side
    double scale
    # How far the total log-likelihood may fall below the top, and where the estimate is.
    double allowed
    double origin

cdef struct Profile:
    # The factor's objective, whose term the profile takes over.
    Objective* objective
    Factor* factor
    uint64_t* random
    Watch* watch
    bint of_ensemble
    double n_samples
    # The best mean log-likelihood.
    double top
    # An entry of L beyond this counts as infinite.
    double horizon
    # Hears of each kernel K met on the way, and of its drop.
    void (*visit)(void* owner, const double* K, double drop) noexcept nogil
    void* owner
    End end
    double target
    double weight
    # After a walk, the last kernel that it reached.
    double* K
    double* inside
    double* inverse

cdef void carve_profile(Profile* profile, int n, double** cursor) noexcept nogil

# The matrix whose entries are profiled, K itself or L; NULL if there is no L. Valid until the next
# call on the profile.
cdef const double* entries_of(Profile* profile, const double* K) noexcept nogil
cdef double position_of(const End* end, double entry) noexcept nogil

# Climb from `start` with the entry held near `aim`, then follow that ridge until the drop is the
# one allowed; returns the entry there. With `known`, `aim` is an end found before, and a ridge that
# does no better there is left at once, returning NaN.
cdef double walk(Profile* profile, const double* start, double aim, bint known) noexcept nogil
