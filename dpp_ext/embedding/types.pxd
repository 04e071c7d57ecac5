# The types of dppfit.h, which says what their fields mean.

from libc.stdint cimport int64_t, uint64_t


cdef extern from "dpp_ext/embedding/dppfit.h" nogil:
    ctypedef enum Status "dpp_status":
        OK "DPP_OK"
        BAD_SIZE "DPP_BAD_SIZE"
        BAD_ARGUMENT "DPP_BAD_ARGUMENT"
        SMALL_WORKSPACE "DPP_SMALL_WORKSPACE"
        BAD_KERNEL "DPP_BAD_KERNEL"
        BAD_DATA "DPP_BAD_DATA"
        SINGULAR "DPP_SINGULAR"
        IMPOSSIBLE "DPP_IMPOSSIBLE"
        NOT_CONVERGED "DPP_NOT_CONVERGED"

    ctypedef struct Generator "dpp_generator":
        void* state
        uint64_t (*next_uint64)(void* state) noexcept nogil
        double (*next_double)(void* state) noexcept nogil

    ctypedef struct Data "dpp_data":
        ptrdiff_t n_items
        const double* table
        ptrdiff_t n_sets
        const int64_t* indptr
        const int* indices
        const double* weights

    ctypedef struct FitOptions "dpp_fit_options":
        bint local
        bint from_start
        bint nonempty
        int max_iter
        double effort
        uint64_t seed

    ctypedef struct FitResult "dpp_fit_result":
        double log_likelihood
        int n_iter
        int n_local_fits
        int n_zeros
        int n_ones
