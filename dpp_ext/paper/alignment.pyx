"""The signs d that bring D L D nearest to R, by Russian doll search.

With W_ij = L_ij R_ij, signs cost the sum of |W_ij| over the pairs with d_i d_j W_ij < 0. The items
from k on are solved for each k, last to first, and each answer is a bound in the next search.
"""

from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

import numpy as np

from dpp_ext.watch cimport Watch, Watcher, should_stop
from dpp_ext.workspace cimport carve

# The search recurses this deep.
MAX_ITEMS = 1000
# Up to 24 items, even a search that prunes nothing does less work than this.
cdef int64_t WORK_LIMIT = 1 << 28
cdef int64_t WORK_BETWEEN_POLLS = 1 << 18

cdef struct Search:
    int n
    double* W
    # Level k, item j: what d_j = +1 and d_j = -1 would cost against the signs of items before k.
    double* plus
    double* minus
    # The least cost among the items from k on.
    double* least
    double* trial
    double* best
    double best_cost
    int first
    int64_t work_left
    int64_t next_poll
    Watch* watch


cdef void descend(Search* search, int k, double sign, double cost) noexcept nogil:
    """Give item k this sign, where the items before it cost `cost` among themselves."""
    cdef int j, n = search.n
    cdef const double* row = search.W + k * n
    cdef double* plus = search.plus + k * n
    cdef double* minus = search.minus + k * n
    cdef double link, bound = 0
    cost += plus[k] if sign > 0 else minus[k]
    if not cost + search.least[k + 1] < search.best_cost or search.work_left < 0:
        return
    search.trial[k] = sign
    if k == n - 1:
        search.best_cost = cost
        memcpy(
            search.best + search.first, search.trial + search.first,
            (n - search.first) * sizeof(double),
        )
        return
    search.work_left -= n - k + 4
    if search.work_left < search.next_poll:
        search.next_poll -= WORK_BETWEEN_POLLS
        if should_stop(search.watch):
            search.work_left = -1
    for j in range(k + 1, n):
        link = sign * row[j]
        plus[n + j] = plus[j] + (fabs(link) - link) / 2
        minus[n + j] = minus[j] + (fabs(link) + link) / 2
        bound += min(plus[n + j], minus[n + j])
    if cost + bound + search.least[k + 1] < search.best_cost:
        sign = 1 if plus[n + k + 1] <= minus[n + k + 1] else -1
        descend(search, k + 1, sign, cost)
        descend(search, k + 1, -sign, cost)


cdef bint solve(Search* search) noexcept nogil:
    """Leaves signs in `best`, with the first positive. True if they are proved the best."""
    cdef int j, k, n = search.n
    cdef double link, if_plus, if_minus
    search.work_left, search.next_poll = WORK_LIMIT, WORK_LIMIT - WORK_BETWEEN_POLLS
    search.least[n] = 0
    for k in range(n - 1, -1, -1):
        if_plus = if_minus = 0
        for j in range(k + 1, n):
            link = search.best[j] * search.W[k * n + j]
            if_plus += (fabs(link) - link) / 2
            if_minus += (fabs(link) + link) / 2
        search.best[k] = 1 if if_plus <= if_minus else -1
        search.first, search.best_cost = k, search.least[k + 1] + min(if_plus, if_minus)
        memset(search.plus + k * n, 0, n * sizeof(double))
        memset(search.minus + k * n, 0, n * sizeof(double))
        descend(search, k, 1, 0)
        search.least[k] = search.best_cost
    for k in range(n - 1, -1, -1):
        search.best[k] *= search.best[0]
    return search.work_left >= 0


cdef double scale_of(int count, const double* entries) noexcept nogil:
    """What to multiply by so that products stay in range; NaN unless every entry is finite."""
    cdef double largest = 1e-300
    cdef bint is_finite = True
    cdef int i
    for i in range(count):
        largest = max(largest, fabs(entries[i]))
        is_finite &= fabs(entries[i]) < INFINITY
    return 1 / largest if is_finite else NAN


cdef bint weigh_pairs(
    Search* search, const double* L, const double* R, double* signs
) noexcept nogil:
    """Begin a search whose answer goes to `signs`; false if an entry is not finite."""
    cdef int i, j, n = search.n
    cdef double l_scale = scale_of(n * n, L), r_scale = scale_of(n * n, R)
    search.best = signs
    for i in range(n):
        signs[i] = 1
        for j in range(i + 1, n):
            search.W[i * n + j] = (
                (L[i * n + j] * l_scale + L[j * n + i] * l_scale) * (R[i * n + j] * r_scale)
            )
    return l_scale > 0 and r_scale > 0


cdef double distance_at_best(Search* search, const double* L, const double* R) noexcept nogil:
    """Overwrites W."""
    cdef int i, j, n = search.n
    cdef double scale, total = 0
    for i in range(n):
        for j in range(n):
            search.W[i * n + j] = L[i * n + j] * search.best[i] * search.best[j] - R[i * n + j]
    scale = scale_of(n * n, search.W)
    for i in range(n * n):
        total += (search.W[i] * scale) * (search.W[i] * scale)
    return sqrt(total) / scale


cdef void carve_search(Search* search, int n, Watch* watch, double* work) noexcept nogil:
    search.n, search.watch = n, watch
    search.W, search.plus = carve(&work, n * n), carve(&work, n * n)
    search.minus = carve(&work, n * n)
    search.trial, search.least = work, work + n


cdef void nearest_signs(
    int n, const double* L, const double* R, double* signs, double* work
) noexcept nogil:
    cdef Search search
    carve_search(&search, n, NULL, work)
    if weigh_pairs(&search, L, R, signs):
        solve(&search)


def best_signs(const double[:, :, ::1] L not None, const double[:, ::1] R not None, report=None):
    """For each of a stack of matrices: the signs, and the distance they leave; and whether all are
    proved the best. A matrix that is not finite gets ones, and NaN."""
    cdef Py_ssize_t index, n = R.shape[0]
    if not 1 <= n == R.shape[1] == L.shape[1] == L.shape[2] <= MAX_ITEMS:
        raise ValueError(f"the matrices must be square and alike, with 1 to {MAX_ITEMS} rows")
    results = np.empty((L.shape[0], n + 1))
    cdef double[:, ::1] out = results
    cdef double[::1] work = np.empty(signs_workspace(n))
    cdef Watcher watcher = Watcher(report)
    cdef Search search
    cdef bint proved = True
    carve_search(&search, n, &watcher.watch, &work[0])
    with nogil:
        for index in range(L.shape[0]):
            if index % 16 == 15 and should_stop(search.watch):
                break
            if weigh_pairs(&search, &L[index, 0, 0], &R[0, 0], &out[index, 0]):
                proved &= solve(&search)
                out[index, n] = distance_at_best(&search, &L[index, 0, 0], &R[0, 0])
            else:
                out[index, n] = NAN
    watcher.raise_if_stopped()
    return results[:, :n], results[:, n], proved
