# A prepared sampler in one block of doubles, with no pointers in it: a header, then its arrays.

from libc.float cimport DBL_EPSILON
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from dpp_ext.fitting.spectrum cimport Spectrum, carve_spectrum, decompose
from dpp_ext.likelihood.minors cimport all_probabilities, minors_workspace
from dpp_ext.linalg.eigen cimport eigen_workspace
from dpp_ext.linalg.hermitian cimport heevd, heevd_workspace
from dpp_ext.sampling.alias cimport fill_aliases, sample_aliases
from dpp_ext.sampling.bernoulli cimport Trials, fill_hazards, run_trials
from dpp_ext.sampling.common cimport bitgen_t
from dpp_ext.sampling.projection cimport fill_cumulative, projection_workspace, sample_projection
from dpp_ext.sampling.projection_kernels cimport Basis
from dpp_ext.sampling.sequential cimport sample_sequential, sequential_workspace
from dpp_ext.workspace cimport carve

cdef enum:
    # The table then takes half a megabyte, and a millisecond to make.
    LARGEST_BY_TABLE = 16
    HEADER = 4

# Arbitrary, so that memory which was never prepared is recognised.
cdef enum Method:
    BY_TABLE = 0x44505031
    BY_PIVOTS
    BY_SPECTRUM
    BY_COMPLEX_SPECTRUM

cdef struct Header:
    int64_t method
    int64_t n
    int64_t rank
    int64_t workspace


cdef inline Py_ssize_t prepared_size(Py_ssize_t n) noexcept nogil:
    return HEADER + (<Py_ssize_t> 1 << n) if n <= LARGEST_BY_TABLE else spectral_size(n, 1)


cdef inline Py_ssize_t spectral_size(Py_ssize_t n, Py_ssize_t parts) noexcept nogil:
    return HEADER + 2 * n + 1 + (parts + 1) * n * n


cdef inline Py_ssize_t spectral_workspace(Py_ssize_t n, Py_ssize_t parts) noexcept nogil:
    """For a draw, at any rank."""
    return n + max(projection_workspace(n, n, parts), projection_workspace(n, n - 1, parts))


cdef inline Py_ssize_t prepared_workspace(Py_ssize_t n) noexcept nogil:
    if n <= LARGEST_BY_TABLE:
        return (<Py_ssize_t> 2 << n) + minors_workspace(n)
    return max(n * n + n + eigen_workspace(n), spectral_workspace(n, 1), sequential_workspace(n))


cdef inline Py_ssize_t complex_workspace(Py_ssize_t n) noexcept nogil:
    return max(2 * n * n + n + heevd_workspace(n), spectral_workspace(n, 2))


cdef inline void prepare(int n, const double* K, double* sampler, double* work) noexcept nogil:
    cdef Header* header = <Header*> sampler
    cdef Spectrum spectrum
    cdef double mean_size = 0
    cdef int i
    for i in range(n):
        mean_size += K[i * n + i]
    header[0] = Header(BY_TABLE, n, n, prepared_workspace(n))
    if n <= LARGEST_BY_TABLE:
        prepare_table(n, K, <uint64_t*> (sampler + HEADER), work)
    elif 3 * min(mean_size, n - mean_size) > n:
        header.method = BY_PIVOTS
        memcpy(sampler + HEADER, K, n * n * sizeof(double))
    else:
        header.method = BY_SPECTRUM
        carve_spectrum(&spectrum, n, &work)
        decompose(&spectrum, K)
        header.rank = keep_spectrum(n, 1, spectrum.chances, spectrum.vectors, sampler + HEADER)


cdef inline bint prepare_complex(
    int n, const double* K, double* sampler, double* work
) noexcept nogil:
    """False if LAPACK fails. A kernel and its conjugate give the same draws."""
    cdef double* vectors = carve(&work, 2 * n * n)
    cdef double* chances = carve(&work, n)
    cdef int i
    memcpy(vectors, K, 2 * n * n * sizeof(double))
    if heevd(n, vectors, chances, work):
        return False
    for i in range(n):
        chances[i] = min(max(chances[i], 0.0), 1.0)
    cdef int rank = keep_spectrum(n, 2, chances, vectors, sampler + HEADER)
    (<Header*> sampler)[0] = Header(BY_COMPLEX_SPECTRUM, n, rank, spectral_workspace(n, 2))
    return True


cdef inline void prepare_table(
    int n, const double* K, uint64_t* aliases, double* work
) noexcept nogil:
    cdef Py_ssize_t i, size = <Py_ssize_t> 1 << n
    cdef double* weights = carve(&work, size)
    cdef double total = 0
    all_probabilities(n, K, weights, work)
    for i in range(size):
        weights[i] = max(weights[i], 0.0)
        total += weights[i]
    for i in range(size):
        weights[i] *= size / total
    fill_aliases(weights, n, <int*> work, aliases)


cdef inline void point_into(
    const double* arrays, Py_ssize_t n, Py_ssize_t rank, Py_ssize_t parts, Trials* trials,
    Basis* basis,
) noexcept nogil:
    cdef const double* vectors = arrays + 2 * rank + 1
    trials[0] = Trials(rank, arrays, arrays + rank)
    basis[0] = Basis(n, rank, parts, vectors, vectors + parts * n * rank)


cdef inline int keep_spectrum(
    Py_ssize_t n, Py_ssize_t parts, double* chances, const double* rows, double* arrays
) noexcept nogil:
    """From ascending eigenvalues and a row for each. Returns the number of eigenvectors kept."""
    cdef Trials trials
    cdef Basis basis
    cdef Py_ssize_t first = 0, i, j, part
    while first < n and chances[first] <= n * DBL_EPSILON * chances[n - 1]:
        chances[first] = 0
        first += 1
    # With every vector, a draw of most of the items is made from those left out.
    if 2 * first < n:
        first = 0
    point_into(arrays, n, n - first, parts, &trials, &basis)
    memcpy(arrays, chances + first, trials.n * sizeof(double))
    fill_hazards(trials.chances, trials.n, <double*> trials.hazards)
    cdef double* columns = <double*> basis.vectors
    rows += first * n * parts
    for i in range(n):
        for j in range(trials.n):
            for part in range(parts):
                columns[(i * trials.n + j) * parts + part] = rows[(j * n + i) * parts + part]
    fill_cumulative(&basis)
    return trials.n


cdef inline bint is_prepared(const double* sampler) noexcept nogil:
    return sampler != NULL and BY_TABLE <= (<const Header*> sampler).method <= BY_COMPLEX_SPECTRUM


cdef inline Py_ssize_t draw_prepared(
    const double* sampler, bitgen_t* rng, int* out, double* work
) noexcept nogil:
    cdef const Header* header = <const Header*> sampler
    cdef Trials trials
    cdef Basis basis
    if header.method == BY_TABLE:
        return sample_aliases(<const uint64_t*> (sampler + HEADER), header.n, rng, out)
    if header.method == BY_PIVOTS:
        return sample_sequential(sampler + HEADER, header.n, 1, rng, work, out, NULL)
    cdef Py_ssize_t parts = 2 if header.method == BY_COMPLEX_SPECTRUM else 1
    point_into(sampler + HEADER, header.n, header.rank, parts, &trials, &basis)
    cdef Py_ssize_t k = run_trials(&trials, False, rng, <int*> work)
    return sample_projection(&basis, <int*> work, k, rng, work + header.n, out, NULL)
