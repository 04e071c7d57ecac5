from dpp_ext.fitting.coordinates cimport Coordinates
from dpp_ext.fitting.problem cimport Objective, Outcome
from dpp_ext.fitting.spectrum cimport Spectrum
from dpp_ext.watch cimport Watch

cdef enum:
    # Above this, forming and factorising the Hessian costs more than L-BFGS takes in all.
    LARGEST_FOR_NEWTON = 24

cdef struct Newton:
    # Also usable by the owner between runs; without Newton it has no room for a Hessian.
    Coordinates local
    Spectrum here
    Spectrum there
    double* trial
    double* step
    double* work


cdef inline bint newton_applies(const Objective* objective) noexcept nogil:
    return objective.data.n_items <= LARGEST_FOR_NEWTON and objective.term == NULL


cdef void carve_newton(Newton* newton, const Objective* objective, double** cursor) noexcept nogil

# Climb from K to a local maximum, in place. Sets the outcome's value and stop, and adds to its
# n_iter. Returns true if K is then known to be well inside the valid kernels. If K makes an
# observed set impossible, the value is -inf and K is unchanged.
cdef bint run_newton(
    Newton* newton, double* K, int max_iter, Outcome* outcome, Watch* watch
) noexcept nogil
