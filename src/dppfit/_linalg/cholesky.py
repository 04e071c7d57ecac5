"""What a Cholesky factor tells about a positive definite kernel."""

from __future__ import annotations

import math

import numpy as np

from dpp_ext.linalg import decompositions
from dppfit._linalg.decompose import EPSILON, product, squared_rows
from dppfit._runtime.lazy import lazy
from dppfit._runtime.threads import interruptible
from dppfit._typing import FloatArray, Positions

# An eigenvalue within this share of the diagonal from a bound counts as on it.
MARGIN = 1e-9
FEWEST_ROWS_IN_SINGLE_PRECISION = 200


def _factor(A: FloatArray, shift: float = 0, invert: bool = False) -> FloatArray:
    """Of a matrix that is known to be definite."""
    lower = interruptible(len(A) ** 3 / 2, lambda: decompositions.cholesky(A, shift, invert))
    assert lower is not None
    return lower


def is_definite(A: FloatArray, sign: float, shift: float, scale: float = 1) -> bool:
    """Whether sign · A + shift · I is positive definite, with its diagonal times `scale`."""
    return interruptible(len(A) ** 3 / 3, lambda: decompositions.is_definite(A, sign, shift, scale))


def determinant(A: FloatArray) -> float:
    """Of a semidefinite matrix; 0 if it is singular to rounding."""
    lower = interruptible(len(A) ** 3 / 3, lambda: decompositions.cholesky(A))
    if lower is None:
        return 0.0
    pivots, noise = [root * root for root in lower.diagonal().tolist()], 8 * len(A) * EPSILON
    entries = A.diagonal().tolist()
    is_singular = any(pivot < noise * entry for pivot, entry in zip(pivots, entries, strict=True))
    return 0.0 if is_singular else float(math.prod(pivots))


def is_above_zero(A: FloatArray) -> bool:
    """Whether A's eigenvalues are all so, by the margin."""
    return is_definite(A, 1, 0, 1 - MARGIN)


def is_below(A: FloatArray, bound: float) -> bool:
    return is_definite(A, -1, (1 - MARGIN) * bound)


def is_plainly_above_zero(A: FloatArray) -> bool:
    """Quicker than `is_above_zero` for a large matrix, but it may miss."""
    if len(A) < FEWEST_ROWS_IN_SINGLE_PRECISION:
        return is_above_zero(A)
    return _is_plainly_definite(A, 1, 0)


def is_plainly_below(A: FloatArray, bound: float) -> bool:
    """Quicker than `is_below` for a large semidefinite matrix, but it may miss."""
    if len(A) < FEWEST_ROWS_IN_SINGLE_PRECISION:
        return is_below(A, bound)
    # The largest eigenvalue is at most the sum of those of two diagonal blocks.
    half = len(A) // 2
    blocks = (A[rows, rows].copy() for rows in (slice(half), slice(half, None)))
    if A.diagonal().max() < bound / 6 and all(is_plainly_below(B, 0.499 * bound) for B in blocks):
        return True
    return _is_plainly_definite(A, -1, 0.9999 * bound)


def _is_plainly_definite(A: FloatArray, sign: float, shift: float) -> bool:
    return interruptible(
        len(A) ** 3 / 6, lambda: decompositions.is_plainly_definite(A, sign, shift)
    )


class Resolvent:
    """I + A, factored. Its results are accurate also where A is tiny beside I."""

    def __init__(self, A: FloatArray) -> None:
        self._matrix = A
        self._lower = _factor(A, 1)

    @lazy
    def log_det(self) -> float:
        roots = self._lower.diagonal()
        total = 2 * float(np.log(roots).sum())
        if abs(total) > 0.5:
            return total
        excess = self._matrix.diagonal() - squared_rows(np.tril(self._lower, -1))
        return float(np.log1p(excess).sum())

    def ratio(self) -> FloatArray:
        """A (I + A)⁻¹, which is I − (I + A)⁻¹."""
        A = self._matrix
        return interruptible(len(A) ** 3, lambda: decompositions.resolvent_ratio(A, self._lower))


def submatrix(A: FloatArray, items: Positions) -> FloatArray:
    return A.take(items, axis=0).take(items, axis=1)


def leading_rows(A: FloatArray, first: Positions) -> FloatArray:
    """The first rows of A's upper Cholesky factor, with the items `first` eliminated first."""
    rows = A[first]
    return product(_factor(rows.take(first, axis=1), invert=True), rows)


def schur(A: FloatArray, first: Positions, rest: Positions) -> FloatArray:
    rows = leading_rows(A, first).take(rest, axis=1)
    complement = submatrix(A, rest)
    complement -= product(rows.T, rows)
    return complement


def marginal_given(
    K: FloatArray, include: Positions, exclude: Positions, free: Positions
) -> FloatArray:
    """Excluding items is including them in the complement, whose kernel is I − K."""
    if len(exclude):
        rest = np.concatenate([include, free])
        corner = np.eye(len(exclude)) - submatrix(K, exclude)
        rows = product(_factor(corner, invert=True), K[exclude].take(rest, axis=1))
        K = submatrix(K, rest)
        K += product(rows.T, rows)
        include, free = np.arange(len(include)), np.arange(len(include), len(rest))
    return schur(K, include, free) if len(include) else K
