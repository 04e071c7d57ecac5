cdef struct Step:
    # The increase that the quadratic model promises.
    double gain
    double length
    # The shift that made the model concave, kept as the next call's first guess. It is 0 when the
    # model was concave already and the step is Newton's own.
    double shift

cdef Py_ssize_t trust_region_workspace(Py_ssize_t p) noexcept nogil

# Roughly maximise g . x + x^T H x / 2 over |x| <= radius, following an ascent direction of H even
# where g is zero.
cdef void solve_step(
    int p, const double* H, const double* g, double radius, double* x, Step* step, double* work
) noexcept nogil
