"""det(I + zL) for L = diag(d) + B B^T, with vectors along the items; see `Node`.

With w = z / (1 + z d), it is det(I + B^T diag(w) B) times the product of 1 + z d. Each function is
written for complex z, and compiled again without the imaginary parts.
"""

from libc.math cimport atan2

from dpp_ext.linalg.product cimport Factor, multiply_by_tiles
from dpp_ext.low_rank.kernels cimport STRIP, EnsembleKernels, Node, Strip, core_size
from dpp_ext.simd.logarithm cimport Product, log_product, multiply_by, start_product
from dpp_ext.simd.vector cimport LANES, lane, lane_sum, load, magnitude, splat, store, vec
from dpp_ext.workspace cimport whole_lines

cdef struct Complex:
    vec re
    vec im


cdef inline Complex times(bint is_complex, Complex x, Complex y) noexcept nogil:
    if is_complex:
        return Complex(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re)
    return Complex(x.re * y.re, splat(0))


cdef inline Complex over(bint is_complex, Complex x, Complex y) noexcept nogil:
    if not is_complex:
        return Complex(x.re / y.re, splat(0))
    cdef vec scale = splat(1) / (y.re * y.re + y.im * y.im)
    return times(True, x, Complex(y.re * scale, -y.im * scale))


cdef inline Complex direction(Complex x) noexcept nogil:
    """The same angle, at a length near 1."""
    cdef vec scale = splat(1) / (magnitude(x.re) + magnitude(x.im))
    return Complex(x.re * scale, x.im * scale)


cdef inline Complex weight_at(
    bint is_complex, const Strip* strip, const Node* node, Py_ssize_t i, Complex* own
) noexcept nogil:
    """w for a vector of items; `own` becomes 1 + z d."""
    cdef vec odds = load(strip.odds + i), d = load(strip.d + i)
    cdef Complex z = Complex(splat(node.z[0]) * odds, splat(node.z[1]) * odds)
    own[0] = Complex(splat(1) + z.re * d, z.im * d)
    return over(is_complex, z, own[0])


cdef inline void add_four(
    bint is_complex, const Strip* strip, const double* w, Py_ssize_t a, Py_ssize_t b, double* row
) noexcept nogil:
    """To the entries from b on of the core's row a, as far as the diagonal."""
    cdef Complex sums[4]
    cdef vec own, re, im, other
    cdef Py_ssize_t i, j, width = strip.width
    for j in range(4):
        sums[j] = Complex(splat(0), splat(0))
    for i in range(width // LANES):
        own = load(strip.B + a * width + i * LANES)
        re, im = own * load(w + i * LANES), own * load(w + STRIP + i * LANES)
        for j in range(4):
            other = load(strip.B + min(b + j, a) * width + i * LANES)
            sums[j].re += re * other
            sums[j].im += im * other
    for j in range(4):
        if b + j <= a:
            row[b + j] += lane_sum(sums[j].re)
            if is_complex:
                row[core_size(strip.rank) + b + j] += lane_sum(sums[j].im)


cdef inline void add_items(
    bint is_complex, const Strip* strip, Node* node, double* w
) noexcept nogil:
    cdef Complex own, weight, phases = Complex(splat(1), splat(0))
    cdef double complex phase = 1
    cdef Product product
    cdef Py_ssize_t i, a, b
    start_product(&product, splat(1))
    for i in range(strip.width // LANES):
        weight = weight_at(is_complex, strip, node, i * LANES, &own)
        store(w + i * LANES, weight.re)
        store(w + STRIP + i * LANES, weight.im)
        multiply_by(&product, own.re * own.re + own.im * own.im if is_complex else own.re)
        if is_complex:
            phases = times(True, phases, direction(own))
    node.log_det[0] += lane_sum(log_product(&product)) / (1 + is_complex)
    if is_complex:
        for i in range(LANES):
            phase *= lane(phases.re, i) + 1j * lane(phases.im, i)
        node.log_det[1] += atan2(phase.imag, phase.real)
    for a in range(strip.rank):
        for b in range(0, a + 1, 4):
            add_four(is_complex, strip, w, a, b, node.core + a * whole_lines(strip.rank))


cdef inline void invert(bint is_complex, Py_ssize_t rank, Node* node, double* work) noexcept nogil:
    """Gauss-Jordan elimination needs no pivoting here: z off the negative axis keeps the core's
    quadratic form within a half plane."""
    cdef Py_ssize_t a, b, j, width = whole_lines(rank), apart = core_size(rank) * is_complex
    cdef double* re = node.core
    cdef double* im = re + apart
    cdef Complex pivot, factor, entry, one = Complex(splat(1), splat(0)), phase = one
    cdef Product product
    start_product(&product, splat(1))
    for a in range(rank):
        re[a * width + a] += 1
        for b in range(a):
            re[b * width + a], im[b * width + a] = re[a * width + b], im[a * width + b]
    for a in range(rank):
        pivot = Complex(splat(re[a * width + a]), splat(im[a * width + a]))
        multiply_by(&product, pivot.re * pivot.re + pivot.im * pivot.im if is_complex else pivot.re)
        if is_complex:
            phase = direction(times(True, phase, pivot))
        pivot = over(is_complex, one, pivot)
        # The pivot's column is set aside, and replaced by that of the identity.
        for b in range(rank):
            work[b], work[width + b] = re[b * width + a], im[b * width + a]
            im[b * width + a] = 0
            re[b * width + a] = a == b
        for j in range(a * width // LANES, (a + 1) * width // LANES):
            entry = times(is_complex, pivot, Complex((<vec*> re)[j], (<vec*> im)[j]))
            (<vec*> im)[j] = entry.im
            (<vec*> re)[j] = entry.re
        for b in range(rank):
            if b == a:
                continue
            factor = Complex(splat(work[b]), splat(work[width + b]))
            for j in range(width // LANES):
                entry = times(is_complex, factor, Complex(
                    (<vec*> (re + a * width))[j], (<vec*> (im + a * width))[j]
                ))
                (<vec*> (re + b * width))[j] -= entry.re
                if is_complex:
                    (<vec*> (im + b * width))[j] -= entry.im
    node.log_det[0] += lane(log_product(&product), 0) / (1 + is_complex)
    if is_complex:
        node.log_det[1] += atan2(lane(phase.im, 0), lane(phase.re, 0))


cdef inline void add_derivatives(
    bint is_complex, const Strip* strip, const Node* node, const double* weight, double* out,
    const double* solved,
) noexcept nogil:
    cdef Py_ssize_t i, a, at, rank = strip.rank, width = strip.width
    cdef Complex own, w, weighted, entry, form, left
    cdef vec in_d
    for i in range(width // LANES):
        w = weight_at(is_complex, strip, node, i * LANES, &own)
        weighted = times(is_complex, w, Complex(splat(weight[0]), splat(weight[1])))
        form = Complex(splat(0), splat(0))
        for a in range(rank):
            at = a * width + i * LANES
            entry = Complex(load(solved + at), load(solved + at + is_complex * rank * width))
            form.re += entry.re * load(strip.B + at)
            form.im += entry.im * load(strip.B + at)
            (<vec*> (out + at))[0] += splat(2) * times(is_complex, weighted, entry).re
        left = times(is_complex, w, form)
        in_d = times(is_complex, weighted, Complex(splat(1) - left.re, -left.im)).re
        (<vec*> (out + rank * width))[i] += in_d
        (<vec*> (out + (rank + 1) * width))[i] += (
            times(is_complex, weighted, form).re + load(strip.d + i * LANES) * in_d
        )


cdef void add_strip(const Strip* strip, Node* node, double* work) noexcept nogil:
    if node.is_complex:
        add_items(True, strip, node, work)
    else:
        add_items(False, strip, node, work)


cdef void invert_core(Py_ssize_t rank, Node* node, double* work) noexcept nogil:
    if node.is_complex:
        invert(True, rank, node, work)
    else:
        invert(False, rank, node, work)


cdef void add_gradient(
    const Strip* strip, const Node* node, const double* weight, double* out, double* work
) noexcept nogil:
    cdef Py_ssize_t rank = strip.rank, width = strip.width
    multiply_by_tiles(
        rank * (1 + node.is_complex), width, rank, Factor(node.core, whole_lines(rank), 1),
        strip.B, width, work, width, False,
    )
    if node.is_complex:
        add_derivatives(True, strip, node, weight, out, work)
    else:
        add_derivatives(False, strip, node, weight, out, work)


cdef public void fill_kernels(void* kernels) noexcept nogil:
    (<EnsembleKernels*> kernels)[0] = EnsembleKernels(add_strip, invert_core, add_gradient)
