# The vector loops of dense_simd.pyx, as dense.pyx calls them.

cdef enum:
    # The largest matrix of each loop, which sizes its arrays too.
    SMALL_CHOLESKY = 48
    TINY_INVERSE = 16
    SMALL_INVERSE = 160

cdef struct DenseKernels:
    double (*dot)(Py_ssize_t n, const double* x, const double* y) noexcept nogil
    double (*add_then_dot)(
        Py_ssize_t n, double alpha, const double* x, double* y, const double* z
    ) noexcept nogil
    void (*combine)(
        Py_ssize_t n, double alpha, const double* x, double beta, const double* y, double* out
    ) noexcept nogil
    void (*scale_and_damp)(
        int rows, int columns, const double* scales, const double* w, double* v
    ) noexcept nogil
    void (*multiply)(
        int rows, int columns, int inner, const double* a, int row_step, int inner_step,
        const double* b, double* c,
    ) noexcept nogil
    double (*sweep)(int n, int n_border, double* a, double* work) noexcept nogil
    double (*panel_sweep)(int n, int n_border, double* a, bint invert) noexcept nogil
    bint (*cholesky)(int n, double* a) noexcept nogil
    void (*cholesky_solve)(int n, const double* factor, double* x) noexcept nogil
