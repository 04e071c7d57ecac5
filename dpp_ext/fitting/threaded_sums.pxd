from dpp_ext.likelihood.sums cimport Sums
from dpp_ext.likelihood.observations cimport Prepared
from dpp_ext.watch cimport Watcher


cdef class SharedSums:
    cdef Prepared prepared
    cdef Watcher watcher
    cdef object run_chunks
    cdef list bounds
    # What the jobs point into: after an interrupt, a chunk may outlive the fit.
    cdef object keep_alive
    # For each chunk: its value, its gradient, and its workspace.
    cdef double[:, ::1] rows
    # The job in hand; NULL between jobs.
    cdef const Sums* job
    cdef bint marginal

    cdef double total(self, const Sums* sums, bint marginal) noexcept

# `mean_sums` for a gradient, with a `SharedSums` as the context.
cdef double shared_mean_sums(void* context, const Sums* sums, bint marginal) noexcept nogil
