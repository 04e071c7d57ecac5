"""Shares each gradient of a large fit among Python's threads."""

from libc.math cimport INFINITY
from libc.string cimport memset

import numpy as np

from dpp_ext.likelihood.sums cimport GRADIENT
from dpp_ext.likelihood.observations cimport add_sums, average_sums, sums_workspace
from dpp_ext.linalg.dense cimport combine


cdef class SharedSums:
    """`run_chunks(work, count)` must call `work(i)` for each i, and return when all have."""

    def __cinit__(
        self, Prepared prepared not None, Watcher watcher not None, int n_chunks, run_chunks
    ):
        cdef Py_ssize_t n = prepared.data.n_items
        self.prepared, self.watcher, self.run_chunks = prepared, watcher, run_chunks
        self.bounds = prepared.cut(GRADIENT, n_chunks)
        self.rows = np.empty(
            (len(self.bounds) - 1, 1 + 4 * n * n + sums_workspace(&prepared.data, n, GRADIENT))
        )

    def add(self, Py_ssize_t chunk):
        if self.job == NULL or not 0 <= chunk < self.rows.shape[0]:
            raise ValueError("there is no such chunk to add")
        cdef Py_ssize_t first = self.bounds[chunk], stop = self.bounds[chunk + 1]
        cdef Sums sums = self.job[0]
        cdef Py_ssize_t size = <Py_ssize_t> sums.size * sums.size
        cdef double* row = &self.rows[chunk, 0]
        sums.gradient = row + 1
        with nogil:
            memset(sums.gradient, 0, size * sizeof(double))
            row[0] = add_sums(
                &self.prepared.data, &sums, self.marginal, first, stop, row + 1 + size
            )

    cdef double total(self, const Sums* sums, bint marginal) noexcept:
        cdef Py_ssize_t chunk, size = <Py_ssize_t> sums.size * sums.size
        cdef double value = 0
        self.job, self.marginal = sums, marginal
        try:
            if self.watcher.error is None:
                self.run_chunks(self.add, self.rows.shape[0])
        except BaseException as error:
            self.watcher.error, self.watcher.watch.next_poll = error, 0
        self.job = NULL
        if self.watcher.error is not None:
            return -INFINITY
        memset(sums.gradient, 0, size * sizeof(double))
        for chunk in range(self.rows.shape[0]):
            value += self.rows[chunk, 0]
            combine(size, 1, sums.gradient, 1, &self.rows[chunk, 1], sums.gradient)
        average_sums(&self.prepared.data, sums)
        return value / self.prepared.data.total


cdef double shared_mean_sums(void* context, const Sums* sums, bint marginal) noexcept nogil:
    with gil:
        return (<SharedSums> context).total(sums, marginal)
