"""What a Cholesky factor tells about a positive definite kernel."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from dpp_ext.linalg.symmetric import symmetrized
from dppfit._lazy import lazy
from dppfit._models.decompose import EPSILON, product, squared_rows
from dppfit._threads import interruptible
from dppfit._typing import FloatArray, Positions

# An eigenvalue within this share of the diagonal from a bound counts as on it.
MARGIN = 1e-9
FEWEST_ROWS_IN_SINGLE_PRECISION = 200


def _factor(A: NDArray[Any], clean: bool) -> NDArray[Any] | None:
    """Overwrite a symmetric matrix with its lower factor; None unless it is positive definite."""
    potrf: Any = lapack.spotrf if A.dtype == np.float32 else lapack.dpotrf
    upper, info = interruptible(len(A) ** 3 / 3, lambda: potrf(A.T, clean=clean, overwrite_a=True))
    # OpenBLAS lets a NaN pivot pass, and it spreads to the last one.
    return None if info or (len(A) and not upper[-1, -1] > 0) else np.asarray(upper.T)


def _definite_factor(A: FloatArray) -> FloatArray:
    lower = _factor(A, True)
    assert lower is not None
    return lower


def _inverse_factor(A: FloatArray) -> FloatArray:
    """Of a matrix that is known to be definite, and that may be overwritten."""
    if not len(A):
        return A
    upper = _definite_factor(A).T
    return np.asarray(interruptible(len(A) ** 3 / 3, lambda: lapack.dtrtri(upper)[0].T))


def _with_diagonal(A: NDArray[Any], diagonal: FloatArray) -> NDArray[Any]:
    A.flat[:: len(A) + 1] = diagonal
    return A


def is_definite(A: FloatArray, sign: float, diagonal: FloatArray) -> bool:
    """Whether sign · A, with this diagonal in place of its own, is positive definite."""
    return _factor(_with_diagonal(sign * A, diagonal), False) is not None


def determinant(A: FloatArray) -> float:
    """Of a semidefinite matrix, which is overwritten; 0 if it is singular to rounding."""
    entries = A.diagonal().tolist()
    lower = _factor(A, False)
    if lower is None:
        return 0.0
    pivots, noise = [root * root for root in lower.diagonal().tolist()], 8 * len(A) * EPSILON
    is_singular = any(pivot < noise * entry for pivot, entry in zip(pivots, entries, strict=True))
    return 0.0 if is_singular else float(math.prod(pivots))


def is_above_zero(A: FloatArray) -> bool:
    """Whether A's eigenvalues are all so, by the margin."""
    return is_definite(A, 1, (1 - MARGIN) * A.diagonal())


def is_below(A: FloatArray, bound: float) -> bool:
    return is_definite(A, -1, (1 - MARGIN) * bound - A.diagonal())


def is_plainly_above_zero(A: FloatArray) -> bool:
    """Quicker than `is_above_zero` for a large matrix, but it may miss."""
    if len(A) < FEWEST_ROWS_IN_SINGLE_PRECISION:
        return is_above_zero(A)
    return _is_definite_in_single_precision(A, 1, A.diagonal())


def is_plainly_below(A: FloatArray, bound: float) -> bool:
    """Quicker than `is_below` for a large semidefinite matrix, but it may miss."""
    if len(A) < FEWEST_ROWS_IN_SINGLE_PRECISION:
        return is_below(A, bound)
    # The largest eigenvalue is at most the sum of those of two diagonal blocks.
    half = len(A) // 2
    blocks = A[:half, :half], A[half:, half:]
    if A.diagonal().max() < bound / 6 and all(is_plainly_below(B, 0.499 * bound) for B in blocks):
        return True
    return _is_definite_in_single_precision(A, -1, 0.9999 * bound - A.diagonal())


def _is_definite_in_single_precision(A: FloatArray, sign: float, diagonal: FloatArray) -> bool:
    """`is_definite` at twice the speed, with a margin that covers the rounding."""
    largest = diagonal.max()
    if not diagonal.min() > max(1e-4 * largest, 1e-300):
        return False
    single = np.empty(A.shape, np.float32)
    with np.errstate(over="ignore"):
        np.multiply(A, sign / largest, out=single)
    # Far below the margin, this keeps the factor's entries from decaying into slow subnormals.
    single += 1e-14
    margin = len(A) * 2.0**-23
    return _factor(_with_diagonal(single, (1 - margin) / largest * diagonal), False) is not None


class Resolvent:
    """I + A, factored. Its results are accurate also where A is tiny beside I."""

    def __init__(self, A: FloatArray) -> None:
        self._matrix = A
        self._lower = _definite_factor(_with_diagonal(A.copy(), 1 + A.diagonal()))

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
        n = len(self._matrix)
        if not n:
            return self._matrix
        half, _ = interruptible(n**3, lambda: lapack.dpotri(self._lower.T))
        ratio = symmetrized(half.T)[0]
        ratio *= -2
        _with_diagonal(ratio, -half.diagonal())
        by_products = -np.einsum("ij,ij->i", self._matrix, ratio)
        by_difference = 1 - half.diagonal()
        _with_diagonal(ratio, np.where(np.abs(by_difference) < 0.01, by_products, by_difference))
        ratio += 0  # No negative zeros.
        return ratio


def submatrix(A: FloatArray, items: Positions) -> FloatArray:
    return A.take(items, axis=0).take(items, axis=1)


def leading_rows(A: FloatArray, first: Positions) -> FloatArray:
    """The first rows of A's upper Cholesky factor, with the items `first` eliminated first."""
    rows = A[first]
    return product(_inverse_factor(rows.take(first, axis=1)), rows)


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
        rows = product(_inverse_factor(corner), K[exclude].take(rest, axis=1))
        K = submatrix(K, rest)
        K += product(rows.T, rows)
        include, free = np.arange(len(include)), np.arange(len(include), len(rest))
    return schur(K, include, free) if len(include) else K
