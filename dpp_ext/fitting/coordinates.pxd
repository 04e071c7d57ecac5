from dpp_ext.fitting.conditions cimport SizeTerm
from dpp_ext.fitting.problem cimport Objective
from dpp_ext.fitting.spectrum cimport Spectrum
from dpp_ext.likelihood.sums cimport Order

cdef struct Coordinates:
    const Objective* objective
    SizeTerm sizes
    # The gradient with respect to K, in the eigenbasis, N by N.
    double* gradient
    # The gradient and the Hessian in the p coordinates.
    double* slope
    double* hessian
    double* sines
    double* cosines
    double* matrix
    double* basis
    double* sums
    double* normaliser
    double* moments
    double* raw_hessian
    double* work

cdef void carve_local(
    Coordinates* local, const Objective* objective, Order order, double** cursor
) noexcept nogil

# The objective at a spectrum, exact on the boundary too; -inf if an observed set is impossible.
# GRADIENT fills `gradient` and `slope`; MOMENTS, which cannot take a term, `hessian` as well.
cdef double evaluate(Coordinates* local, const Spectrum* spectrum, Order order) noexcept nogil

# The kernel at `step` in the coordinates around the spectrum last differentiated; always valid.
cdef void retract(
    Coordinates* local, const Spectrum* spectrum, const double* step, Spectrum* out
) noexcept nogil
