"""Eigenvectors that tell rounding from rank, also when items or features differ widely in scale.

Each function returns the positive eigenvalues only, and C-ordered eigenvectors in columns.
"""

from __future__ import annotations

import math

import numpy as np

from dppfit._models.deferred import interruptible
from dppfit._typing import FloatArray

EPSILON = 2.0**-52
# A plain eigendecomposition errs by EPSILON times the largest entry, which is too much for the
# smallest once the diagonal spans more than this.
WIDEST_PLAIN_DIAGONAL = 1e6
# Orthogonalising through the Gram matrix loses this factor of accuracy at most.
WORST_GRAM_CONDITION = 1e4
# Singular values that span more than this need the slower, relatively accurate QR iteration.
WIDEST_PLAIN_SINGULAR_VALUES = 1e9
ROWS_IN_A_CHUNK = 4096


def eigh(A: FloatArray) -> tuple[FloatArray, FloatArray]:
    return interruptible(8 * len(A) ** 3, lambda: np.linalg.eigh(A))


def rounding_level(n_items: int, precision: float) -> float:
    """How far rounding moves the eigenvalues of a matrix of norm 1."""
    return precision + EPSILON * (2 + math.sqrt(n_items))


def of_symmetric(A: FloatArray, precision: float = EPSILON) -> tuple[FloatArray, FloatArray]:
    """Of a matrix that is positive semidefinite but for rounding."""
    diagonal = A.diagonal()
    live = diagonal > 0
    if not live.any():
        return np.empty(0), np.empty((len(A), 0))
    if not live.all():
        values, live_vectors = of_symmetric(A[np.ix_(live, live)], precision)
        vectors = np.zeros((len(A), len(values)))
        vectors[live] = live_vectors
        return values, vectors
    if diagonal.max() / WIDEST_PLAIN_DIAGONAL > diagonal.min():
        roots = np.sqrt(diagonal)[:, None]
        values, vectors = eigh(A / roots / roots.T)
        # Otherwise the small rows are themselves rounding, left by the large ones.
        if values[0] > -math.sqrt(precision):
            values, vectors = _above_rounding(values, vectors, precision)
            return of_factor(roots * vectors * np.sqrt(values), has_full_rank=True)
    return _above_rounding(*eigh(A), precision)


def _above_rounding(
    values: FloatArray, vectors: FloatArray, precision: float
) -> tuple[FloatArray, FloatArray]:
    noise = max(rounding_level(len(values), precision) * values[-1], -2 * values[0])
    first = int(values.searchsorted(noise, "right"))
    return values[first:], np.ascontiguousarray(vectors[:, first:])


def of_factor(F: FloatArray, has_full_rank: bool = False) -> tuple[FloatArray, FloatArray]:
    """Of F Fᵀ, in memory proportional to F's."""
    if not F.any():
        return np.empty(0), np.empty((len(F), 0))
    R = _well_conditioned_triangle(F)
    if R is not None:
        Q, graded = _pivoted_qr(R)
        values, rotation = _of_graded_rows(graded)
        lengths = np.linalg.norm(R, axis=0)
        return values, product(F, np.linalg.solve(R / lengths, Q @ rotation) / lengths[:, None])
    Q, R = _pivoted_qr(F)
    sizes = np.abs(R).max(axis=1)
    rank = np.count_nonzero(sizes)
    if not has_full_rank and sizes.min() < 1e-12 * sizes.max():
        rank = min(rank, _equilibrated_rank(F))
    values, rotation = _of_graded_rows(R[:rank])
    return values, product(Q[:, :rank], rotation)


def product(A: FloatArray, B: FloatArray) -> FloatArray:
    return interruptible(2 * A.size * B.shape[1], lambda: A @ B)


def _well_conditioned_triangle(F: FloatArray) -> FloatArray | None:
    """R of F = QR from the Gram matrix, which is quickest, if that is accurate."""
    if len(F) < 2 * F.shape[1]:
        return None
    gram = product(F.T, F)
    lengths = np.sqrt(gram.diagonal())
    if lengths.min() < 1e-145:
        return None
    gram = gram / lengths / lengths[:, None]
    values = np.linalg.eigvalsh(gram)
    if values[0] * WORST_GRAM_CONDITION < values[-1]:
        return None
    return np.asarray(np.linalg.cholesky(gram).T * lengths)


def _pivoted_qr(F: FloatArray) -> tuple[FloatArray, FloatArray]:
    """F = QR with R's rows in decreasing size. With the largest rows of F first and its columns
    pivoted, Householder's method is accurate row by row (Cox and Higham 1998)."""
    from scipy.linalg import qr

    height = max(ROWS_IN_A_CHUNK, 8 * F.shape[1])
    if len(F) >= 2 * height:
        parts = [_pivoted_qr(rows) for rows in np.array_split(F, len(F) // height)]
        top, R = _pivoted_qr(np.vstack([R for _, R in parts]))
        mixers = np.split(top, len(parts))
        return np.vstack([Q @ mixer for (Q, _), mixer in zip(parts, mixers, strict=True)]), R
    rows = np.argsort(-np.abs(F).max(axis=1), kind="stable")
    Q, R, columns = interruptible(
        20 * F.size * min(F.shape),
        lambda: qr(F[rows], mode="economic", pivoting=True, check_finite=False),
    )
    return Q[np.argsort(rows)], R[:, np.argsort(columns)]


def _of_graded_rows(R: FloatArray) -> tuple[FloatArray, FloatArray]:
    from scipy.linalg import svd

    sizes = np.abs(R).max(axis=1)
    is_wide = sizes.max() / WIDEST_PLAIN_SINGULAR_VALUES > sizes.min()
    # A second factorisation makes the matrix nearly diagonal, with its large entries first.
    lower = np.linalg.qr(R.T, mode="r") if is_wide else R.T
    _, singular, rotation = interruptible(
        40 * R.size * len(R),
        lambda: svd(lower, full_matrices=False, lapack_driver="gesvd" if is_wide else "gesdd"),
    )
    values = singular**2
    return values[values > 0], rotation[values > 0].T


def _equilibrated_rank(F: FloatArray) -> int:
    singular = np.linalg.svd(_pivoted_qr(unit_rows(unit_rows(F.T).T))[1], compute_uv=False)
    return int(np.count_nonzero(singular > 8 * rounding_level(F.shape[1], 0) * singular[0]))


def unit_rows(F: FloatArray) -> FloatArray:
    """Each row over its largest entry."""
    sizes = np.abs(F).max(axis=1, keepdims=True, initial=0)
    return np.asarray(F / np.where(sizes > 0, sizes, 1))


def squared_rows(F: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("ij,ij->i", F, F))
