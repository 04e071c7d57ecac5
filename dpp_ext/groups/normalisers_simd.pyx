"""The normalisers of many groups, one in each lane; see job.pxd."""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from dpp_ext.fitting.problem cimport GIVEN_SIZE, NONEMPTY
from dpp_ext.groups.block cimport (
    ABSENT,
    Block,
    gather,
    hold,
    load_block,
    logarithm,
    scatter,
    store_logs,
)
from dpp_ext.groups.independent cimport (
    Logistic,
    given_size,
    given_size_product,
    lift,
    logistic,
    nonempty,
    nonempty_product,
)
from dpp_ext.groups.job cimport (
    DETERMINANT,
    STRIP,
    TILE,
    Directions,
    Groups,
    IndependentRoom,
    Kernels,
    Regression,
    Similarity,
    SimilarRoom,
    independent_room,
    similar_room,
    whole_tiles,
)
from dpp_ext.groups.tridiagonal cimport log_coefficient
from dpp_ext.likelihood.ldl cimport swept_log_det
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.simd.exponential cimport exponential
from dpp_ext.simd.vector cimport (
    LANES,
    bits,
    choose,
    greater,
    keep,
    lane,
    lane_sum,
    load,
    magnitude,
    set_lane,
    splat,
    store,
    vec,
)

cdef enum:
    # Log odds this far beyond the others' are held there. Treating an item as certain then errs
    # by about 1e-7, and so does rounding; further out, rounding would grow.
    CERTAIN = 16


cdef double logistic_sums(
    Py_ssize_t n, const double* log_odds, const double* weights, double* chances, double* variances
) noexcept nogil:
    cdef Logistic item
    cdef vec total = splat(0), weight, last = splat(0)
    cdef Py_ssize_t i, whole = n - n % LANES
    for i in range(whole // LANES):
        logistic(load(log_odds + i * LANES), &item)
        weight = splat(1) if weights == NULL else load(weights + i * LANES)
        total += weight * item.log
        store(chances + i * LANES, weight * item.chance)
        store(variances + i * LANES, weight * item.variance)
    weight = splat(0)
    for i in range(n - whole):
        set_lane(&last, i, log_odds[whole + i])
        set_lane(&weight, i, 1 if weights == NULL else weights[whole + i])
    logistic(last, &item)
    for i in range(n - whole):
        chances[whole + i] = lane(weight * item.chance, i)
        variances[whole + i] = lane(weight * item.variance, i)
    return lane_sum(total + weight * item.log)


cdef inline void add_tile(
    const vec* X, const vec* variances, Py_ssize_t i, Py_ssize_t j, Py_ssize_t n, double* hessian
) noexcept nogil:
    cdef vec sums[TILE * TILE]
    cdef vec weighted
    cdef Py_ssize_t a, b, v, width = STRIP // LANES
    for a in range(TILE * TILE):
        sums[a] = splat(0)
    for v in range(width):
        for a in range(TILE):
            weighted = X[(i + a) * width + v] * variances[v]
            for b in range(TILE):
                sums[a * TILE + b] += weighted * X[(j + b) * width + v]
    for a in range(TILE):
        for b in range(TILE):
            if j + b <= i + a < n:
                hessian[(i + a) * n + j + b] += lane_sum(sums[a * TILE + b])


cdef double regression(const Regression* job, double* work) noexcept nogil:
    cdef Py_ssize_t strip, count, i, j, v, n = job.n_columns, width = STRIP // LANES
    cdef vec* log_odds = <vec*> work
    cdef vec* chances = log_odds + width
    cdef vec* variances = chances + width
    cdef vec* X = variances + width
    cdef vec slope
    cdef double total = 0
    for strip in range((job.n_rows + STRIP - 1) // STRIP):
        count = min(job.n_rows - strip * STRIP, <Py_ssize_t> STRIP)
        memset(work, 0, (1 if strip and count == STRIP else whole_tiles(n) + 3) * STRIP * 8)
        for j in range(n):
            memcpy(X + j * width, job.columns + j * job.stride + strip * STRIP, count * 8)
            for v in range(width):
                log_odds[v] += splat(job.coefficients[j]) * X[j * width + v]
        total += logistic_sums(
            count, work, NULL if job.weights == NULL else job.weights + strip * STRIP,
            <double*> chances, <double*> variances,
        )
        for j in range(n):
            slope = splat(0)
            for v in range(width):
                slope += chances[v] * X[j * width + v]
            job.gradient[j] += lane_sum(slope)
        for i in range(whole_tiles(n) // TILE):
            for j in range(i + 1):
                add_tile(X, variances, i * TILE, j * TILE, n, job.hessian)
    return total


cdef void independent(const Groups* groups, const Directions* along, double* space) noexcept nogil:
    cdef vec* work = <vec*> space
    cdef Block block
    cdef IndependentRoom room
    cdef Py_ssize_t b, d
    cdef bint is_sized = groups.condition == GIVEN_SIZE
    for b in range((groups.count + LANES - 1) // LANES):
        load_block(&block, groups, b * LANES)
        room = independent_room(block.n, block.k, groups.condition)
        gather(&block, groups.log_odds, 1, ABSENT, work)
        store_logs(
            &block, given_size(&block, &room, work) if is_sized else nonempty(&block, &room, work),
            groups,
        )
        scatter(&block, work + room.out, groups.marginals)
        for d in range(along.count):
            gather(&block, along.vectors + d * along.stride, 1, 0, work + room.direction)
            if is_sized:
                given_size_product(&block, &room, work)
            else:
                nonempty_product(&block, &room, work)
            scatter(&block, work + room.out, along.products + d * along.stride)


cdef inline void measure(
    const Block* block, const Similarity* similarity, const SimilarRoom* room, vec* work
) noexcept nogil:
    """Below the diagonal: the squared distances in bandwidths, and the exp of minus half that."""
    cdef vec* x = work + room.scales
    cdef vec* squares = work + room.squares
    cdef vec gap, inverse = splat(1 / similarity.bandwidth)
    cdef Py_ssize_t axis, i, j
    for axis in range(similarity.dimension):
        gather(block, similarity.points + axis, similarity.dimension, 0, x)
        for i in range(block.n):
            for j in range(i):
                gap = (x[i] - x[j]) * inverse
                squares[triangle(i) + j] = gap * gap + (
                    squares[triangle(i) + j] if axis else splat(0)
                )
    for i in range(block.n):
        for j in range(triangle(i), triangle(i) + i):
            work[room.closeness + j] = exponential(splat(-0.5) * squares[j])


cdef inline vec scale_freely(
    Py_ssize_t n, int condition, vec* log_odds, vec* scales, vec* A
) noexcept nogil:
    """I + L is divided by max(q, 1) on either side. Writes what q and the diagonal become, and
    returns the log of what that takes from the determinant."""
    cdef vec root, total = splat(0)
    cdef bits is_likely
    cdef Py_ssize_t i
    for i in range(n):
        if condition == DETERMINANT:
            scales[i] = keep(greater(log_odds[i], splat(ABSENT)), splat(1))
            A[triangle(i) + i] = splat(1)
            continue
        root = exponential(splat(-0.5) * magnitude(log_odds[i]))
        is_likely = greater(log_odds[i], splat(0))
        scales[i] = choose(is_likely, splat(1), root)
        A[triangle(i) + i] = splat(1) + root * root
        total += keep(is_likely, log_odds[i])
    return total


cdef inline vec scale_to_size(
    const Block* block, vec* log_odds, vec* scales, vec* A
) noexcept nogil:
    """Likewise for L and e_k: the k greatest odds get a product of 1."""
    cdef vec total = hold(block, CERTAIN, log_odds, scales), held = splat(0)
    cdef Py_ssize_t i
    for i in range(block.n):
        held += scales[i] * log_odds[i]
    total += held
    # With nothing chosen, L becomes zero.
    held = choose(greater(block.sizes, splat(0)), held / block.sizes, splat(-ABSENT))
    for i in range(block.n):
        scales[i] = exponential(splat(0.5) * (log_odds[i] - held))
        A[triangle(i) + i] = scales[i] * scales[i]
    return total


cdef inline void fill_links(
    Py_ssize_t n, const Similarity* similarity, const SimilarRoom* room, vec* work
) noexcept nogil:
    cdef const vec* scales = work + room.scales
    cdef vec* A = work + room.A
    cdef vec own
    cdef Py_ssize_t i, j, row
    for i in range(n):
        row, own = triangle(i), scales[i] * splat(similarity.strength)
        if similarity.points == NULL:
            for j in range(i):
                A[row + j] = own * scales[j] * splat(similarity.matrix[row + j])
        else:
            for j in range(i):
                A[row + j] = own * scales[j] * work[room.closeness + row + j]


cdef inline void pull_back(
    const Block* block, vec weights, Similarity* similarity, const SimilarRoom* room, vec* work
) noexcept nogil:
    """From the gradient in the scaled kernel, which A holds, to those in S and in the log odds."""
    cdef const vec* scales = work + room.scales
    cdef const vec* A = work + room.A
    cdef vec* marginals = work + room.marginals
    cdef vec* out = <vec*> similarity.gradients + (
        block.first // LANES % similarity.n_gradients * triangle(block.n)
    )
    cdef vec own, entry, total, in_strength = splat(0), in_bandwidth = splat(0)
    cdef vec strength = splat(similarity.strength)
    cdef Py_ssize_t i, j, row
    for i in range(block.n):
        row, own, total = triangle(i), scales[i] * weights, splat(0)
        if similarity.points == NULL:
            out[row + i] += own * scales[i] * A[row + i]
            for j in range(i):
                entry = own * scales[j] * A[row + j]
                out[row + j] += entry
                total += entry * splat(similarity.matrix[row + j])
                marginals[j] += entry * splat(similarity.matrix[row + j])
        else:
            for j in range(i):
                entry = own * scales[j] * A[row + j] * work[room.closeness + row + j]
                total += entry
                marginals[j] += entry * strength
                in_bandwidth += entry * work[room.squares + row + j]
        marginals[i] = own * scales[i] * A[row + i] + total * strength
        in_strength += total
    similarity.in_strength += 2 * lane_sum(in_strength)
    similarity.in_log_bandwidth += 2 * lane_sum(in_bandwidth * strength)


cdef inline void make_held_certain(
    const Block* block, const Groups* groups, const SimilarRoom* room, vec* work
) noexcept nogil:
    """Their covariates may be huge, and would magnify the least doubt."""
    cdef Py_ssize_t i
    gather(block, groups.log_odds, 1, ABSENT, work + room.scales)
    for i in range(block.n):
        work[room.marginals + i] = choose(
            greater(work[room.scales + i], work[i]), block.weights, work[room.marginals + i]
        )


cdef void similar(const Groups* groups, Similarity* similarity, double* space) noexcept nogil:
    cdef vec* work = <vec*> space
    cdef Block block
    cdef SimilarRoom room
    cdef vec logs, weights, rise, chance
    cdef int condition = groups.condition
    cdef Py_ssize_t b
    for b in range((groups.count + LANES - 1) // LANES):
        load_block(&block, groups, b * LANES)
        room = similar_room(block.n, block.k, condition, similarity.points != NULL)
        weights = block.weights
        gather(&block, groups.log_odds, 1, ABSENT, work)
        if similarity.points != NULL:
            measure(&block, similarity, &room, work)
        rise = lift(block.n, -CERTAIN, work) if condition == NONEMPTY else splat(0)
        if condition == GIVEN_SIZE:
            logs = scale_to_size(&block, work, work + room.scales, work + room.A)
        else:
            logs = scale_freely(block.n, condition, work, work + room.scales, work + room.A)
        fill_links(block.n, similarity, &room, work)
        if condition == GIVEN_SIZE:
            logs += log_coefficient(&block, work + room.A, work + room.work)
        else:
            logs += swept_log_det(block.n, 0, work + room.A, True, work + room.work)
            logs = choose(greater(logs, splat(-INFINITY)), logs, splat(INFINITY))
        if condition == NONEMPTY:
            chance = splat(1) - exponential(-logs)
            logs += logarithm(chance) - rise
            weights /= chance
        pull_back(&block, weights, similarity, &room, work)
        if condition == GIVEN_SIZE:
            make_held_certain(&block, groups, &room, work)
        store_logs(&block, logs, groups)
        scatter(&block, work + room.marginals, groups.marginals)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<Kernels*> kernels).regression = regression
    (<Kernels*> kernels).logistic = logistic_sums
    (<Kernels*> kernels).independent = independent
    (<Kernels*> kernels).similar = similar
