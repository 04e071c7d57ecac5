"""Nonsymmetric kernels from the matrices that users give.

A matrix is a kernel if no principal minor is negative. That is hard to decide in general, but it
holds whenever the symmetric part is semidefinite (Gartrell, Brunel, Dohmatob and Krichene 2019).
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_ext.linalg import symmetric
from dppfit._checks import dense_array, real_array, repaired_factor, require_finite
from dppfit._kernels import validation
from dppfit._kernels.features import FeatureKernel
from dppfit._kernels.kernel import Kernel
from dppfit._kernels.law import SETS_IN_A_CHUNK
from dppfit._kernels.limits import MAX_TRACE, check_dense_size
from dppfit._kernels.nonsymmetric.dense import (
    MOST_ITEMS_BY_MINORS,
    Dense,
    Marginal,
    has_semidefinite_part,
)
from dppfit._kernels.nonsymmetric.low_rank import LowRank
from dppfit._kernels.saved import TOLERANCE, loader, require
from dppfit._likelihood.minors import Factored, Square
from dppfit._linalg import decompose
from dppfit._runtime.wording import option
from dppfit._typing import BoolArray, FloatArray

# The rounding of arithmetic, in a balanced matrix or in a probability.
ROUNDING = 1e-13


def _square(value: ArrayLike, name: str) -> tuple[FloatArray, float]:
    shape: tuple[int, ...] = getattr(value, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1]:
        check_dense_size(shape[0], name)
    if (given := dense_array(value, name)).dtype.kind == "c":
        raise TypeError(
            f"{name} is complex, and {option('symmetric', False)} is for real kernels; "
            "leave it out for a Hermitian one"
        )
    matrix, precision = real_array(given, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix; got shape {matrix.shape}")
    require_finite(matrix, name)
    if np.abs(matrix).max(initial=0) * len(matrix) > MAX_TRACE**0.5:
        raise ValueError(f"{name}'s entries are past the limit of about 1e150; scale it down")
    return matrix.copy(), precision


def _negative_set(kernel: Dense, least_chance: float) -> list[int] | None:
    """A set of the kernel's items whose minor is negative, unless its chance is all but zero."""
    bits = np.arange(kernel.n_items)
    for first in range(0, 2 ** len(bits), SETS_IN_A_CHUNK):
        subsets = np.arange(first, min(first + SETS_IN_A_CHUNK, 2 ** len(bits)))
        members = (subsets[:, None] >> bits & 1).astype(bool)
        indptr = np.concatenate([[0], np.cumsum(members.sum(axis=1))])
        sets = kernel._rows_of_sets(indptr, members.nonzero()[1].astype(np.int32))
        logs, is_negative = kernel.matrix.log_minors(*sets, None)
        if least_chance:
            is_negative &= logs > np.log(least_chance) + logs.max()
        if is_negative.any():
            return [int(item) for item in bits[members[is_negative.argmax()]]]
    return None


def _repaired(M: FloatArray, precision: float) -> FloatArray | None:
    """With a semidefinite symmetric part, if the rounding of printing explains the change."""
    part = (M + M.T) / 2
    if not symmetric.is_within_rounding(part, precision, False):
        return None
    factor = repaired_factor(part, precision)
    return np.asarray(factor @ factor.T + (M - M.T) / 2)


def from_ensemble(L: ArrayLike) -> Kernel:
    M, precision = _square(L, "L")
    if np.array_equal(M, M.T):
        return validation.from_ensemble(L)
    kernel = Dense(Square(M))
    if has_semidefinite_part(M, ROUNDING):
        return kernel
    is_small = len(M) <= MOST_ITEMS_BY_MINORS
    if is_small and (negative := _negative_set(kernel, 0)) is None:
        return kernel
    if (repaired := _repaired(M, precision)) is not None:
        return Dense(Square(repaired))
    if is_small:
        raise ValueError(
            f"L must have no negative principal minor, but that on the rows {negative} is "
            f"{np.linalg.det(kernel.matrix.block(np.array(negative))):.4g}"
        )
    raise ValueError(
        f"with more than {MOST_ITEMS_BY_MINORS} items, L's symmetric part (L + Lᵀ) / 2 must be "
        "positive semidefinite, but it has the eigenvalue "
        f"{decompose.eigenvalues((M + M.T) / 2)[0]:.4g}"
    )


@loader("nonsymmetric K")
def from_marginal(K: ArrayLike) -> Kernel:
    """L's symmetric part is semidefinite just when 2K − I has no singular value above 1."""
    given, precision = _square(K, "K")
    if np.array_equal(given, given.T):
        return validation.from_marginal(K)
    n, scale = len(given), min(np.abs(given).sum(), 1)
    # The eigenvalues of K + Kᵀ − 2KᵀK are (1 − σ²) / 2, and keep the digits of a small K.
    gaps, vectors = decompose.eigh(given + given.T - 2 * decompose.product(given.T, given))
    if gaps[0] > -ROUNDING * scale:
        return Marginal(given)
    problem = (
        f"with more than {MOST_ITEMS_BY_MINORS} items, K must be that of an L whose symmetric part "
        f"is positive semidefinite, so 2K − I may have no singular value above 1; it has "
        f"{np.sqrt(1 - 2 * gaps[0]):.10g}"
    )
    if n <= MOST_ITEMS_BY_MINORS:
        try:
            kernel = Marginal(given)
            negative = _negative_set(kernel, ROUNDING * scale)
        except np.linalg.LinAlgError:
            negative = []
        if negative is None:
            return kernel
        problem = f"K must give no set a negative probability, but it does so for rows {negative}"
    allowed = 2 * symmetric.eigenvalue_allowance(n, precision) * scale
    if gaps[0] < -allowed:
        raise ValueError(problem)
    # Singular values that rounding has moved from 1 go back to it.
    moved = gaps < min(-100 * gaps[0], allowed)
    V, shifts = vectors[:, moved], np.expm1(-np.log1p(-2 * gaps[moved]) / 2)
    return Marginal(given + (given @ V - V / 2) * shifts @ V.T)


def from_features(features: ArrayLike, core: ArrayLike, diagonal: ArrayLike | None) -> Kernel:
    B = validation.rows_of_items(features, "features")
    require_finite(B, "features")
    C, precision = _square(core, "core")
    if len(C) != B.shape[1]:
        raise ValueError(
            f"core must have a row and a column for each of the {B.shape[1]} columns of features; "
            f"got shape {C.shape}"
        )
    d = validation.per_item(0 if diagonal is None else diagonal, "diagonal", len(B))
    with np.errstate(over="ignore"):
        trace = decompose.squared_rows(B).sum() * np.abs(C).max(initial=0) + d.sum()
    if not trace < MAX_TRACE**0.5:
        raise ValueError("the kernel's entries are past the limit of about 1e150; scale it down")
    if not has_semidefinite_part(C, ROUNDING):
        if (repaired := _repaired(C, precision)) is None:
            raise ValueError(
                "the core's symmetric part must be positive semidefinite, but it has the "
                f"eigenvalue {decompose.eigenvalues((C + C.T) / 2)[0]:.4g}"
            )
        C = repaired
    return LowRank(Factored(B, C, d)) if len(C) else FeatureKernel(B.copy(), d)


def _possible(kernel: Kernel, n_forced: int) -> Kernel:
    """The kernel given that its first items are drawn."""
    require(0 <= n_forced <= kernel.n_items, "it has more forced rows than rows")
    items = np.arange(kernel.n_items)
    return kernel.conditioned(items[:n_forced], items[n_forced:]) if n_forced else kernel


@loader("nonsymmetric", flips="?")
def _load_dense(*, matrix: FloatArray, flips: BoolArray) -> Kernel:
    M, _ = _square(matrix, "matrix")
    require(flips.ndim == 1, "its flips have the wrong shape")
    kernel, is_small = Dense(Square(M)), len(M) <= MOST_ITEMS_BY_MINORS
    require(
        has_semidefinite_part(M, TOLERANCE) or (is_small and not _negative_set(kernel, TOLERANCE)),
        "its matrix is no kernel",
    )
    _possible(kernel, len(M) - len(flips))
    return Dense(Square(M), len(M) - len(flips), flips)


@loader("nonsymmetric features", n_forced="i8")
def _load_low_rank(
    *, features: FloatArray, core: FloatArray, diagonal: FloatArray, n_forced: NDArray[np.int64]
) -> Kernel:
    require(diagonal.ndim == 1, "its diagonal has the wrong shape")
    return _possible(from_features(features, core, diagonal), n_forced.item())
