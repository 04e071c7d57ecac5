from dpp_ext.fitting.problem cimport Objective, Outcome, Settings
from dpp_ext.watch cimport Watch

# In doubles; 0 for an objective that the lanes do not take.
cdef Py_ssize_t lanes_workspace(const Objective* objective) noexcept nogil

# As `maximise`, with just what the table would get in a stack. False, with K as it was, for an
# objective that the lanes do not take and for a hard case.
cdef bint maximise_in_lanes(
    const Objective* objective, const Settings* settings, double* K, Outcome* outcome,
    Watch* watch, double* work,
) noexcept nogil
