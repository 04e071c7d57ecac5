# The weights of the penalty in the mean log-likelihood.
cdef struct Shrinkage:
    # Of minus the sum over i < j of (K_ij^2 / K_ii K_jj)^2.
    double links
    # Of the sums over i of log K_ii, and of log (1 - K_ii).
    double present
    double absent

# A `Term`, whose context is a `Shrinkage`.
cdef double shrinkage_term(void* context, int n, const double* K, double* gradient) noexcept nogil
