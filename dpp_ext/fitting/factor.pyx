"""Local fits without a Hessian: L-BFGS on a factor, in homogeneous coordinates.

L = F^T F + V^T diag(1 / t^2) V, where V is the first few rows of F. An eigenvalue 1 of K is the
ordinary point t = 0, and every probability is proportional to a minor of the bordered matrix

    M = [[F^T F, V^T], [V, -diag(t^2)]].

The unknowns are F's rows, each lengthened by the border's columns; t_b is kept in row b, column
N + b. Which eigenvalues go to the border is decided anew between rounds of steps.
"""

from libc.math cimport INFINITY, exp, expm1, log, log1p, sqrt
from libc.string cimport memcpy, memset

from dpp_ext.fitting.conditions cimport add_size_term, carve_size_term, take_sizes
from dpp_ext.fitting.lbfgs cimport HOPELESS, OUT_OF_STEPS, ascend, lbfgs_workspace
from dpp_ext.fitting.noise cimport jitter
from dpp_ext.fitting.problem cimport GIVEN_SIZE, NONEMPTY, RADIAL_DAMPING
from dpp_ext.fitting.spectrum cimport carve_spectrum, count_border, decompose
from dpp_ext.likelihood.sums cimport GRADIENT, LEAST_NONEMPTY_CHANCE
from dpp_ext.likelihood.observations cimport mean_sums, sums_workspace
from dpp_ext.linalg.dense cimport (
    combine,
    congruence,
    gram,
    log_det,
    mirror,
    multiply,
    scale_and_damp,
    transpose,
)
from dpp_ext.workspace cimport carve

cdef enum:
    # A whole number of vectors, whatever their width, keeps L-BFGS's loops free of tails.
    PADDING = 8

# Against the rarest item's frequency.
cdef double NEGLIGIBLE_EIGENVALUE = 1e-4


cdef void carve_factor(Factor* factor, const Objective* objective, double** cursor) noexcept nogil:
    cdef Py_ssize_t n = objective.data.n_items, size = 2 * n
    factor.objective = objective
    factor.ascent.function = evaluate
    factor.ascent.precondition = precondition
    factor.ascent.context = factor
    factor.ascent.memory = 6
    factor.ascent.traced = False
    factor.delegate = NULL
    carve_spectrum(&factor.spectrum, n, cursor)
    carve_size_term(&factor.sizes, objective, cursor)
    factor.frequencies = carve(cursor, n)
    factor.K = carve(cursor, n * n)
    factor.K_gradient = carve(cursor, n * n)
    factor.x = carve(cursor, n * size + PADDING)
    factor.row_scales = carve(cursor, n)
    factor.radial = carve(cursor, n * size)
    factor.matrix = carve(cursor, size * size)
    factor.sums = carve(cursor, size * size)
    factor.inverse = carve(cursor, size * size)
    factor.work = carve(
        cursor, max(sums_workspace(objective.data, n, GRADIENT), 2 * size * (size + 1))
    )
    factor.lbfgs_work = carve(cursor, lbfgs_workspace(n * size + PADDING, factor.ascent.memory))


cdef void form_bordered(Factor* factor, const double* x) noexcept nogil:
    cdef int b, i, n = factor.spectrum.n, size = n + factor.n_border
    cdef double* M = factor.matrix
    gram(factor.rank, size, x, M)
    for b in range(factor.n_border):
        for i in range(n):
            M[(n + b) * size + i] = M[i * size + n + b] = x[b * size + i]
        M[(n + b) * (size + 1)] *= -1


cdef double form_matrices(Factor* factor, const double* x) noexcept nogil:
    """Fill in M, and the inverse of M plus the items' identity; returns that sum's log |det|."""
    cdef int i, n = factor.spectrum.n, size = n + factor.n_border
    form_bordered(factor, x)
    memcpy(factor.inverse, factor.matrix, size * size * sizeof(double))
    for i in range(n):
        factor.inverse[i * size + i] += 1
    return log_det(size, factor.n_border, factor.inverse, True, factor.work)


cdef void form_kernel(const Factor* factor, double* K) noexcept nogil:
    cdef int i, j, n = factor.spectrum.n, size = n + factor.n_border
    for i in range(n):
        for j in range(i + 1):
            K[i * n + j] = (i == j) - factor.inverse[i * size + j]
    mirror(n, K)


cdef double sum_over_data(Factor* factor, const Sums* sums, bint marginal) noexcept nogil:
    if factor.delegate != NULL:
        return factor.delegate(factor.delegate_context, sums, marginal)
    return mean_sums(factor.objective.data, sums, marginal, factor.work)


cdef double evaluate_thin(Factor* factor, const double* x, double* gradient) noexcept nogil:
    """`evaluate` where F has few rows, with no inverse of N by N.

    The normaliser is det(F F^T + D) times the product of 1 + t^2. D is diagonal, with
    t^2 / (1 + t^2) in the rows of V and 1 in the rest.
    """
    cdef int a, i, rank = factor.rank, n = factor.spectrum.n, m = factor.n_border, size = n + m
    cdef Sums sums = Sums(GRADIENT, size, m, factor.matrix, NULL, factor.sums, NULL, NULL)
    cdef double* inverse = factor.inverse
    cdef double t, share = 1, normaliser = 0
    transpose(rank, size, x, factor.work)
    gram(n, rank, factor.work, inverse)
    for a in range(rank):
        t = x[a * size + n + a] if a < m else 0
        inverse[a * rank + a] += t * t / (1 + t * t) if a < m else 1
        normaliser += log1p(t * t)
    normaliser += log_det(rank, 0, inverse, True, factor.work)
    form_bordered(factor, x)
    cdef double value = sum_over_data(factor, &sums, False) - normaliser
    if not -INFINITY < value < INFINITY:
        return -INFINITY
    if factor.objective.condition == NONEMPTY:
        value += condition_on_nonempty(factor, x, normaliser, &share)
    pull_back(factor, x, gradient)
    multiply(False, rank, size, rank, inverse, x, factor.work)
    for a in range(rank):
        for i in range(n, size):
            factor.work[a * size + i] = 0
    for a in range(m):
        t = x[a * size + n + a]
        factor.work[a * size + n + a] = t / (1 + t * t) * (1 + inverse[a * rank + a] / (1 + t * t))
    combine(rank * size, 2, gradient, -2 * share, factor.work, gradient)
    return value


cdef double evaluate(void* context, const double* x, double* gradient) noexcept nogil:
    cdef Factor* factor = <Factor*> context
    cdef const Objective* objective = factor.objective
    cdef int i, n = factor.spectrum.n, m = factor.n_border, size = n + m
    cdef double* G = factor.sums
    cdef Sums sums = Sums(GRADIENT, size, m, factor.matrix, NULL, G, NULL, NULL)
    # The tree has no border: it takes K itself, and needs no normaliser.
    cdef bint through_K = m > 0 and objective.data.table != NULL
    cdef bint needs_K = through_K or objective.term != NULL or objective.condition == GIVEN_SIZE
    if not needs_K and 2 * factor.rank < n:
        return evaluate_thin(factor, x, gradient)
    cdef double value = 0, share = 0, normaliser = form_matrices(factor, x)
    if normaliser == -INFINITY:
        return -INFINITY
    if needs_K:
        form_kernel(factor, factor.K)
        memset(factor.K_gradient, 0, n * n * sizeof(double))
    if through_K:
        sums = Sums(GRADIENT, n, 0, factor.K, NULL, factor.K_gradient, NULL, NULL)
        value = sum_over_data(factor, &sums, True)
        memset(G, 0, size * size * sizeof(double))
    else:
        value, share = sum_over_data(factor, &sums, False) - normaliser, 1
    if not value > -INFINITY:
        return -INFINITY

    if objective.term != NULL:
        value += objective.term(objective.context, n, factor.K, factor.K_gradient)
    if objective.condition == GIVEN_SIZE:
        value += add_size_term(&factor.sizes, factor.K, &factor.spectrum, factor.K_gradient)
    if needs_K:
        congruence(n, size, factor.inverse, factor.K_gradient, factor.matrix, factor.work)
        for i in range(size * size):
            G[i] += factor.matrix[i]
    if objective.condition == NONEMPTY:
        value += condition_on_nonempty(factor, x, normaliser, &share)
    for i in range(size * size):
        G[i] = 2 * (G[i] - share * factor.inverse[i])
    pull_back(factor, x, gradient)
    return value


cdef double condition_on_nonempty(
    Factor* factor, const double* x, double normaliser, double* share
) noexcept nogil:
    """The term -log(1 - P(empty)), where P(empty) is the product of t^2 over the normaliser."""
    cdef int b, other, n = factor.spectrum.n, size = n + factor.n_border
    cdef double cofactor, log_empty = -normaliser
    for b in range(factor.n_border):
        log_empty += log(x[b * size + n + b] ** 2)
    cdef double nonempty = -expm1(log_empty)
    if not nonempty > LEAST_NONEMPTY_CHANCE:
        return -INFINITY
    share[0] += exp(log_empty) / nonempty
    for b in range(factor.n_border):
        cofactor = exp(-normaliser)
        for other in range(factor.n_border):
            cofactor *= x[other * size + n + other] ** 2 if other != b else 1
        factor.sums[(n + b) * (size + 1)] -= cofactor / nonempty
    return -log(nonempty)


cdef void pull_back(const Factor* factor, const double* x, double* gradient) noexcept nogil:
    """From twice the gradient in M to the gradient in the unknowns."""
    cdef int a, i, n = factor.spectrum.n, size = n + factor.n_border
    cdef const double* border_row
    cdef double t
    memset(gradient + factor.ascent.size - PADDING, 0, PADDING * sizeof(double))
    multiply(False, factor.rank, size, size, x, factor.sums, gradient)
    for a in range(factor.rank if factor.n_border else 0):
        for i in range(n, size):
            gradient[a * size + i] = 0
    for a in range(factor.n_border):
        t, border_row = x[a * size + n + a], factor.sums + (n + a) * size
        for i in range(n):
            gradient[a * size + i] += (1 - t) * border_row[i]
        gradient[a * size + n + a] = -t * border_row[n + a]


cdef void precondition(void* context, double* v) noexcept nogil:
    cdef Factor* factor = <Factor*> context
    scale_and_damp(
        factor.rank, factor.spectrum.n + factor.n_border, factor.row_scales, factor.radial, v
    )


cdef void choose_shape(Factor* factor, bint keep_all) noexcept nogil:
    """Set the border and the rank, from the spectrum."""
    cdef int i, n = factor.spectrum.n
    cdef double rarest = 1
    for i in range(n):
        if factor.frequencies[i] > 0:
            rarest = min(rarest, factor.frequencies[i])
    factor.n_border, factor.rank = count_border(&factor.spectrum), n
    while not keep_all and factor.rank > 1:
        if factor.spectrum.chances[n - factor.rank] > NEGLIGIBLE_EIGENVALUE * rarest:
            break
        factor.rank -= 1
    factor.ascent.size = (factor.rank * (n + factor.n_border) + PADDING - 1) // PADDING * PADDING


cdef void take_spectrum(
    Factor* factor, double shake, bint keep_all, uint64_t* random
) noexcept nogil:
    """Make the rows of F the eigenvectors, largest first, and set the preconditioner to match."""
    cdef Spectrum* spectrum = &factor.spectrum
    cdef int a, i, n = spectrum.n
    cdef double* noise = factor.work
    cdef double* row
    cdef double chance, root
    for a in range(n if shake > 0 else 0):
        # An eigenvalue 1 is a saddle for a fit that should leave it.
        spectrum.chances[a] = min(spectrum.chances[a], 1 - min(shake, 0.01))
        noise[a] = shake * sqrt(factor.frequencies[a] / n)
    choose_shape(factor, keep_all or shake > 0)
    cdef int m = factor.n_border, size = n + m
    memset(factor.x, 0, factor.ascent.size * sizeof(double))
    for a in range(factor.rank):
        chance, row = spectrum.chances[n - 1 - a], factor.x + a * size
        root = 1 if a < m else sqrt(chance / (1 - chance))
        for i in range(n):
            if factor.frequencies[i] > 0:
                row[i] = root * spectrum.vectors[(n - 1 - a) * n + i]
            if shake > 0:
                row[i] += noise[i] * jitter(random)
        if a < m:
            row[n + a] = sqrt((1 - chance) / (2 * chance - 1))
        # The likelihood flattens along a row as its eigenvalue of L grows.
        factor.row_scales[a] = 0.125 if a < m else 0.25 / ((1 - chance) * sqrt(sqrt(1 - chance)))
    if factor.objective.condition == GIVEN_SIZE:
        damp_rows_of_large_sets(factor)
    find_radial(factor)


cdef void damp_rows_of_large_sets(Factor* factor) noexcept nogil:
    """Given the size, every set of over a items depends on row a, however short that row is."""
    cdef int a, n = factor.spectrum.n
    cdef double share = 0
    take_sizes(&factor.sizes)
    for a in range(factor.sizes.top - 2, factor.n_border - 1, -1):
        share += factor.sizes.shares[a + 1]
        factor.row_scales[a] *= min(max(3 * factor.spectrum.chances[n - 1 - a] / share, 1e-8), 1.0)


cdef void find_radial(Factor* factor) noexcept nogil:
    cdef int a, i, n = factor.spectrum.n, size = n + factor.n_border
    cdef double norm
    for i in range(size):
        norm = 1e-300
        for a in range(factor.rank):
            norm += factor.row_scales[a] * factor.x[a * size + i] ** 2
        norm = sqrt(RADIAL_DAMPING / norm) if i < n else 0
        for a in range(factor.rank):
            factor.radial[a * size + i] = norm * factor.row_scales[a] * factor.x[a * size + i]


cdef Ending climb(
    Factor* factor, double* K, double shake, uint64_t* random, Watch* watch
) noexcept nogil:
    cdef Ascent* ascent = &factor.ascent
    cdef int steps = 0, budget = ascent.max_iter
    cdef int round_length = 30 if factor.spectrum.n <= 16 else 10
    cdef Ending ending = OUT_OF_STEPS
    # Given the size, the largest sets often depend on an eigenvalue that is next to nothing.
    cdef bint keep_all = factor.objective.condition == GIVEN_SIZE
    while ending == OUT_OF_STEPS and steps < budget:
        decompose(&factor.spectrum, K)
        take_spectrum(factor, shake, keep_all, random)
        ascent.max_iter = min(round_length, budget - steps)
        ending = ascend(ascent, factor.x, factor.lbfgs_work, watch)
        steps += ascent.n_iter
        if ascent.value > -INFINITY:
            form_matrices(factor, factor.x)
            form_kernel(factor, K)
        elif ending == HOPELESS and factor.rank < factor.spectrum.n:
            # A rare set needs one of the rows that were dropped.
            ending, keep_all = OUT_OF_STEPS, True
        shake, round_length = 0, min(2 * round_length, 500)
    ascent.n_iter, ascent.max_iter = steps, budget
    return ending


cdef double kernel_of_factor(Factor* factor, double* F) noexcept nogil:
    cdef int n = factor.spectrum.n
    factor.rank, factor.n_border, factor.ascent.size = n, 0, n * n + PADDING
    cdef double value = evaluate(factor, F, factor.x)
    form_kernel(factor, F)
    return value
