# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Track a kernel that changes at each step: sample and refit, all without the GIL.

    python setup.py build_ext --inplace
    python -c "import simulation; print(simulation.run()['estimates'][-1])"
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport exp, sin
from libc.string cimport memcpy, memset

cimport dpp_ext

import numpy as np

cdef enum:
    N = 5

# Old draws fade by this factor at each step.
cdef double MEMORY = 0.9


cdef struct Simulation:
    dpp_ext.Generator* rng
    double* work
    ptrdiff_t n_work
    double K[N * N]
    double table[1 << N]
    double estimate[N * N]


cdef dpp_ext.Status move(Simulation* state, int step) noexcept nogil:
    """Particles sway on a line, and repel more when they are close."""
    cdef double x[N]
    cdef double L[N * N]
    cdef int i, j
    for i in range(N):
        x[i] = 0.5 * i + 0.2 * sin(0.02 * step + 2 * i)
    for i in range(N):
        for j in range(N):
            L[i * N + j] = 2 * exp(-(x[i] - x[j]) * (x[i] - x[j]))
    return dpp_ext.marginal_kernel(N, L, state.K, state.work, state.n_work)


cdef dpp_ext.Status observe(Simulation* state, int n_draws) noexcept nogil:
    cdef int items[N]
    cdef ptrdiff_t size, i, subset, _
    cdef dpp_ext.Status status
    for subset in range(1 << N):
        state.table[subset] *= MEMORY
    for _ in range(n_draws):
        status = dpp_ext.sample(N, state.K, state.rng, items, &size, state.work, state.n_work)
        if status != dpp_ext.OK:
            return status
        subset = 0
        for i in range(size):
            subset |= 1 << items[i]
        state.table[subset] += 1
    return dpp_ext.OK


cdef dpp_ext.Status refit(Simulation* state, bint search) noexcept nogil:
    """Search for the global maximum, or just climb from the last estimate."""
    cdef dpp_ext.Data data = dpp_ext.Data(N, &state.table[0], 0, NULL, NULL, NULL)
    cdef dpp_ext.FitOptions options = dpp_ext.FitOptions(
        local=not search, from_start=not search, nonempty=False, max_iter=0, effort=0, seed=0
    )
    return dpp_ext.fit(&data, &options, state.estimate, NULL, state.work, state.n_work)


def run(int n_steps=100, int n_draws=500, seed=0):
    """The true K, the faded counts and the estimate of K, at each step."""
    cdef double[:, :, ::1] truths = np.empty((n_steps, N, N))
    cdef double[:, :, ::1] estimates = np.empty((n_steps, N, N))
    cdef double[:, ::1] tables = np.zeros((n_steps, 1 << N))
    cdef double[::1] work = np.empty(
        max(dpp_ext.convert_workspace(N), dpp_ext.sample_workspace(N), dpp_ext.fit_workspace(N, 0))
    )
    bit_generator = np.random.PCG64(seed)
    cdef Simulation state
    state.rng = <dpp_ext.Generator*> PyCapsule_GetPointer(bit_generator.capsule, "BitGenerator")
    state.work, state.n_work = &work[0], work.shape[0]
    memset(state.table, 0, sizeof(state.table))

    cdef dpp_ext.Status status = dpp_ext.OK
    cdef int step
    with nogil:
        for step in range(n_steps):
            status = move(&state, step)
            if status == dpp_ext.OK:
                status = observe(&state, n_draws)
            if status == dpp_ext.OK:
                status = refit(&state, step % 10 == 0)
            if status != dpp_ext.OK:
                break
            memcpy(&truths[step, 0, 0], state.K, sizeof(state.K))
            memcpy(&tables[step, 0], state.table, sizeof(state.table))
            memcpy(&estimates[step, 0, 0], state.estimate, sizeof(state.estimate))
    if status != dpp_ext.OK:
        raise RuntimeError(f"step {step}: {dpp_ext.status_message(status).decode()}")
    return {
        "truths": np.asarray(truths),
        "tables": np.asarray(tables),
        "estimates": np.asarray(estimates),
    }
