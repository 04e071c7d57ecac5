cdef inline double least_diagonal() noexcept nogil:
    """Over |b|^2. Woodbury's identity loses about the inverse of this ratio in precision."""
    return 1e-9
