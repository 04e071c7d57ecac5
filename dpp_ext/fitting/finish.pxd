from dpp_ext.fitting.newton cimport Newton
from dpp_ext.fitting.problem cimport Outcome

# Put on the boundary those eigenvalues of a nearly converged K that belong there, and count them.
# Sets the outcome's value, and leaves the spectrum in `newton.here`.
cdef void land_on_boundary(Newton* newton, double* K, Outcome* outcome) noexcept nogil

# Whether the slopes along the boundary vanish at `newton.here`, after `land_on_boundary`.
cdef bint is_level(Newton* newton) noexcept nogil

# After `is_level`: move K inwards in each direction whose multiplier has the wrong sign, and return
# how many there were. The factor's own steps cannot find such a direction among several.
cdef int release_from_boundary(Newton* newton, const Outcome* outcome, double* K) noexcept nogil

# Clear the rounding from the rows of items that are never, or always, seen.
cdef void isolate_certain_items(int n, const double* frequencies, double* K) noexcept nogil
