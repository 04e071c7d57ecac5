"""The covariance of a maximum likelihood estimate, from the observed information.

In local coordinates a maximum on the boundary is an ordinary one, so the delta method applies
everywhere. With -n H = C C^T and J the derivatives of the entries, the covariance is R^T R for the
root R = C^-1 J. Coordinates that join two eigenvalues 0, or two eigenvalues 1, move no entry to
first order and are left out. So are those that join two blocks of K: the likelihood is even in the
links between blocks, so they have no covariance with the entries within.
"""

from libc.math cimport INFINITY, NAN, sqrt
from libc.string cimport memcpy

import numpy as np

from dpp_ext.fitting.coordinates cimport Coordinates, carve_local, evaluate
from dpp_ext.fitting.problem cimport Objective
from dpp_ext.fitting.spectrum cimport Spectrum, carve_spectrum, count_border, decompose
from dpp_ext.likelihood.sums cimport GRADIENT, MOMENTS
from dpp_ext.likelihood.observations cimport Observations, Prepared, sums_workspace
from dpp_ext.likelihood.tree cimport count_parts
from dpp_ext.likelihood.walk cimport take_table
from dpp_ext.linalg cimport lapack
from dpp_ext.linalg.components cimport label_components
from dpp_ext.linalg.dense cimport cholesky, dot
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.watch cimport Watcher, should_stop
from dpp_ext.workspace cimport carve, carved

cdef enum:
    # Items plus border rows: about 4 GB.
    LARGEST_MATRIX = 160

# Local curvatures are of order 1. Flat directions are given the first, and an entry whose
# own curvature then falls below the second is not determined.
cdef double LEAST_CURVATURE = 1e-12
cdef double FLAT = 1e-8
# A fit cannot tell a weaker correlation between two items from none.
cdef double WEAKEST_LINK = 1e-5
cdef double ROUNDING = 1e-14
# Each block's eigenvalues are moved by a multiple of this, so that no eigenvector mixes two blocks.
cdef double PARTING = 1e-12

cdef struct Delta:
    Coordinates local
    Spectrum spectrum
    bint of_ensemble
    # The coordinates that move K, and the root: that many rows, and a column for each entry.
    int n_free
    int* free
    double* root
    double* factor
    double* lengths
    double* variances
    double* scales
    double* parted
    # The diagonal of L + I.
    double* gains
    # The block of each item, and of each eigenvector.
    int* blocks
    int* owners


cdef void carve_delta(
    Delta* delta, const Objective* objective, Py_ssize_t size, double** cursor
) noexcept nogil:
    """`size` counts the border too; the usual room for any border is 16 times as large."""
    cdef Py_ssize_t n = objective.data.n_items, p = triangle(n), raw = triangle(size)
    cdef Coordinates* local = &delta.local
    carve_local(local, objective, GRADIENT, cursor)
    local.work = carve(
        cursor, sums_workspace(objective.data, size - n, MOMENTS) + 5 * size * (size + 1)
    )
    local.hessian = carve(cursor, raw * p)
    local.moments = carve(cursor, triangle(raw))
    local.raw_hessian = delta.root = carve(cursor, raw * raw)
    delta.factor = carve(cursor, p * p)
    delta.free = <int*> carve(cursor, p)
    delta.lengths = carve(cursor, p)
    delta.variances = carve(cursor, p)


cdef void carve_kernel(Delta* delta, Py_ssize_t n, double** cursor) noexcept nogil:
    carve_spectrum(&delta.spectrum, n, cursor)
    delta.scales = carve(cursor, n)
    delta.gains = carve(cursor, n)
    delta.parted = carve(cursor, n * n)
    delta.blocks = <int*> carve(cursor, n)
    delta.owners = <int*> carve(cursor, n)


cdef void take_kernel(Delta* delta, const double* K, int n_zeros, int n_ones) noexcept nogil:
    cdef Spectrum* spectrum = &delta.spectrum
    cdef int a, i, n = spectrum.n
    memcpy(delta.parted, K, n * n * sizeof(double))
    for i in range(n):
        delta.scales[i] = sqrt(sqrt(max(K[i * n + i] * (1 - K[i * n + i]), 0)))
    label_components(n, K, delta.scales, ROUNDING, delta.blocks)
    for i in range(n):
        delta.parted[i * n + i] += PARTING * delta.blocks[i]
    decompose(spectrum, delta.parted)
    for a in range(n):
        i = 0
        while i < n - 1 and 2 * n * spectrum.vectors[a * n + i] ** 2 < 1:
            i += 1
        delta.owners[a] = delta.blocks[i]
        spectrum.chances[a] = max(spectrum.chances[a] - PARTING * delta.blocks[i], 0)
        if a < n_zeros or a >= n - n_ones:
            spectrum.chances[a] = a >= n_zeros


cdef void differentiate_entries(Delta* delta) noexcept nogil:
    """List the free coordinates, and write J to the root."""
    cdef Py_ssize_t a, b, i, j, n = delta.spectrum.n
    cdef const double* S = delta.local.sines
    cdef const double* C = delta.local.cosines
    cdef const double* u
    cdef const double* v
    cdef double* out = delta.root
    cdef double stretch
    cdef int coordinate = -1
    delta.n_free = 0
    for a in range(n):
        for b in range(a, n):
            coordinate += 1
            stretch = (S[a] * C[b] + C[a] * S[b]) * (0.5 if a == b else 1)
            if stretch == 0 or delta.owners[a] != delta.owners[b]:
                continue
            if delta.of_ensemble:
                stretch /= C[a] * C[a] * C[b] * C[b]
            delta.free[delta.n_free] = coordinate
            delta.n_free += 1
            u, v = delta.spectrum.vectors + a * n, delta.spectrum.vectors + b * n
            for i in range(n):
                for j in range(i, n):
                    out[j - i] = stretch * (u[i] * v[j] + v[i] * u[j])
                out += n - i


cdef void gather_information(const Delta* delta, double* information) noexcept nogil:
    cdef Py_ssize_t c, d, m = delta.n_free, p = triangle(delta.spectrum.n)
    for c in range(m):
        for d in range(c + 1):
            information[c * m + d] = -delta.local.hessian[delta.free[c] * p + delta.free[d]]
        information[c * m + c] += LEAST_CURVATURE


cdef void factorise(int m, double* a) noexcept nogil:
    """Cholesky's method, taking a direction that does not curve downwards as flat."""
    cdef Py_ssize_t c, d
    for c in range(m):
        for d in range(c + 1):
            a[c * m + d] -= dot(d, a + c * m, a + d * m)
            if d == c:
                a[c * m + c] = sqrt(max(a[c * m + c], LEAST_CURVATURE))
            elif a[d * m + d] ** 2 > LEAST_CURVATURE * 1.5:
                a[c * m + d] /= a[d * m + d]
            else:
                a[c * m + d] = 0


cdef void sum_squares(const Delta* delta, double* sums) noexcept nogil:
    cdef Py_ssize_t row, entry, p = triangle(delta.spectrum.n)
    for entry in range(p):
        sums[entry] = 0
    for row in range(delta.n_free):
        for entry in range(p):
            sums[entry] += delta.root[row * p + entry] * delta.root[row * p + entry]


cdef double largest_variance(const Delta* delta, const double* K, int i, int j) noexcept nogil:
    """A standard error cannot exceed half the range of its entry of K, for the given diagonal.

    L's own is that times its slope; beyond the root of that slope, K's eigenvalue 1 is in reach.
    """
    cdef int n = delta.spectrum.n
    cdef double p = K[i * n + i], q = K[j * n + j]
    cdef double bound = 0.25 if i == j else min(p * q, (1 - p) * (1 - q))
    if not delta.of_ensemble:
        return bound
    cdef double slope = delta.gains[i] * delta.gains[j]
    return slope * min(bound * slope, 1)


cdef void mark_undetermined(Delta* delta, const double* K, double n_samples) noexcept nogil:
    """NaN for links between blocks, and for entries that are flat or stuck on the boundary."""
    cdef const Spectrum* spectrum = &delta.spectrum
    cdef int a, i, j, entry = 0, n = spectrum.n
    for i in range(n if delta.of_ensemble else 0):
        delta.gains[i] = 0
        for a in range(n):
            delta.gains[i] += spectrum.vectors[a * n + i] ** 2 / (1 - spectrum.chances[a])
    label_components(n, K, delta.scales, sqrt(WEAKEST_LINK), delta.blocks)
    for i in range(n):
        for j in range(i, n):
            if (
                delta.blocks[i] != delta.blocks[j]
                or not 0 < K[i * n + i] < 1
                or not delta.lengths[entry] > 1e-18 * K[i * n + i] * K[j * n + j]
                or not delta.lengths[entry] > FLAT * delta.variances[entry]
                or delta.variances[entry] > n_samples * largest_variance(delta, K, i, j)
            ):
                delta.variances[entry] = NAN
            entry += 1


cdef bint find_root(Delta* delta, const double* K) noexcept nogil:
    """The root and the variances for one sample; false if there are none."""
    cdef Coordinates* local = &delta.local
    cdef int n = delta.spectrum.n, p = triangle(n)
    if delta.of_ensemble and delta.spectrum.chances[n - 1] == 1:
        return False
    if not evaluate(local, &delta.spectrum, MOMENTS) > -INFINITY:
        return False
    differentiate_entries(delta)
    sum_squares(delta, delta.lengths)
    if delta.n_free:
        gather_information(delta, delta.factor)
        if not cholesky(delta.n_free, delta.factor):
            gather_information(delta, delta.factor)
            factorise(delta.n_free, delta.factor)
        lapack.trsm(False, False, delta.n_free, p, delta.factor, delta.n_free, delta.root, p)
    sum_squares(delta, delta.variances)
    mark_undetermined(delta, K, local.objective.data.total)
    return True


cdef object allocate_kernel(Delta* delta, Py_ssize_t n):
    cdef double* cursor = NULL
    if not 1 <= n <= LARGEST_MATRIX:
        raise ValueError(f"a covariance needs 1 to {LARGEST_MATRIX} items")
    carve_kernel(delta, n, &cursor)
    cdef double[::1] work = np.empty(carved(cursor))
    cursor = &work[0]
    carve_kernel(delta, n, &cursor)
    return work


cdef object allocate(Delta* delta, const Objective* objective, Py_ssize_t size):
    cdef double* cursor = NULL
    if size > LARGEST_MATRIX:
        raise ValueError(
            f"a covariance is limited to {LARGEST_MATRIX} items plus eigenvalues of K near 1, and "
            f"this fit has {size}; conf_int(entries=...) needs no covariance"
        )
    carve_delta(delta, objective, size, &cursor)
    cdef double[::1] work = np.empty(carved(cursor))
    cursor = &work[0]
    carve_delta(delta, objective, size, &cursor)
    return work


def covariance_root(
    Prepared prepared not None, const double[:, ::1] K not None, int n_zeros, int n_ones,
    int condition, bint of_ensemble,
):
    """R, with a column for each entry of the upper triangle of L or K; NaN if not determined."""
    cdef Py_ssize_t n = prepared.data.n_items, p = triangle(n)
    if K.shape[0] != n or K.shape[1] != n or not np.isfinite(K).all():
        raise ValueError(f"K must be finite and {n} by {n}")
    cdef Objective objective = Objective(&prepared.data, condition, NULL, NULL)
    cdef Delta delta
    cdef bint found
    delta.of_ensemble = of_ensemble
    _kernel = allocate_kernel(&delta, n)
    take_kernel(&delta, &K[0, 0], n_zeros, n_ones)
    _work = allocate(
        &delta, &objective, n if prepared.data.table != NULL else n + count_border(&delta.spectrum)
    )
    with nogil:
        found = find_root(&delta, &K[0, 0])
    if not (found and delta.n_free):
        return np.full((1, p), NAN)
    root = np.asarray(<double[:delta.n_free, :p]> delta.root) / sqrt(prepared.data.total)
    root[:, np.isnan(<double[:p]> delta.variances)] = NAN
    return root


def table_variances(
    const double[:, ::1] tables not None, const double[:, :, ::1] K not None,
    const int[:] n_zeros not None, const int[:] n_ones not None, int condition, bint of_ensemble,
):
    """The variances of each table's entries, m by p. A row whose n_zeros is negative is NaN."""
    cdef Py_ssize_t row, i, n = K.shape[1], p = triangle(n), m = tables.shape[0]
    count_parts(n)
    if not (
        m == K.shape[0] == n_zeros.shape[0] == n_ones.shape[0]
        and K.shape[2] == n and tables.shape[1] == <Py_ssize_t> 1 << n
    ):
        raise ValueError("the tables and the kernels do not match in shape")
    variances = np.full((m, p), NAN)
    if not m:
        return variances
    cdef double[:, ::1] out = variances
    cdef Observations data
    cdef Objective objective = Objective(&data, condition, NULL, NULL)
    cdef Delta delta
    cdef Watcher watcher = Watcher()
    data.n_items, data.largest, data.table = n, n, &tables[0, 0]
    delta.of_ensemble = of_ensemble
    _kernel = allocate_kernel(&delta, n)
    _work = allocate(&delta, &objective, n)
    with nogil:
        for row in range(m):
            if should_stop(&watcher.watch):
                break
            if n_zeros[row] < 0 or not dot(n * n, &K[row, 0, 0], &K[row, 0, 0]) < INFINITY:
                continue
            if not take_table(&data, &tables[row, 0]):
                continue
            take_kernel(&delta, &K[row, 0, 0], n_zeros[row], n_ones[row])
            if find_root(&delta, &K[row, 0, 0]):
                for i in range(p):
                    out[row, i] = delta.variances[i] / data.total
    watcher.raise_if_stopped()
    return variances
