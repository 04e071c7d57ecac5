"""Runs a sampler for one draw or a batch, and builds samplers from others.

Samplers never change, so threads can share them. A batch of sets is `(indptr, indices)`: set s is
`indices[indptr[s]:indptr[s + 1]]`.
"""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.limits cimport INT_MAX
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy

from dpp_ext.linalg.arrays cimport new_vector, start_of
from dpp_ext.sampling.common cimport INTERRUPTED, uniform
from dpp_ext.watch cimport Watcher, should_stop

import numpy as np

cnp.import_array()


cdef class Sampler:
    """Runs a subclass's `draw` without the GIL, holding the bit generator's lock."""

    cdef Py_ssize_t draw(self, bitgen_t* rng, double* work, int* out, Watch* watch) noexcept nogil:
        return 0

    def draw_one(self, bit_generator):
        """The positions of one draw's items."""
        cdef bitgen_t* rng = state_of(bit_generator)
        cdef Watcher watcher = Watcher.__new__(Watcher)
        workspace = new_vector(self.workspace + self.room)
        cdef double* work = start_of(workspace)
        cdef int* out = <int*> (work + self.workspace)
        cdef cnp.npy_intp size, i
        with bit_generator.lock, nogil:
            size = self.draw(rng, work, out, &watcher.watch)
        raise_if_failed(size, watcher)
        positions = cnp.PyArray_EMPTY(1, &size, cnp.NPY_INT64, 0)
        for i in range(size):
            (<int64_t*> cnp.PyArray_DATA(positions))[i] = out[i]
        return positions

    def draw_many(self, Py_ssize_t n, bit_generator, double mean_size=0, report=None):
        """A batch of n draws. `mean_size` is a hint; `report` is a `Watcher`'s."""
        if not 0 <= n <= INT_MAX or not 0 <= mean_size <= INT_MAX:
            raise ValueError("the number of draws or their mean size is out of range")
        cdef bitgen_t* rng = state_of(bit_generator)
        cdef Watcher watcher = Watcher(report)
        indptr = np.empty(n + 1, np.int64)
        indices = np.empty(<Py_ssize_t> (1.1 * n * mean_size) + 2 * self.room + 1, np.int32)
        cdef int64_t* ends = <int64_t*> cnp.PyArray_DATA(indptr)
        cdef int* out
        cdef Py_ssize_t done = 0, used = 0, size = 0, last_start
        # NumPy asks for huge pages, which saves a large draw a tenth of its time.
        workspace = new_vector(self.workspace)
        cdef double* work = start_of(workspace)
        ends[0] = 0
        while done < n:
            if used + self.room > len(indices):
                indices.resize(2 * len(indices), refcheck=False)
            out = <int*> cnp.PyArray_DATA(indices)
            last_start = len(indices) - self.room
            with bit_generator.lock, nogil:
                while done < n and used <= last_start and size >= 0:
                    size = self.draw(rng, work, out + used, &watcher.watch)
                    used += size
                    done += 1
                    ends[done] = used
            raise_if_failed(size, watcher)
        indices.resize(used, refcheck=False)
        return indptr, indices


cdef bitgen_t* state_of(bit_generator) except NULL:
    cdef bitgen_t* rng = <bitgen_t*> PyCapsule_GetPointer(bit_generator.capsule, "BitGenerator")
    if rng.state == NULL:
        raise ValueError("the bit generator has no state")
    return rng


cdef int raise_if_failed(Py_ssize_t size, Watcher watcher) except -1:
    watcher.raise_if_stopped()
    if size < 0:
        raise ValueError("the eigenvectors are not orthonormal")
    return 0


@cython.final
cdef class SizeFilter(Sampler):
    """Repeats another sampler until its draw has the given size, which should be near its mean."""

    cdef Sampler inner
    cdef Py_ssize_t size

    def __cinit__(self, Sampler inner not None, Py_ssize_t size):
        if not 0 <= size <= inner.room:
            raise ValueError("no draw has that size")
        self.inner, self.size = inner, size
        self.room, self.workspace = inner.room, inner.workspace

    cdef Py_ssize_t draw(self, bitgen_t* rng, double* work, int* out, Watch* watch) noexcept nogil:
        cdef Py_ssize_t size
        while not should_stop(watch):
            size = self.inner.draw(rng, work, out, watch)
            if size == self.size or size < 0:
                return size
        return INTERRUPTED


@cython.final
cdef class PinnedSampler(Sampler):
    """Renames another sampler's item i to `free[i]`, and adds the `forced` items to each draw."""

    cdef Sampler inner
    cdef int[::1] free, forced

    def __cinit__(self, Sampler inner not None, free, forced):
        self.inner = inner
        self.free = positions_below(free, INT_MAX)
        self.forced = positions_below(forced, INT_MAX)
        self.room = inner.room + self.forced.shape[0]
        self.workspace = inner.room + inner.workspace

    cdef Py_ssize_t draw(self, bitgen_t* rng, double* work, int* out, Watch* watch) noexcept nogil:
        cdef int* drawn = <int*> work
        cdef Py_ssize_t size = self.inner.draw(rng, work + self.inner.room, drawn, watch), i
        if size < 0:
            return size
        for i in range(size):
            drawn[i] = self.free[drawn[i]] if drawn[i] < self.free.shape[0] else 0
        return unite(drawn, size, &self.forced[0] if self.forced.shape[0] else drawn,
                     self.forced.shape[0], out)


@cython.final
cdef class MixtureSampler(Sampler):
    """Hands each draw to one of several samplers, with chances in proportion to the weights."""

    cdef tuple parts
    # Where the parts are, for use without the GIL.
    cdef uintptr_t[::1] addresses
    cdef double[::1] cumulative

    def __cinit__(self, parts, weights):
        cdef Sampler part
        self.parts, shares = tuple(parts), np.array(weights, np.float64)
        if shares.shape != (len(self.parts),) or not 0 < shares.min() <= shares.sum() < np.inf:
            raise ValueError("there must be a positive weight for each sampler")
        self.cumulative = (shares / shares.sum()).cumsum()
        self.addresses = np.empty(len(self.parts), np.uintp)
        for i in range(len(self.parts)):
            part = <Sampler?> self.parts[i]
            self.addresses[i] = <uintptr_t> <void*> part
            self.room = max(self.room, part.room)
            self.workspace = max(self.workspace, part.workspace)

    cdef Py_ssize_t draw(self, bitgen_t* rng, double* work, int* out, Watch* watch) noexcept nogil:
        cdef double level = uniform(rng)
        cdef Py_ssize_t chosen = 0, i
        for i in range(self.cumulative.shape[0] - 1):
            chosen += self.cumulative[i] <= level
        return (<Sampler> <void*> self.addresses[chosen]).draw(rng, work, out, watch)


@cython.final
cdef class CallbackSampler(Sampler):
    """Calls `function(seed)` for each draw's sorted items, of which there are at most `room`."""

    cdef object function

    def __cinit__(self, function, Py_ssize_t room):
        if not 0 <= room <= INT_MAX:
            raise ValueError("the room is out of range")
        self.function, self.room = function, room

    cdef Py_ssize_t draw(self, bitgen_t* rng, double* work, int* out, Watch* watch) noexcept nogil:
        cdef int[::1] items
        with gil:
            try:
                seed = [rng.next_uint64(rng.state), rng.next_uint64(rng.state)]
                items = positions_below(self.function(seed), INT_MAX)
                if items.shape[0] > self.room:
                    raise ValueError("a draw has more items than there is room for")
                if items.shape[0]:
                    memcpy(out, &items[0], items.shape[0] * sizeof(int))
                return items.shape[0]
            except BaseException as error:
                (<Watcher> watch.owner).error = error
                return INTERRUPTED


cdef positions_below(values, Py_ssize_t end):
    positions = np.array(values, np.int32)
    if positions.size and not 0 <= positions.min() <= positions.max() < end:
        raise ValueError("a position is out of range")
    return positions


cdef Py_ssize_t unite(
    const int* a, Py_ssize_t n_a, const int* b, Py_ssize_t n_b, int* out
) noexcept nogil:
    cdef Py_ssize_t i = 0, j = 0, size = 0
    cdef int item
    while i < n_a and j < n_b:
        item = out[size] = min(a[i], b[j])
        i += a[i] == item
        j += b[j] == item
        size += 1
    memcpy(out + size, a + i, (n_a - i) * sizeof(int))
    memcpy(out + size + n_a - i, b + j, (n_b - j) * sizeof(int))
    return size + n_a - i + n_b - j
