"""The method of moments, which starts the search, and the paper's frequency estimator (6.2, 6.3).

Minors of one and two items give the diagonal of A and the squares of its other entries. Those of
cycles give the signs. Items are signed one at a time, the most strongly linked first. The
triangles through the new item vote on its row, each weighted by how much it can tell. Where no
triangle ties one of its links to another, a shortest cycle through the two does.
"""

from libc.math cimport NAN, copysign, fabs, sqrt
from libc.string cimport memcpy, memset

from dpp_ext.fitting.problem cimport COMPUTED, DIVERGED, INTERRUPTED
from dpp_ext.likelihood.walk cimport count_entries, holds, members_at, weight_at
from dpp_ext.watch cimport should_stop
from dpp_ext.workspace cimport carve

# Relative to A_ii A_jj, a square this small is what rounding leaves of zero.
cdef double ROUNDING = 3e-14
# An entry is a link if its square is this many standard errors; in exact data, above this size.
cdef double SIGNIFICANT = 3
cdef double EXACT_LINK = 1e-11

# After this many, entries that are lost in the noise take the votes so far and cast none.
cdef int ENOUGH_VOTERS = 16

# An item's part in the row being signed. Those that wait are taken in descending order.
cdef enum:
    SIGNED
    UNLINKED
    LINKED
    IN_TRIANGLE


cdef void carve_minors(
    Minors* minors, const Observations* data, bint of_marginal, double** cursor
) noexcept nogil:
    cdef Py_ssize_t n = data.n_items
    minors.data, minors.of_marginal = data, of_marginal
    minors.sums = carve(cursor, count_entries(data) if of_marginal and data.table != NULL else 0)
    minors.pairs = carve(cursor, n * n)
    minors.squares, minors.triples = carve(cursor, n * n), carve(cursor, n * n)
    minors.spreads, minors.votes = carve(cursor, n), carve(cursor, n)
    minors.factors = carve(cursor, n)
    minors.order, minors.states = <int*> carve(cursor, n), <int*> carve(cursor, n)
    minors.parents, minors.queue = <int*> carve(cursor, n), <int*> carve(cursor, n)


cdef void sum_over_supersets(int n, double* table) noexcept nogil:
    cdef Py_ssize_t run, s, length
    cdef double* low
    cdef int item
    for item in range(n):
        length = <Py_ssize_t> 1 << item
        for run in range(<Py_ssize_t> 1 << (n - 1 - item)):
            low = table + 2 * run * length
            for s in range(length):
                low[s] += low[s + length]


cdef void find_unit(Minors* minors) noexcept nogil:
    cdef const Observations* data = minors.data
    cdef Py_ssize_t s
    minors.table, minors.unit, minors.unseen = data.table, 0, 0
    if data.table == NULL:
        for s in range(data.sets.count):
            if minors.of_marginal or data.sets.indptr[s] == data.sets.indptr[s + 1]:
                minors.unit += weight_at(data, s)
        return
    if minors.of_marginal:
        memcpy(minors.sums, data.table, count_entries(data) * sizeof(double))
        sum_over_supersets(data.n_items, minors.sums)
        minors.table = minors.sums
    minors.unit = minors.table[0]


cdef void count_through(const Minors* minors, int v, double* counts) noexcept nogil:
    """The lower triangle of the minors of {i, j, v}, times the unit; v is -1 for no third item."""
    cdef const Observations* data = minors.data
    cdef int i, j, size, n = data.n_items, bit = 0
    cdef const int* members
    cdef Py_ssize_t s
    cdef double weight
    cdef double* row
    if minors.table != NULL:
        bit = 0 if v < 0 else 1 << v
        for i in range(n):
            for j in range(i + 1):
                counts[i * n + j] = minors.table[1 << i | 1 << j | bit]
        return
    for i in range(n):
        memset(counts + i * n, 0, (i + 1) * sizeof(double))
    for s in range(data.sets.count):
        members = members_at(data, s, &size, NULL)
        if not minors.of_marginal and (size > 2 if v < 0 else size != 3):
            continue
        if v >= 0 and not holds(data, s, v):
            continue
        weight = weight_at(data, s)
        for i in range(size):
            row = counts + members[i] * n
            for j in range(i + (minors.of_marginal or size == 1)):
                row[members[j]] += weight


cdef void count_minors(Minors* minors) noexcept nogil:
    find_unit(minors)
    count_through(minors, -1, minors.pairs)


cdef void count_triples(Minors* minors, int v) noexcept nogil:
    count_through(minors, v, minors.triples)


cdef void suppose_empty_share(Minors* minors, double share) noexcept nogil:
    minors.unit = minors.data.total / (1 - share)
    minors.unseen = share * minors.unit


cdef void measure_sizes(Minors* minors, double* A) noexcept nogil:
    cdef int i, j, n = minors.data.n_items
    cdef double* squares = minors.squares
    cdef double a, product, square
    for i in range(n):
        a = A[i * n + i] = squares[i * n + i] = minors.pairs[i * n + i] / minors.unit
        # The variance of a square is about the product of two spreads, over the unit.
        minors.spreads[i] = max(a * (1 - a if minors.of_marginal else 1 + a), 1e-100)
        for j in range(i):
            product = a * A[j * n + j]
            square = squares[i * n + j] = product - minors.pairs[i * n + j] / minors.unit
            squares[j * n + i] = square
            A[i * n + j] = A[j * n + i] = sqrt(square) if square > ROUNDING * product else 0


cdef void measure_noise(Minors* minors) noexcept nogil:
    """Exact probabilities, at whatever scale, give themselves away: their triangles agree with
    their squares."""
    cdef int i, j, n = minors.data.n_items, v = minors.order[0]
    cdef const double* S = minors.squares
    cdef double scale, gap
    minors.is_exact = True
    count_triples(minors, v)
    for i in range(n):
        for j in range(i if i != v else 0):
            scale = S[i * n + i] * S[j * n + j] * S[v * n + v]
            gap = triangle_of(minors, v, i, j) ** 2 - 4 * S[i * n + j] * S[v * n + i] * S[v * n + j]
            minors.is_exact &= j == v or fabs(gap) <= EXACT_LINK * scale * scale
    # Weights that add up to 1 say nothing of the sample's size.
    minors.is_exact |= minors.data.total < 2
    minors.threshold = EXACT_LINK if minors.is_exact else SIGNIFICANT / sqrt(minors.unit)
    for i in range(n):
        minors.spreads[i] = sqrt(minors.spreads[i])
        if minors.is_exact:
            minors.spreads[i] = max(S[i * n + i], 1e-50)


cdef inline bint is_link(const Minors* minors, int i, int j) noexcept nogil:
    cdef double square = minors.squares[i * minors.data.n_items + j]
    return square > minors.threshold * minors.spreads[i] * minors.spreads[j]


cdef void order_by_strength(Minors* minors) noexcept nogil:
    """Prim's order, from the item with the most to tell."""
    cdef int i, j, at, best, n = minors.data.n_items
    cdef int* order = minors.order
    cdef double* pull = minors.votes
    cdef double* scales = minors.factors
    for i in range(n):
        order[i], pull[i], scales[i] = i, 0, 1 / sqrt(minors.spreads[i])
    for i in range(n):
        for j in range(n):
            pull[i] += (i != j) * max(minors.squares[i * n + j], 0.0) * scales[i] * scales[j]
    for at in range(n):
        best = at
        for j in range(at + 1, n):
            if pull[order[j]] > pull[order[best]]:
                best = j
        order[at], order[best] = order[best], order[at]
        i = order[at]
        for j in range(n):
            pull[j] = max(pull[j] if at else 0.0, minors.squares[i * n + j] * scales[i] * scales[j])


cdef double hollow_minor(Minors* minors, const int* cycle, int length) noexcept nogil:
    """The determinant of A on these items with its diagonal zeroed; for K, a central moment."""
    cdef const Observations* data = minors.data
    cdef int i, size, n = data.n_items
    cdef const int* members
    cdef double a, term, total = minors.unseen, absent = 1
    cdef Py_ssize_t s
    for i in range(n):
        minors.factors[i] = minors.of_marginal
    for i in range(length):
        a = minors.squares[cycle[i] * (n + 1)]
        absent *= -a
        minors.factors[cycle[i]] = minors.of_marginal - 1 / a
    for s in range(count_entries(data)):
        term = weight_at(data, s)
        members = members_at(data, s, &size, minors.parents)
        for i in range(size):
            term *= minors.factors[members[i]]
        total += term
    return absent * total / minors.unit


cdef int find_cycle(Minors* minors, int n_placed) noexcept nogil:
    """A shortest path from a link of the new item that has its sign to one that has none, by
    breadth-first search. Returns its length, or 0, and leaves it in `queue`, last item first."""
    cdef int i, at, u, w, head = 0, tail = 0, v = minors.order[n_placed]
    for at in range(n_placed):
        u = minors.order[at]
        minors.parents[u] = -1
        if minors.states[u] == SIGNED and is_link(minors, v, u):
            minors.parents[u], minors.queue[tail] = v, u
            tail += 1
    while head < tail:
        u = minors.queue[head]
        head += 1
        for at in range(n_placed):
            w = minors.order[at]
            if minors.parents[w] >= 0 or not is_link(minors, u, w):
                continue
            minors.parents[w], minors.queue[tail] = u, w
            tail += 1
            if minors.states[w] == LINKED:
                i = 0
                while w != v:
                    minors.queue[i], w = w, minors.parents[w]
                    i += 1
                return i
    return 0


cdef int vote_by_cycle(Minors* minors, const double* A, int n_placed) noexcept nogil:
    """Adds the vote of one cycle without chords. Returns the item voted on, or -1."""
    cdef int i, n = minors.data.n_items, length = find_cycle(minors, n_placed) + 1
    cdef int* cycle = minors.queue
    cdef double entry, product = 1, noise = 1, evidence
    cdef double[2] matchings = [1, 1]
    if length == 1:
        return -1
    cycle[length - 1] = minors.order[n_placed]
    for i in range(length):
        entry = A[cycle[i] * n + cycle[(i + 1) % length]]
        product *= entry
        matchings[i % 2] *= entry * entry
        noise *= minors.spreads[cycle[i]]
    # A cycle that is lost in the noise is not worth a pass over the data.
    if minors.is_exact or 8 * fabs(product) * sqrt(minors.unit) > noise:
        evidence = hollow_minor(minors, cycle, length)
        if length % 2 == 0:
            evidence = (matchings[0] + matchings[1]) * (-1 if length % 4 else 1) - evidence
        minors.votes[cycle[0]] += (evidence / noise) * (product / noise)
    return cycle[0]


cdef int next_to_sign(const Minors* minors, int n_placed) noexcept nogil:
    cdef int at, u, best = minors.order[0]
    for at in range(1, n_placed):
        u = minors.order[at]
        if minors.states[u] > minors.states[best] or (
            minors.states[u] == minors.states[best]
            and fabs(minors.votes[u]) > fabs(minors.votes[best])
        ):
            best = u
    return best


cdef void sign_row(Minors* minors, double* A, int n_placed, Watch* watch) noexcept nogil:
    """Sign the entries between the next item, v, and those placed before it."""
    cdef int at, step, w, n = minors.data.n_items, v = minors.order[n_placed], u = minors.order[0]
    cdef const double* spreads = minors.spreads
    cdef double* row = A + v * n
    cdef double noise
    count_triples(minors, v)
    for at in range(n_placed):
        w = minors.order[at]
        minors.votes[w], minors.states[w] = 0, LINKED if is_link(minors, v, w) else UNLINKED
        if row[w] * row[w] * spreads[u] > row[u] * row[u] * spreads[w]:
            u = w
    for step in range(n_placed):
        if step:
            u = next_to_sign(minors, n_placed)
        if step >= ENOUGH_VOTERS and minors.states[u] == UNLINKED:
            break
        if step and minors.states[u] == LINKED and not should_stop(watch):
            w = vote_by_cycle(minors, A, n_placed)
            u = u if w < 0 else w
        A[u * n + v] = row[u] = copysign(row[u], minors.votes[u])
        for at in range(n_placed if row[u] else 0):
            w = minors.order[at]
            if w == u or minors.states[w] == SIGNED:
                continue
            noise = 1 / (spreads[u] * spreads[v] * spreads[w])
            minors.votes[w] += (
                (triangle_of(minors, v, u, w) * noise) * (row[u] * A[u * n + w] * row[w] * noise)
            )
            if minors.states[w] == LINKED and minors.states[u] >= LINKED and is_link(minors, u, w):
                minors.states[w] = IN_TRIANGLE
        minors.states[u] = SIGNED
    for at in range(n_placed):
        u = minors.order[at]
        A[u * n + v] = row[u] = copysign(row[u], minors.votes[u])


cdef int match_minors(Minors* minors, double* A, Watch* watch) noexcept nogil:
    cdef int i, n = minors.data.n_items
    if minors.unit == 0:
        for i in range(n * n):
            A[i] = NAN
        return DIVERGED
    measure_sizes(minors, A)
    if n > 2:
        order_by_strength(minors)
        measure_noise(minors)
    for i in range(2, n):
        if i >= 10 and should_stop(watch):
            return INTERRUPTED
        sign_row(minors, A, i, watch)
    return COMPUTED
