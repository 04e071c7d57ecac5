from dpp_ext.likelihood.sums cimport Features, Sets

cpdef Py_ssize_t padded_rank(Py_ssize_t rank) noexcept nogil

cdef Py_ssize_t features_workspace(Py_ssize_t largest, Py_ssize_t rank) noexcept nogil

# The weighted sum of log det (diag(d) + B B^T) over the sets, with no matrix much larger than the
# rank. NaN for a set well over the rank whose diagonal is too small for Woodbury's identity.
cdef double feature_sums(const Features* features, const Sets* sets, double* work) noexcept nogil
