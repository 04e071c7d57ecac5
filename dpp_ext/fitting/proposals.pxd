from libc.stdint cimport uint64_t

from dpp_ext.fitting.maxima cimport Maxima
from dpp_ext.fitting.problem cimport Objective
from dpp_ext.fitting.spectrum cimport Spectrum
from dpp_ext.fitting.starts cimport Moments
from dpp_ext.watch cimport Watch

cdef struct Proposal:
    # The noise that the start needs; 0 if its signs have been tried before.
    double shake
    # Made from the data alone, and not from a maximum.
    bint is_fresh

cdef struct Proposer:
    Moments moments
    bint is_nonempty
    uint64_t random
    int count
    # Given a nonempty set: P(empty) for independent items with the frequencies seen.
    double independent_empty_share
    # Sign patterns already tried, each in the slot that its hash picks.
    uint64_t* tried
    double* work

cdef void carve_proposer(
    Proposer* proposer, const Objective* objective, double** cursor
) noexcept nogil

# Measure the moments, seed the noise, and write each item's frequency.
cdef void begin_proposing(Proposer* proposer, uint64_t seed, double* frequencies) noexcept nogil

# Write the next start to K.
cdef Proposal propose(
    Proposer* proposer, const Maxima* maxima, double* K, Watch* watch
) noexcept nogil

# Learn from a maximum that has been found; `spectrum` is workspace.
cdef void take_note(
    Proposer* proposer, const double* K, bint is_best, Spectrum* spectrum
) noexcept nogil
