from dpp_ext.likelihood.sums cimport Order, Sums
from dpp_ext.likelihood.observations cimport Observations

cdef Py_ssize_t likelihood_workspace(
    const Observations* data, int n_border, Order order
) noexcept nogil

# The mean log-likelihood of L = sums.matrix, or of the process that a bordered matrix stands for.
# `sums.gradient` becomes its gradient, (3.4), and `sums.product` the derivative of that along
# `sums.direction`. For MOMENTS, `hessian` (p by p) is filled too. The inverse of the normaliser's
# matrix is left at the start of work, except for VALUE. Returns -inf if an observed set is
# impossible, and NaN if L + I is singular to rounding.
cdef double log_likelihood(
    const Observations* data, const Sums* sums, double* hessian, double* work
) noexcept nogil

# moments += scale (x y^T + y x^T) / 2, for symmetric n by n matrices x and y taken as packed.
cdef void update_moments(
    int n, double* moments, double scale, const double* x, const double* y, double* work
) noexcept nogil

# The form -E tr(A X A Y) on the upper triangle's parameters, from the moments of A.
cdef void hessian_from_moments(int n, const double* moments, double* hessian) noexcept nogil
