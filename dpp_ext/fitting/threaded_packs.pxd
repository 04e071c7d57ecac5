from dpp_ext.fitting.packs cimport MOST_CLIMBERS, Climber, Terrain
from dpp_ext.fitting.problem cimport Objective
from dpp_ext.watch cimport Watcher


cdef class SharedPacks:
    cdef Watcher watcher
    cdef object run_chunks
    cdef int n_threads
    # After an interrupt a chunk may outlive the fit, so it works on copies, and keeps alive what
    # they point into.
    cdef object keep_alive
    cdef Objective objective
    cdef Terrain terrain
    cdef Climber climbers[MOST_CLIMBERS]
    cdef int count
    # A workspace for each chunk, made when first needed.
    cdef dict rooms

    cdef void advance(self, const Terrain* terrain, Climber** climbers, int count) noexcept

# `advance_packs`, with a `SharedPacks` as the context.
cdef void shared_advance(
    void* context, const Terrain* terrain, Climber** climbers, int count
) noexcept nogil
