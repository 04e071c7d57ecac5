from libc.stdint cimport uint64_t

from dpp_ext.fitting.conditions cimport SizeTerm
from dpp_ext.fitting.lbfgs cimport Ascent, Ending
from dpp_ext.fitting.problem cimport Objective
from dpp_ext.fitting.spectrum cimport Spectrum
from dpp_ext.likelihood.sums cimport Sums
from dpp_ext.watch cimport Watch

cdef struct Factor:
    const Objective* objective
    # The caller sets its max_iter, tolerance and bar, and reads its value and n_iter.
    Ascent ascent
    Spectrum spectrum
    SizeTerm sizes
    # How often each item is seen; the caller fills this in.
    double* frequencies
    # Unless NULL, called in place of `mean_sums`.
    double (*delegate)(void* context, const Sums* sums, bint marginal) noexcept nogil
    void* delegate_context
    int rank
    int n_border
    double* x
    double* row_scales
    double* radial
    double* matrix
    double* sums
    double* inverse
    double* K
    double* K_gradient
    double* work
    double* lbfgs_work

cdef void carve_factor(Factor* factor, const Objective* objective, double** cursor) noexcept nogil

# Climb by L-BFGS from the symmetric matrix K, which need not be valid, and overwrite it.
# `shake` is the noise added to the start's factor, relative to each item's size; without any, a
# start on a saddle or of too low a rank stays there.
cdef Ending climb(
    Factor* factor, double* K, double shake, uint64_t* random, Watch* watch
) noexcept nogil

# The objective at L = F^T F, for an N by N matrix F, which is overwritten with K.
cdef double kernel_of_factor(Factor* factor, double* F) noexcept nogil
