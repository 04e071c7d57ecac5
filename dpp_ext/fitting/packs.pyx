"""The workspace and the cost of climbs in packs. See packs_simd.pyx."""

from libc.math cimport ldexp

from dpp_ext.fitting.problem cimport GIVEN_SIZE
from dpp_ext.likelihood.ldl cimport sweep_workspace
from dpp_ext.likelihood.observations cimport Observations
from dpp_ext.likelihood.sums cimport size_of
from dpp_ext.likelihood.walk cimport count_entries
from dpp_ext.linalg.triangle cimport triangle
from dpp_ext.simd.cpu cimport lane_count
from dpp_ext.simd.variants cimport load_kernels
from dpp_ext.workspace cimport LINE, aligned, carve

cdef Stage stage
load_kernels(&stage)


cdef void carve_terrain(
    Terrain* terrain, const Objective* objective, double** cursor
) noexcept nogil:
    cdef const Observations* data = objective.data
    terrain.objective = objective
    terrain.shares = <float*> carve(cursor, 0 if data.table == NULL else count_entries(data) // 2)


cdef inline vec* carve_vectors(double** cursor, Py_ssize_t count) noexcept nogil:
    return <vec*> aligned(carve(cursor, count * lane_count() + LINE))


cdef void carve_room(Room* room, int n, double** cursor) noexcept nogil:
    cdef Py_ssize_t square = n * n
    room.F, room.trial = carve_vectors(cursor, square), carve_vectors(cursor, square)
    room.gradient, room.next_gradient = carve_vectors(cursor, square), carve_vectors(cursor, square)
    room.direction = carve_vectors(cursor, square)
    room.next_direction = carve_vectors(cursor, square)
    room.L, room.inverse = carve_vectors(cursor, square), carve_vectors(cursor, square)
    room.G, room.vectors = carve_vectors(cursor, square), carve_vectors(cursor, square)
    room.D, room.M = carve_vectors(cursor, square), carve_vectors(cursor, square)
    room.Q, room.anchor = carve_vectors(cursor, square), carve_vectors(cursor, square)
    room.history = carve_vectors(cursor, 3 * (MEMORY + 1) * square)
    room.packed = carve_vectors(cursor, triangle(n))
    room.packed_sums = carve_vectors(cursor, triangle(n))
    room.block = carve_vectors(cursor, triangle(n) + sweep_workspace(n))
    # Two matrices and the chances of the sizes; or a tree, which only a few items have.
    room.work = carve_vectors(cursor, max(3 * (n + 2) * (n + 2), min(n, 30) * triangle(n + 1)))
    room.one_lane = carve(cursor, 2 * square)


cdef double add_up_shares(
    int n, const double* table, double scale, float* shares
) noexcept nogil:
    """Returns the weight of the subsets of the first n items."""
    cdef double below, total = table[0]
    cdef Py_ssize_t bit
    cdef int item
    for item in range(n):
        bit = <Py_ssize_t> 1 << item
        below = add_up_shares(item, table + bit, scale, shares + bit) if item else table[1]
        shares[bit] = below * scale
        total += below
    return total


cdef void survey_terrain(
    Terrain* terrain, const double* frequencies, const SizeTerm* sizes
) noexcept nogil:
    cdef const Observations* data = terrain.objective.data
    terrain.frequencies, terrain.sizes = frequencies, sizes[0]
    # More items take longer climbs, which L-BFGS should not have to begin anew so often.
    terrain.n_steps = min(max(data.n_items // 2 + 2, 8), <int> LONGEST_STAGE)
    if data.table != NULL:
        add_up_shares(data.n_items, data.table, 1 / data.total, terrain.shares)


cdef int pack_width() noexcept nogil:
    return 2 * lane_count()


cdef void advance_pack(
    const Terrain* terrain, Room* room, Climber** climbers, int count
) noexcept nogil:
    stage(terrain, room, climbers, count)


cdef double pack_nanoseconds(const Objective* objective) noexcept nogil:
    cdef const Observations* data = objective.data
    cdef double size, n = data.n_items
    cdef double total = ((4 if objective.condition == GIVEN_SIZE else 2) * n + 20) * n * n
    cdef Py_ssize_t s
    if data.table != NULL:
        total += ldexp(3.5, data.n_items)
    for s in range(data.sets.count if data.table == NULL else 0):
        size = size_of(&data.sets, s)
        total += 10 + (1 + 0.2 * size) * size * size
    return total * WIDEST_PACK / pack_width()
