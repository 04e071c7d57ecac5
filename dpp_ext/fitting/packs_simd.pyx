"""One stage of L-BFGS on a factor, L = F^T F, for a different start in each lane.

All lanes take the same number of steps, with no line search: a step that loses is not taken, and
the next is shorter. Its gain is measured by the trapezoid rule on the gradients, because
single precision would lose it in the difference of two values.
"""

from libc.math cimport expm1f, logf, sqrt

from dpp_ext.fitting.pack_algebra cimport (
    dot,
    fold,
    jacobi_sweep,
    product,
    root,
    set_identity,
    unfold,
)
from dpp_ext.fitting.pack_sizes cimport size_term
from dpp_ext.fitting.pack_sums cimport many_items, sum_sets
from dpp_ext.fitting.packs cimport LONGEST_STAGE, MEMORY, Climber, Room, Stage, Terrain
from dpp_ext.fitting.problem cimport GIVEN_SIZE, NONEMPTY, Objective
from dpp_ext.likelihood.ldl cimport swept_log_det
from dpp_ext.likelihood.schur cimport MAX_DEPTH
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.simd.vector cimport (
    LANES,
    as_bits,
    as_vec,
    bits,
    choose,
    greater,
    keep,
    lane,
    larger,
    magnitude,
    set_lane,
    splat,
    vec,
)


cdef extern from *:
    """
    /* Rows that die away become subnormal, which x86 is very slow at unless told to flush them. */
    #ifdef __x86_64__
    #define float_mode() __builtin_ia32_stmxcsr()
    #define set_float_mode(mode) __builtin_ia32_ldmxcsr(mode)
    #else
    #define float_mode() 0
    #define set_float_mode(mode) (void) (mode)
    #endif
    #define FLUSH_TO_ZERO 0x8040
    """
    unsigned int float_mode() nogil
    void set_float_mode(unsigned int mode) nogil
    enum:
        FLUSH_TO_ZERO

cdef enum:
    STEPS_IN_THE_PACE = 4
    # Of Jacobi's method: enough from scratch, where no more than a start is wanted.
    SWEEPS = 3
    # The curvature along the marginals over that along the links.
    STIFFNESS = 15
    LARGE_ODDS = 1000

# A step s, the decrease y in the gradient, and the preconditioner times y.
cdef struct Pair:
    vec* s
    vec* y
    vec* scaled_y
    vec inverse_sy


cdef void multiply(int n, const vec* A, const vec* B, vec* C) noexcept nogil:
    product(n, A, False, B, False, C)


cdef void symmetric_product(int n, const vec* A, const vec* B, vec* C) noexcept nogil:
    """A^T B, where that is known to be symmetric."""
    product(n, A, True, B, True, C)


cdef void transpose(int n, const vec* A, vec* out) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n):
        for j in range(n):
            out[j * n + i] = A[i * n + j]


cdef void diagonalise(int n, vec* A, vec* vectors, int sweeps) noexcept nogil:
    cdef int _
    for _ in range(sweeps):
        jacobi_sweep(n, A, vectors)


cdef vec invert(int n, vec* A) noexcept nogil:
    return swept_log_det(n, 0, A, True, A + triangle(n))


cdef vec invert_square(int n, const vec* A, double shift, vec* out, vec* block) noexcept nogil:
    """out = (A + shift I)^-1; returns the log-determinant of that sum."""
    cdef int i
    fold(n, A, block)
    for i in range(n):
        block[triangle(i) + i] += splat(shift)
    cdef vec value = invert(n, block)
    unfold(n, block, out)
    return value


cdef vec tree_value(
    int n, bint for_value, const vec* S, const float* shares, const vec* floors, vec* G, vec* work
) noexcept nogil:
    return many_items(tree_value, n, True, S, shares, floors, G, work)


cdef vec tree_gradient(
    int n, bint for_value, const vec* S, const float* shares, const vec* floors, vec* G, vec* work
) noexcept nogil:
    return many_items(tree_gradient, n, False, S, shares, floors, G, work)


cdef vec sum_data(const Terrain* terrain, Room* room, bint for_value) noexcept nogil:
    cdef vec floors[MAX_DEPTH]
    cdef int i, n = terrain.objective.data.n_items
    fold(n, room.L, room.packed)
    if terrain.objective.data.table == NULL:
        return sum_sets(invert, terrain.objective.data, room.packed, room.packed_sums, room.block)
    for i in range(n):
        floors[i] = splat(1e-7) * room.L[i * n + i] + splat(1e-30)
    if for_value:
        return tree_value(n, True, room.packed, terrain.shares, floors, NULL, room.work)
    return tree_gradient(n, False, room.packed, terrain.shares, floors, room.packed_sums, room.work)


cdef vec add_size_term(const Terrain* terrain, Room* room, int sweeps) noexcept nogil:
    """The eigenvectors of one step are nearly those of the next, so they are only corrected."""
    cdef Py_ssize_t a, i, n = terrain.objective.data.n_items
    cdef vec* A = room.work
    cdef vec* B = A + n * n
    cdef vec* odds = room.block
    transpose(n, room.vectors, A)
    multiply(n, room.L, A, B)
    symmetric_product(n, A, B, room.L)
    diagonalise(n, room.L, room.vectors, sweeps)
    for a in range(n):
        odds[a] = larger(room.L[a * n + a], splat(0))
    cdef vec value = size_term(&terrain.sizes, n, odds, room.work)
    for a in range(n):
        for i in range(n):
            A[a * n + i] = odds[a] * room.vectors[a * n + i]
    symmetric_product(n, room.vectors, A, B)
    for i in range(n * n):
        room.G[i] += B[i]
    return value


cdef vec add_term(const Objective* objective, Room* room) noexcept nogil:
    """The term is a function of one K in double precision, so the lanes take turns."""
    cdef Py_ssize_t i, slot, n = objective.data.n_items
    cdef vec* A = room.work
    cdef vec* B = A + n * n
    cdef double* K = room.one_lane
    cdef double* gradient = K + n * n
    cdef vec value = splat(0)
    symmetric_product(n, room.L, room.inverse, A)
    for slot in range(LANES):
        for i in range(n * n):
            K[i], gradient[i] = lane(A[i], slot), 0
        set_lane(&value, slot, objective.term(objective.context, n, K, gradient))
        for i in range(n * n):
            set_lane(A + i, slot, gradient[i])
    multiply(n, A, room.inverse, B)
    symmetric_product(n, room.inverse, B, A)
    for i in range(n * n):
        room.G[i] += A[i]
    return value


cdef vec evaluate(
    const Terrain* terrain, Room* room, const vec* F, vec* gradient, int sweeps
) noexcept nogil:
    """Writes half the gradient in F, unless that is NULL. With it, a table's part of the value is
    left out, for its logarithms would take as long as all else."""
    cdef const Objective* objective = terrain.objective
    cdef Py_ssize_t i, n = objective.data.n_items
    cdef vec nonempty = splat(1)
    symmetric_product(n, F, F, room.L)
    cdef vec normaliser = invert_square(n, room.L, 1, room.inverse, room.block)
    cdef vec value = sum_data(terrain, room, gradient == NULL) - normaliser
    for i in range(LANES if objective.condition == NONEMPTY else 0):
        set_lane(&nonempty, i, -expm1f(-lane(normaliser, i)))
        set_lane(&value, i, lane(value, i) - logf(lane(nonempty, i)))
    cdef vec share = splat(1) / nonempty
    unfold(n, room.packed_sums, room.G)
    for i in range(n * n):
        room.G[i] -= share * room.inverse[i]
    if objective.term != NULL:
        value += add_term(objective, room)
    if objective.condition == GIVEN_SIZE:
        value += add_size_term(terrain, room, sweeps)
    if gradient != NULL:
        multiply(n, F, room.G, gradient)
    return value


cdef void renew_preconditioner(int n, Room* room) noexcept nogil:
    """The inverse of D^-1 / STIFFNESS + J^T S^-1 J, by Woodbury's identity.

    The likelihood flattens along the rows of F as D = I + F F^T grows. It is far stiffer along the
    marginals K_ii, whose Jacobian is J, and whose indicators have the covariance S.
    With M = (I + L)^-1, J D J^T is 4 K o M^2 and D J^T x is 2 F diag(x) M.
    """
    cdef Py_ssize_t i, j
    cdef vec* K = room.work
    cdef vec* A = K + n * n
    for i in range(n * n):
        room.anchor[i], room.M[i] = room.F[i], room.inverse[i]
    transpose(n, room.F, A)
    symmetric_product(n, A, A, room.D)
    multiply(n, room.F, room.M, A)
    symmetric_product(n, room.F, A, K)
    symmetric_product(n, room.M, room.M, A)
    for i in range(n):
        room.D[i * n + i] += splat(1)
        for j in range(i):
            A[i * n + j] = K[i * n + j] * (A[i * n + j] - splat(1.0 / STIFFNESS) * K[i * n + j])
        A[i * n + i] = K[i * n + i] * (A[i * n + i] + splat(1.01 / STIFFNESS) * room.M[i * n + i])
    invert_square(n, A, 1e-20, room.Q, room.block)


cdef inline vec lengthening(vec odds) noexcept nogil:
    """A long row of F is flattest along itself, where it would only creep towards an eigenvalue 1
    of K. It is hurried until it is so long that rounding costs more than is left to gain."""
    cdef vec excess = odds * splat(1.0 / LARGE_ODDS)
    return splat(0.3) * odds * odds / ((odds + splat(10)) * (splat(1) + excess * excess))


cdef void precondition(int n, Room* room, const vec* v, vec* out) noexcept nogil:
    cdef Py_ssize_t a, i
    cdef vec* A = room.work
    cdef vec* B = A + n * n
    cdef vec* x = room.block
    cdef vec along
    multiply(n, v, room.M, A)
    for i in range(n):
        x[i] = room.anchor[i] * A[i]
    for a in range(1, n):
        for i in range(n):
            x[i] += room.anchor[a * n + i] * A[a * n + i]
    for i in range(n):
        along = dot(n, room.Q + i * n, x)
        for a in range(n):
            A[a * n + i] = along * room.anchor[a * n + i]
    multiply(n, A, room.M, B)
    multiply(n, room.D, v, out)
    for a in range(n):
        along = lengthening(room.D[a * n + a]) * dot(n, room.anchor + a * n, v + a * n)
        for i in range(a * n, a * n + n):
            out[i] += along * room.anchor[i] - B[i]


cdef void factorise_starts(
    const Terrain* terrain, Room* room, vec shake, bits noise
) noexcept nogil:
    """In the lanes that have a shake, turn K into the factor of a valid kernel near it."""
    cdef Py_ssize_t a, i, n = terrain.objective.data.n_items
    cdef bits is_start = greater(shake, splat(0))
    cdef vec* K = room.work
    cdef vec* spreads = room.block
    cdef vec chance, length, jitter
    cdef vec least_gap = larger(splat(1.0 / LARGE_ODDS), splat(0.03) * shake)
    for i in range(n * n):
        K[i] = keep(is_start, room.F[i])
    set_identity(n, room.vectors)
    diagonalise(n, K, room.vectors, SWEEPS)
    for i in range(n):
        # Uniform noise on (-1/2, 1/2) has the variance 1/12.
        spreads[i] = shake * splat(sqrt(12 * terrain.frequencies[i] / n))
    for a in range(n):
        chance = -larger(-larger(K[a * n + a], splat(0)), least_gap - splat(1))
        length = root(chance / (splat(1) - chance))
        for i in range(n):
            # The congruential generator of Numerical Recipes; its top bits make a fraction.
            noise = noise * 1664525 + 1013904223
            jitter = as_vec((noise >> 9) | as_bits(splat(1))) - splat(1.5)
            room.F[a * n + i] = choose(
                is_start, length * room.vectors[a * n + i] + spreads[i] * jitter, room.F[a * n + i]
            )


cdef void find_step(
    Py_ssize_t size, const Room* room, const Pair* pairs, int count, vec scale, vec* step
) noexcept nogil:
    """The two-loop recursion."""
    cdef vec alphas[LONGEST_STAGE]
    cdef vec* rest = room.work
    cdef vec weight
    cdef Py_ssize_t i
    cdef int age
    for i in range(size):
        rest[i], step[i] = room.gradient[i], scale * room.direction[i]
    for age in range(count - 1, -1, -1):
        alphas[age] = weight = pairs[age].inverse_sy * dot(size, pairs[age].s, rest)
        for i in range(size):
            rest[i] -= weight * pairs[age].y[i]
            step[i] -= (scale * weight) * pairs[age].scaled_y[i]
    for age in range(count):
        weight = alphas[age] - pairs[age].inverse_sy * dot(size, pairs[age].y, step)
        for i in range(size):
            step[i] += weight * pairs[age].s[i]


cdef vec take_steps(const Terrain* terrain, Room* room, vec* scale) noexcept nogil:
    """Climb from `room.F`; returns what the last few steps gained, or hoped to."""
    cdef Pair pairs[LONGEST_STAGE]
    cdef Pair* pair
    cdef Py_ssize_t i, n = terrain.objective.data.n_items, size = n * n
    cdef vec next_value, slope, sy, gain, length = splat(1), pace = splat(0)
    cdef bits is_sound, is_taken, is_concave
    cdef int step, count
    set_identity(n, room.vectors)
    cdef vec value = evaluate(terrain, room, room.F, room.gradient, SWEEPS)
    renew_preconditioner(n, room)
    precondition(n, room, room.gradient, room.direction)
    for step in range(terrain.n_steps):
        pair = pairs + step
        pair.s = room.history + 3 * (step % (MEMORY + 1)) * size
        pair.y, pair.scaled_y = pair.s + size, pair.s + 2 * size
        count = min(step, <int> MEMORY)
        find_step(size, room, pair - count, count, scale[0], pair.s)
        for i in range(size):
            pair.s[i] *= length
            room.trial[i] = room.F[i] + pair.s[i]
        next_value = evaluate(terrain, room, room.trial, room.next_gradient, 1)
        precondition(n, room, room.next_gradient, room.next_direction)
        slope = dot(size, room.gradient, pair.s)
        sy = slope - dot(size, room.next_gradient, pair.s)
        gain = splat(2) * slope - sy
        is_sound = greater(splat(1e10), magnitude(sy) + magnitude(next_value))
        is_concave = is_sound & greater(sy, splat(1e-30))
        is_taken = is_sound & greater(gain, splat(0))
        if terrain.objective.data.table == NULL:
            # A step over a wall, where some set is impossible, fools the trapezoid rule.
            is_taken &= greater(next_value, value - splat(1e-4))
        for i in range(size):
            pair.s[i] = keep(is_concave, pair.s[i])
            pair.y[i] = keep(is_concave, room.gradient[i] - room.next_gradient[i])
            pair.scaled_y[i] = keep(is_concave, room.direction[i] - room.next_direction[i])
            room.F[i] = choose(is_taken, room.trial[i], room.F[i])
            room.gradient[i] = choose(is_taken, room.next_gradient[i], room.gradient[i])
            room.direction[i] = choose(is_taken, room.next_direction[i], room.direction[i])
        pair.inverse_sy = keep(is_concave, splat(1) / sy)
        scale[0] = choose(is_concave, sy / dot(size, pair.y, pair.scaled_y), scale[0])
        value = choose(is_taken, next_value, value)
        length = choose(
            is_taken, choose(is_concave, splat(1), splat(3) * length), splat(0.4) * length
        )
        if step >= terrain.n_steps - STEPS_IN_THE_PACE:
            pace += choose(is_taken, gain, keep(is_sound, slope))
    return pace


cdef bits hash_signs(int n, const vec* A) noexcept nogil:
    """Of the triangles through item 0."""
    cdef bits signs, pattern = as_bits(splat(1))
    cdef Py_ssize_t i, j
    for i in range(2, n):
        for j in range(1, i):
            signs = (as_bits(A[i]) ^ as_bits(A[j]) ^ as_bits(A[i * n + j])) >> 31
            pattern = pattern * 1664525 + signs
    return pattern


cdef void take_stage(
    const Terrain* terrain, Room* room, Climber** climbers, int count
) noexcept nogil:
    cdef Py_ssize_t i, slot, n = terrain.objective.data.n_items
    cdef Climber* climber
    cdef vec shake = splat(0), scale = splat(0)
    cdef bits noise = as_bits(splat(0))
    cdef bint has_starts = False
    cdef unsigned int mode = float_mode()
    set_float_mode(mode | FLUSH_TO_ZERO)
    for slot in range(LANES):
        climber = climbers[min(slot, count - 1)]
        has_starts |= climber.shake > 0
        set_lane(&shake, slot, climber.shake)
        set_lane(&scale, slot, 1.5 if climber.shake > 0 else climber.scale)
        (<unsigned int*> &noise)[slot] = climber.seed
        for i in range(n * n):
            (<float*> (room.F + i))[slot] = climber.matrix[i]
    if has_starts:
        factorise_starts(terrain, room, shake, noise)
    cdef vec pace = take_steps(terrain, room, &scale)
    cdef vec value = evaluate(terrain, room, room.F, NULL, 1)
    cdef bits signs = hash_signs(n, room.inverse)
    for slot in range(count):
        climber = climbers[slot]
        climber.signs = (<unsigned int*> &signs)[slot]
        climber.value, climber.pace = lane(value, slot), lane(pace, slot)
        climber.shake, climber.scale = 0, lane(scale, slot)
        for i in range(n * n):
            climber.matrix[i] = (<float*> (room.F + i))[slot]
    set_float_mode(mode)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<Stage*> kernels)[0] = take_stage
