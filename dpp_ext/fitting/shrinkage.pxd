# A `Term`: minus (context[0], a double) times the sum over i < j of (K_ij^2 / K_ii K_jj)^2.
cdef double shrinkage_term(void* context, int n, const double* K, double* gradient) noexcept nogil
