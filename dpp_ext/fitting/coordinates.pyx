"""Coordinates around a kernel in which the constraints 0 <= K <= I vanish.

In K's eigenbasis write K = S^2 and I - K = C^2, with S and C the sines and cosines of angles.
A symmetric X stands for

    (S + C X) (I + X^2)^-1 (S + C X)^T  =  K + (S X C + C X S) + (C X^2 C - S X^2 S) + ...

which is valid for every X. A maximum on the boundary is then an ordinary critical point, and the
Hessian there is negative semidefinite just when the multipliers have the right sign and the
likelihood curves downwards along the boundary. The coordinates are X's upper triangle.
"""

from libc.math cimport INFINITY, log, log1p, sqrt
from libc.string cimport memcpy, memset

from dpp_ext.fitting.conditions cimport carve_size_term, size_curvatures, size_term
from dpp_ext.fitting.spectrum cimport compose, count_border, decompose_nearby
from dpp_ext.likelihood.derivatives cimport hessian_from_moments, update_moments
from dpp_ext.likelihood.sums cimport MOMENTS, VALUE, Sums
from dpp_ext.likelihood.observations cimport mean_sums, sums_workspace
from dpp_ext.linalg.dense cimport congruence, gram, log_det, transpose
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.workspace cimport carve


cdef void carve_local(
    Coordinates* local, const Objective* objective, Order order, double** cursor
) noexcept nogil:
    cdef Py_ssize_t n = objective.data.n_items
    cdef Py_ssize_t size = n if objective.data.table != NULL else 2 * n
    cdef Py_ssize_t p = triangle(size) if order == MOMENTS else 0
    local.objective = objective
    carve_size_term(&local.sizes, objective, cursor)
    local.gradient = carve(cursor, n * n)
    local.slope = carve(cursor, triangle(n))
    local.sines = carve(cursor, n)
    local.cosines = carve(cursor, n)
    local.matrix = carve(cursor, size * size)
    local.basis = carve(cursor, size * n)
    local.sums = carve(cursor, size * size)
    local.normaliser = carve(cursor, size * size)
    local.work = carve(
        cursor, max(sums_workspace(objective.data, size - n, order), 4 * size * (size + 1) + p)
    )
    local.hessian = carve(cursor, p * triangle(n))
    local.moments = carve(cursor, triangle(p))
    local.raw_hessian = carve(cursor, p * p)


cdef inline Py_ssize_t coordinate(Py_ssize_t n, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """The place of (a, b) in the upper triangle, row by row."""
    if a > b:
        a, b = b, a
    return a * n - triangle(a) + b


cdef double evaluate(Coordinates* local, const Spectrum* spectrum, Order order) noexcept nogil:
    cdef const Objective* objective = local.objective
    cdef int n = spectrum.n, size = n
    cdef Sums sums = Sums(order, n, 0, local.matrix, NULL, local.sums, NULL, local.moments)
    cdef double value
    if objective.data.table != NULL:
        compose(spectrum, local.matrix)
        transpose(n, n, spectrum.vectors, local.basis)
        value = mean_sums(objective.data, &sums, True, local.work)
    else:
        value = bordered_sums(local, spectrum, &sums)
        size = sums.size
    if not value > -INFINITY:
        return -INFINITY

    if order != VALUE:
        congruence(size, n, local.basis, local.sums, local.gradient, local.work)
    if order == MOMENTS:
        hessian_from_moments(size, local.moments, local.raw_hessian)
        rotate_hessian(local, size, n)
    if objective.condition:
        value += add_condition(local, spectrum, order)
    if objective.term != NULL:
        value += add_term(local, spectrum, order)
    if order != VALUE:
        apply_chain_rule(local, spectrum, order)
    return value


cdef double bordered_sums(Coordinates* local, const Spectrum* spectrum, Sums* sums) noexcept nogil:
    """Sums for the lanes, which need L, or a bordered matrix M where L is huge or missing.

    With R the inverse of M plus the identity on the items, and Z the items' columns of that sum,
    the inverse of K less the identity outside a set is Z^T (A - R) Z. `basis` becomes Z times the
    eigenvectors, and the sums become those of A - R.
    """
    cdef int a, i, row, n = spectrum.n, m = count_border(spectrum), size = n + m
    cdef double* M = local.matrix
    cdef double* R = local.normaliser
    cdef double chance, root, normaliser = 0
    memset(local.work, 0, n * size * sizeof(double))
    memset(local.basis, 0, size * n * sizeof(double))
    for a in range(n):
        chance = spectrum.chances[a]
        root = 1 if a >= n - m else sqrt(chance / (1 - chance))
        normaliser -= log(2 * chance - 1) if a >= n - m else log1p(-chance)
        for i in range(n):
            local.work[a * size + i] = root * spectrum.vectors[a * n + i]
            local.basis[i * n + a] = (1 + root * root) * spectrum.vectors[a * n + i]
    gram(n, size, local.work, M)
    for a in range(n - m, n):
        row, chance = a + m, spectrum.chances[a]
        for i in range(n):
            M[row * size + i] = M[i * size + row] = spectrum.vectors[a * n + i]
        M[row * size + row] = (chance - 1) / (2 * chance - 1)
        local.basis[row * n + a] = 1

    sums.size, sums.n_border = size, m
    cdef double value = mean_sums(local.objective.data, sums, False, local.work) - normaliser
    if sums.order == VALUE or not value > -INFINITY:
        return value
    memcpy(R, M, size * size * sizeof(double))
    for i in range(n):
        R[i * size + i] += 1
    log_det(size, m, R, True, local.work)
    if sums.order == MOMENTS:
        update_moments(size, sums.moments, -2, sums.gradient, R, local.work)
        update_moments(size, sums.moments, 1, R, R, local.work)
    for i in range(size * size):
        sums.gradient[i] -= R[i]
    return value


cdef void rotate(
    Coordinates* local, int size, int n, const double* row, Py_ssize_t stride, double* out
) noexcept nogil:
    """Carry derivatives with respect to the matrix's upper triangle over to the eigenbasis."""
    cdef double* square = local.work
    cdef double* rotated = square + size * size
    cdef int i, j
    for i in range(size):
        square[i * size + i] = 2 * row[0]
        for j in range(i + 1, size):
            square[i * size + j] = square[j * size + i] = row[j - i]
        row += size - i
    congruence(size, n, local.basis, square, rotated, rotated + n * n)
    for i in range(n):
        rotated[i * n + i] /= 2
        for j in range(i, n):
            out[0] = rotated[i * n + j]
            out += stride


cdef void rotate_hessian(Coordinates* local, int size, int n) noexcept nogil:
    cdef Py_ssize_t c, raw = triangle(size), p = triangle(n)
    for c in range(raw):
        rotate(local, size, n, local.raw_hessian + c * raw, raw, local.hessian + c)
    for c in range(p):
        rotate(local, size, n, local.hessian + c * raw, 1, local.hessian + c * p)


cdef double add_condition(Coordinates* local, const Spectrum* spectrum, Order order) noexcept nogil:
    cdef SizeTerm* term = &local.sizes
    cdef Py_ssize_t a, b, n = spectrum.n, p = triangle(n)
    cdef double value = size_term(term, spectrum)
    if order == VALUE or value == -INFINITY:
        return value
    for a in range(n):
        local.gradient[a * n + a] += term.slopes[a]
    if order == MOMENTS:
        size_curvatures(term, spectrum)
        for a in range(n):
            for b in range(n):
                local.hessian[coordinate(n, a, a) * p + coordinate(n, b, b)] += (
                    term.hessian[a * n + b]
                )
                local.hessian[coordinate(n, a, b) * (p + 1)] -= term.mixed[a * n + b]
    return value


cdef double add_term(Coordinates* local, const Spectrum* spectrum, Order order) noexcept nogil:
    cdef int i, n = spectrum.n
    compose(spectrum, local.matrix)
    memset(local.sums, 0, n * n * sizeof(double))
    cdef double value = local.objective.term(local.objective.context, n, local.matrix, local.sums)
    if order != VALUE:
        transpose(n, n, spectrum.vectors, local.basis)
        congruence(n, n, local.basis, local.sums, local.sums, local.work)
        for i in range(n * n):
            local.gradient[i] += local.sums[i]
    return value


cdef void apply_chain_rule(
    Coordinates* local, const Spectrum* spectrum, Order order
) noexcept nogil:
    """From derivatives in K's eigenbasis to those in X, by the expansion at the top."""
    cdef double* S = local.sines
    cdef double* C = local.cosines
    cdef double* stretch = local.work
    cdef Py_ssize_t a, b, c, d, n = spectrum.n, p = triangle(n)
    cdef double bend
    for a in range(n):
        S[a], C[a] = sqrt(spectrum.chances[a]), sqrt(1 - spectrum.chances[a])
    for a in range(n):
        for b in range(a, n):
            c = coordinate(n, a, b)
            stretch[c] = S[a] * C[b] + C[a] * S[b]
            local.slope[c] = (1 if a == b else 2) * stretch[c] * local.gradient[a * n + b]
    if order != MOMENTS:
        return
    for c in range(p):
        for d in range(p):
            local.hessian[c * p + d] *= stretch[c] * stretch[d]
    for a in range(n):
        for b in range(n):
            bend = 2 * local.gradient[a * n + b] * (C[a] * C[b] - S[a] * S[b])
            for c in range(n):
                local.hessian[coordinate(n, a, c) * p + coordinate(n, b, c)] += bend


cdef void retract(
    Coordinates* local, const Spectrum* spectrum, const double* step, Spectrum* out
) noexcept nogil:
    cdef int a, b, n = spectrum.n
    cdef double* X = local.work
    cdef double* inverse = X + n * n
    cdef double* rest = inverse + n * n
    for a in range(n):
        for b in range(n):
            X[a * n + b] = step[coordinate(n, a, b)]
    gram(n, n, X, inverse)
    for a in range(n):
        inverse[a * n + a] += 1
        for b in range(n):
            X[a * n + b] *= local.cosines[b]
        X[a * n + a] += local.sines[a]
    log_det(n, 0, inverse, True, rest)
    congruence(n, n, X, inverse, inverse, rest)
    decompose_nearby(out, inverse, spectrum.vectors)
