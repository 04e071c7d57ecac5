from dpp_ext.fitting.newton cimport Newton
from dpp_ext.fitting.problem cimport Outcome

# Put on the boundary those eigenvalues of a nearly converged K that belong there, and count them.
# Sets the outcome's value, and leaves the spectrum in `newton.here`.
cdef void land_on_boundary(Newton* newton, double* K, Outcome* outcome) noexcept nogil

# Whether the first-order conditions hold at `newton.here`, after `land_on_boundary`.
cdef bint is_stationary(Newton* newton, const Outcome* outcome) noexcept nogil

# Clear the rounding from the rows of items that are never, or always, seen.
cdef void isolate_certain_items(int n, const double* frequencies, double* K) noexcept nogil
