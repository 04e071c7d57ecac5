cdef Py_ssize_t eigen_workspace(Py_ssize_t n) noexcept nogil

# Ascending eigenvalues, and eigenvectors as rows, of the symmetric matrix a; or, given a basis of
# orthonormal rows, of basis^T a basis, which is quicker where a is nearly diagonal.
# False, with NaN in every output, if neither LAPACK nor Jacobi's method converges, as when a
# holds NaN.
cdef bint eigen(
    int n, const double* a, const double* basis, double* values, double* vectors, double* work
) noexcept nogil
