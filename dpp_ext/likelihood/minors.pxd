cdef Py_ssize_t minors_workspace(int n) noexcept nogil

# table[J] = det matrix_J for all 2^n subsets of a symmetric matrix, which may be singular or
# indefinite. 1 <= n <= MAX_TABLE_ITEMS.
cdef void all_minors(int n, const double* matrix, double* table, double* work) noexcept nogil

# table[J] = P(Y = J) for a valid marginal kernel K. Same workspace.
cdef void all_probabilities(int n, const double* K, double* table, double* work) noexcept nogil
