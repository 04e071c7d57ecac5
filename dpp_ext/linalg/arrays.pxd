# New arrays without a call into Python, which with memoryviews would be a fifth of a small fit.
# A module that uses them calls `cnp.import_array()`.

cimport numpy as cnp

cdef enum:
    # Beyond it, LAPACK's 32-bit workspace sizes overflow.
    LARGEST_SQUARE = 32_000


cdef inline object new_vector(cnp.npy_intp length):
    return cnp.PyArray_EMPTY(1, &length, cnp.NPY_DOUBLE, 0)


cdef inline object new_matrix(cnp.npy_intp rows, cnp.npy_intp columns):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)


cdef inline double* start_of(object array) noexcept:
    return <double*> cnp.PyArray_DATA(<cnp.ndarray> array)


cdef inline int square_size(const double[:, ::1] matrix) except -1:
    if matrix.shape[0] != matrix.shape[1] or matrix.shape[0] > LARGEST_SQUARE:
        raise ValueError(f"the matrix must be square, with at most {LARGEST_SQUARE} rows")
    return matrix.shape[0]
