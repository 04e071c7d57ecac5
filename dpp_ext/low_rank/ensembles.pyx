"""det(I + zL) and its gradient for L = diag(d) + B B^T, at O(N r^2) for each z."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy, memset

import numpy as np

from dpp_ext.low_rank.kernels cimport (
    STRIP,
    EnsembleKernels,
    Node,
    Strip,
    core_size,
    strip_workspace,
)
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.workspace cimport LINE, aligned, carve, carved, whole_lines

cdef struct Room:
    double* B
    double* d
    double* odds
    double* gradient
    double* work
    double* cores

cdef EnsembleKernels kernels
load_kernels(&kernels)

cdef object empty = np.empty
cdef object contiguous = np.ascontiguousarray
cdef object REAL = np.dtype(np.float64), COMPLEX = np.dtype(np.complex128)


cdef Room carve_room(double** cursor, Py_ssize_t rank, Py_ssize_t n_parts) noexcept nogil:
    cdef Room room
    room.B, room.d = carve(cursor, rank * STRIP), carve(cursor, STRIP)
    room.odds, room.gradient = carve(cursor, STRIP), carve(cursor, (rank + 2) * STRIP)
    room.work = carve(cursor, strip_workspace(rank))
    room.cores = carve(cursor, n_parts * core_size(rank))
    return room


cdef object as_parts(values, bint is_complex):
    """A real array, with two columns for each complex one."""
    return contiguous(values, COMPLEX).view(REAL) if is_complex else contiguous(values, REAL)


cdef class Ensembles:
    """The kernels diag(q) L diag(q), for each row q^2 of `odds`; without it, L alone."""

    cdef readonly Py_ssize_t n_items
    cdef readonly object _B, _d, _odds, _nodes
    cdef const double[:, :] B, odds
    cdef const double[:] d
    cdef Py_ssize_t rank, n_kernels, n_nodes
    # What the last `log_dets` left; a node for each kernel and z.
    cdef Node* nodes
    cdef Room room

    def __cinit__(self, B not None, d not None, odds=None):
        self.B, self.d, self.odds = self._B, self._d, self._odds = B, d, odds
        self.n_items, self.rank = self.d.shape[0], self.B.shape[1]
        if self.B.shape[0] != self.n_items or (
            odds is not None and self.odds.shape[1] != self.n_items
        ):
            raise ValueError("the features, the diagonal and the odds must be on the same items")

    def __dealloc__(self):
        PyMem_Free(self.nodes)

    def log_dets(self, nodes not None):
        """A row for each kernel, at that row of real or complex z; one row may serve them all."""
        cdef bint is_complex = nodes.dtype.kind == "c"
        cdef const double[:, ::1] z = as_parts(nodes, is_complex)
        cdef Py_ssize_t n_kernels = z.shape[0]
        if self._odds is not None and self.odds.shape[0] != 1:
            n_kernels = self.odds.shape[0]
        if z.shape[0] != 1 and z.shape[0] != n_kernels:
            raise ValueError("needs one row of nodes, or a row for each kernel")
        result = empty((n_kernels, z.shape[1]))
        cdef double[:, ::1] out = result
        self.make_nodes(n_kernels, z, is_complex)
        self._nodes = nodes
        with nogil:
            self.find_log_dets(out)
        return result.view(COMPLEX) if is_complex else result

    def gradient(self, weights not None):
        """Of the real part of the weighted sum of the last `log_dets`: in B, d and log q^2."""
        if self.nodes == NULL or weights.shape != (self.n_kernels, self.n_nodes):
            raise ValueError("needs a weight for each of the last log_dets")
        cdef bint is_complex = weights.dtype.kind == "c"
        cdef const double[:, ::1] parts = as_parts(weights, is_complex)
        cdef Py_ssize_t n = self.n_items
        results = empty((n, self.rank)), empty(n), empty((self.n_kernels, n))
        cdef double[:, ::1] in_B = results[0], in_odds = results[2]
        cdef double[::1] in_d = results[1]
        with nogil:
            self.find_gradient(parts, is_complex, in_B, in_d, in_odds)
        return results

    cdef int make_nodes(
        self, Py_ssize_t n_kernels, const double[:, ::1] z, bint is_complex
    ) except -1:
        cdef Py_ssize_t k, m, parts = 1 + is_complex, count = z.shape[1] // parts
        cdef Py_ssize_t size = parts * core_size(self.rank)
        cdef const double* given
        cdef Node* node
        cdef double* cursor = NULL
        carve_room(&cursor, self.rank, n_kernels * z.shape[1])
        PyMem_Free(self.nodes)
        self.nodes = <Node*> PyMem_Malloc(
            n_kernels * count * sizeof(Node) + (carved(cursor) + LINE) * sizeof(double)
        )
        if self.nodes == NULL:
            raise MemoryError
        self.n_kernels, self.n_nodes = n_kernels, count
        cursor = aligned(<double*> (self.nodes + n_kernels * count))
        self.room = carve_room(&cursor, self.rank, n_kernels * z.shape[1])
        memset(self.room.cores, 0, n_kernels * count * size * sizeof(double))
        for k in range(n_kernels):
            for m in range(count):
                node, given = self.nodes + k * count + m, &z[k % z.shape[0], parts * m]
                node.is_complex, node.core = is_complex, self.room.cores + (k * count + m) * size
                node.z[0], node.z[1] = given[0], given[1] if is_complex else 0
                node.log_det[0] = node.log_det[1] = 0
        return 0

    cdef Strip load_strip(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, a, width = whole_lines(count)
        cdef Room room = self.room
        for a in range(self.rank):
            for i in range(count):
                room.B[a * width + i] = self.B[first + i, a]
            for i in range(count, width):
                room.B[a * width + i] = 0
        for i in range(width):
            room.d[i], room.odds[i] = self.d[first + i] if i < count else 0, i < count
        return Strip(self.rank, width, room.B, room.d, room.odds)

    cdef void load_odds(self, Py_ssize_t kernel, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        if self._odds is not None:
            kernel %= self.odds.shape[0]
            for i in range(count):
                self.room.odds[i] = self.odds[kernel, first + i]

    cdef void find_log_dets(self, double[:, ::1] out) noexcept nogil:
        cdef Py_ssize_t k, m, count, first = 0
        cdef Strip strip
        cdef Node* node
        while first < self.n_items:
            count = min(self.n_items - first, <Py_ssize_t> STRIP)
            strip = self.load_strip(first, count)
            for k in range(self.n_kernels):
                self.load_odds(k, first, count)
                for m in range(self.n_nodes):
                    kernels.add_strip(&strip, self.nodes + k * self.n_nodes + m, self.room.work)
            first += count
        for k in range(self.n_kernels):
            for m in range(self.n_nodes):
                node = self.nodes + k * self.n_nodes + m
                kernels.invert_core(self.rank, node, self.room.work)
                count = 1 + node.is_complex
                memcpy(&out[k, count * m], node.log_det, count * sizeof(double))

    cdef void find_gradient(
        self, const double[:, ::1] weights, bint is_complex, double[:, ::1] in_B, double[::1] in_d,
        double[:, ::1] in_odds,
    ) noexcept nogil:
        cdef Py_ssize_t i, a, k, m, count, first = 0, rank = self.rank
        cdef double* sums = self.room.gradient
        cdef double* of_odds
        cdef double weight[2]
        cdef Strip strip
        while first < self.n_items:
            count = min(self.n_items - first, <Py_ssize_t> STRIP)
            strip = self.load_strip(first, count)
            of_odds = sums + (rank + 1) * strip.width
            memset(sums, 0, (rank + 1) * strip.width * sizeof(double))
            for k in range(self.n_kernels):
                self.load_odds(k, first, count)
                memset(of_odds, 0, strip.width * sizeof(double))
                for m in range(self.n_nodes):
                    weight[0] = weights[k, m << is_complex]
                    weight[1] = weights[k, 2 * m + 1] if is_complex else 0
                    kernels.add_gradient(
                        &strip, self.nodes + k * self.n_nodes + m, weight, sums, self.room.work
                    )
                memcpy(&in_odds[k, first], of_odds, count * sizeof(double))
            for i in range(count):
                in_d[first + i] = sums[rank * strip.width + i]
                for a in range(rank):
                    in_B[first + i, a] = sums[a * strip.width + i]
            first += count
