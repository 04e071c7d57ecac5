# Independent Bernoulli trials, which choose the eigenvectors of a spectral draw.

from libc.math cimport expm1, log, log1p

from dpp_ext.sampling.common cimport bitgen_t, uniform


cdef struct Trials:
    Py_ssize_t n
    const double* chances
    # n + 1 running sums of -log(1 - chance), from `fill_hazards`.
    const double* hazards


cdef inline void fill_hazards(const double* chances, Py_ssize_t n, double* hazards) noexcept nogil:
    cdef Py_ssize_t i
    hazards[0] = 0
    for i in range(n):
        # No exponential made from 53 bits reaches 40, so that is certainty.
        hazards[i + 1] = hazards[i] + (-log1p(-chances[i]) if chances[i] < 1 else 40)


cdef inline Py_ssize_t first_beyond(
    const Trials* trials, Py_ssize_t start, double level
) noexcept nogil:
    """The first trial from `start` on that takes the hazard above `level`; n if none does."""
    cdef Py_ssize_t span = trials.n + 1 - start, half
    while span > 1:
        half = span >> 1
        start += half & -<Py_ssize_t> (trials.hazards[start + half] <= level)
        span -= half
    return start


cdef inline Py_ssize_t run_trials(
    const Trials* trials, bint nonempty, bitgen_t* rng, int* out
) noexcept nogil:
    """List the trials that succeed; `out` has room for all.

    With `nonempty`, given that at least one does, which must be possible. Where successes are
    rare, the failures between them are skipped by an exponential waiting time.
    """
    cdef Py_ssize_t n = trials.n, count = 0, position = 0, i
    cdef double total = trials.hazards[n]
    if nonempty:
        position = n
        while position == n:
            position = first_beyond(trials, 0, -log1p(uniform(rng) * expm1(-total)))
        out[0] = position
        count = 1
        position += 1
    if 16 * (total + 1) > n:
        for i in range(position, n):
            out[count] = i
            count += uniform(rng) < trials.chances[i]
        return count
    while position < n:
        position = first_beyond(trials, position, trials.hazards[position] - log(1 - uniform(rng)))
        if position < n:
            out[count] = position
            count += 1
        position += 1
    return count


cdef inline void run_exactly(
    const double* chances, Py_ssize_t n, Py_ssize_t k, bitgen_t* rng, int* out
) noexcept nogil:
    """List k of n trials. chances[i, j] is that of trial i when j + 1 more must succeed."""
    cdef Py_ssize_t needed = k, i = 0
    while needed:
        out[k - needed] = i
        needed -= (uniform(rng) < chances[i * k + needed - 1]) | (needed == n - i)
        i += 1
