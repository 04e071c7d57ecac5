"""What a Cholesky factor tells about a positive definite kernel."""

from __future__ import annotations

import numpy as np

from dppfit._models.decompose import product, squared_rows
from dppfit._models.deferred import interruptible
from dppfit._models.factors import Positions
from dppfit._typing import FloatArray


def factor(A: FloatArray) -> FloatArray:
    return interruptible(len(A) ** 3 / 3, lambda: np.asarray(np.linalg.cholesky(A), np.float64))


def is_definite(A: FloatArray, sign: float, shifts: FloatArray) -> bool:
    """Whether sign · A + diag(shifts) is positive definite."""
    try:
        factor(sign * A + np.diag(shifts))
    except np.linalg.LinAlgError:
        return False
    return True


class Resolvent:
    """I + A, factored. Its results are accurate also where A is tiny beside I."""

    def __init__(self, A: FloatArray) -> None:
        self._matrix = A
        self._factor = factor(A + np.eye(len(A)))
        excess = A.diagonal() - squared_rows(np.tril(self._factor, -1))
        small = np.abs(excess) < 0.5
        large_logs = 2 * np.log(self._factor.diagonal()[~small])
        self.log_det = float(np.log1p(excess[small]).sum() + large_logs.sum())

    def ratio(self) -> FloatArray:
        """A (I + A)⁻¹, which is I − (I + A)⁻¹."""
        root = np.linalg.inv(self._factor)
        inverse = product(root.T, root)
        diagonal = 1 - inverse.diagonal()
        small = np.abs(diagonal) < 0.01
        diagonal[small] = np.einsum("ij,ij->i", self._matrix[small], inverse[small])
        result = np.subtract(0, inverse, out=inverse)
        np.fill_diagonal(result, diagonal)
        return result


def leading_rows(A: FloatArray, first: Positions) -> FloatArray:
    """The first rows of A's upper Cholesky factor, with the items `first` eliminated first."""
    rows = A[first]
    return np.linalg.inv(factor(rows[:, first])) @ rows


def schur(A: FloatArray, first: Positions, rest: Positions) -> FloatArray:
    rows = leading_rows(A, first)[:, rest]
    complement = A[np.ix_(rest, rest)]
    complement -= product(rows.T, rows)
    return complement


def marginal_given(
    K: FloatArray, include: Positions, exclude: Positions, free: Positions
) -> FloatArray:
    """Excluding items is including them in the complement, whose kernel is I − K."""
    if len(exclude):
        rest = np.concatenate([include, free])
        corner = np.eye(len(exclude)) - K[np.ix_(exclude, exclude)]
        rows = np.linalg.inv(factor(corner)) @ K[np.ix_(exclude, rest)]
        K = K[np.ix_(rest, rest)] + product(rows.T, rows)
        include, free = np.arange(len(include)), np.arange(len(include), len(rest))
    return schur(K, include, free) if len(include) else K
