# A vector that straddles two cache lines costs twice as much to load or store.

cdef enum:
    # Doubles that `aligned` may skip.
    ALIGNMENT_SLACK = 8


cdef inline double* aligned(double* work) noexcept nogil:
    return <double*> ((<size_t> work + 63) & ~(<size_t> 63))
