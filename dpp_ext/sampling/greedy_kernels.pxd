cdef enum:
    # The factor is stored in strips of this many items, so that a strip is read in one sweep.
    STRIP = 32


cdef struct Greedy:
    Py_ssize_t n_items
    # The factor has `n_rows` rows so far, and room for `most`: strips, then rows, then items.
    Py_ssize_t n_rows
    Py_ssize_t most
    double* factor
    # Padded to whole strips with -inf, which is also the gain of an item that has been chosen.
    double* gains
    # Workspace for `most` numbers.
    double* weights


cdef struct GreedyKernels:
    # Chooses `item`, whose row of L is `row`, and returns the first item with the largest gain.
    Py_ssize_t (*add)(Greedy* state, Py_ssize_t item, const double* row) noexcept nogil
