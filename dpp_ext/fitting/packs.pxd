# Rough climbs side by side, one in each lane of a vector of single-precision numbers.
#
# A lane never looks at another, so a climb does not depend on which others share its pack.

from libc.stdint cimport uint32_t

from dpp_ext.fitting.conditions cimport SizeTerm
from dpp_ext.fitting.problem cimport Objective
from dpp_ext.simd.vector cimport vec

cdef enum:
    # The lanes of the widest vector.
    WIDEST_PACK = 16
    MOST_CLIMBERS = 4 * WIDEST_PACK
    LONGEST_STAGE = 16
    # The steps that L-BFGS remembers.
    MEMORY = 5

cdef struct Climber:
    # N by N. While `shake` is positive, a start: a symmetric K that need not be valid, to whose
    # factor that much noise will be added. After the first stage, F, where L = F^T F.
    double* matrix
    double shake
    uint32_t seed
    # What the last stage reached, what its last few steps gained, and the scale of its steps.
    double value
    double pace
    double scale
    # A hash of K's signs that is the same for every D K D.
    uint32_t signs
    # The search keeps these: the kind of start, the value a stage before, and the steps taken.
    bint is_fresh
    double earlier
    int n_steps

# What all packs read.
cdef struct Terrain:
    const Objective* objective
    const double* frequencies
    # In a stage.
    int n_steps
    # For a table: at each subset, the share of the sets that agree with it from its first item on.
    float* shares
    SizeTerm sizes

# The workspace of one pack. Matrices are N by N, but for those that are packed.
cdef struct Room:
    vec* F
    vec* trial
    vec* gradient
    vec* next_gradient
    vec* direction
    vec* next_direction
    vec* history
    vec* L
    vec* inverse
    vec* G
    vec* vectors
    # The preconditioner; see `renew_preconditioner`.
    vec* D
    vec* M
    vec* Q
    vec* anchor
    vec* packed
    vec* packed_sums
    vec* block
    vec* work
    double* one_lane

ctypedef void (*Stage)(
    const Terrain* terrain, Room* room, Climber** climbers, int count
) noexcept nogil


cdef inline bint fits_in_packs(int n_items) noexcept nogil:
    """The tree unrolls three items, and the product of more than 120 pivots could overflow."""
    return 3 <= n_items <= 120


cdef void carve_terrain(
    Terrain* terrain, const Objective* objective, double** cursor
) noexcept nogil
cdef void carve_room(Room* room, int n, double** cursor) noexcept nogil

# Needed before the first stage, and whenever the data's weights have changed.
cdef void survey_terrain(
    Terrain* terrain, const double* frequencies, const SizeTerm* sizes
) noexcept nogil

cdef int pack_width() noexcept nogil

# Take one stage of steps with at most `pack_width()` climbers.
cdef void advance_pack(
    const Terrain* terrain, Room* room, Climber** climbers, int count
) noexcept nogil

# Rough time of one step of WIDEST_PACK climbers.
cdef double pack_nanoseconds(const Objective* objective) noexcept nogil
