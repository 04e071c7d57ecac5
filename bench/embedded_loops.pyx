# cython: language_level=3, boundscheck=False, wraparound=False
"""An embedder's loops, for bench_embedding.py: one call of a kernel for each unit of work."""

from cpython.pycapsule cimport PyCapsule_GetPointer

cimport dpp_ext

import numpy as np


def draw(str name, const double[:, ::1] K, ptrdiff_t count, bit_generator):
    """The mean size of the draws."""
    cdef ptrdiff_t n = K.shape[0], size = 0, total = 0, _
    cdef double[::1] work = np.empty(max(dpp_ext.sample_workspace(n), dpp_ext.sampler_workspace(n)))
    cdef double[::1] sampler = np.empty(dpp_ext.sampler_size(n))
    cdef int[::1] items = np.empty(n, np.intc)
    cdef dpp_ext.Generator* rng = <dpp_ext.Generator*> PyCapsule_GetPointer(
        bit_generator.capsule, "BitGenerator"
    )
    cdef bint prepared = name == "draw", checked = name == "sample"
    cdef int failed = 0
    with nogil:
        if prepared:
            dpp_ext.prepare_sampler(n, &K[0, 0], &sampler[0], len(sampler), &work[0], len(work))
        for _ in range(count):
            if prepared:
                failed |= dpp_ext.draw(&sampler[0], rng, &items[0], &size, &work[0], len(work))
            elif checked:
                failed |= dpp_ext.sample(n, &K[0, 0], rng, &items[0], &size, &work[0], len(work))
            else:
                failed |= dpp_ext.sample_unchecked(
                    n, &K[0, 0], rng, &items[0], &size, &work[0], len(work)
                )
            total += size
    assert not failed
    return total / count


def fit(const double[:, ::1] tables, ptrdiff_t n, bint local):
    """K for each table."""
    cdef double[:, :, ::1] K = np.empty((len(tables), n, n))
    cdef double[::1] work = np.empty(dpp_ext.fit_workspace(n, 0))
    cdef dpp_ext.FitOptions options = dpp_ext.FitOptions(local, False, False, 0, 0, 0)
    cdef dpp_ext.Data data = dpp_ext.Data(n, NULL, 0, NULL, NULL, NULL)
    cdef ptrdiff_t row
    with nogil:
        for row in range(len(tables)):
            data.table = &tables[row, 0]
            dpp_ext.fit(&data, &options, &K[row, 0, 0], NULL, &work[0], len(work))
    return np.asarray(K)
