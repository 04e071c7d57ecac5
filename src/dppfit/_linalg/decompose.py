"""Eigenvectors that tell rounding from rank, also when items or features differ widely in scale.

Each function returns the positive eigenvalues only, and C-ordered eigenvectors in columns.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import qr

from dpp_ext.linalg import decompositions, symmetric
from dppfit._checks import check_matrices
from dppfit._linalg.real_form import complex_form, is_real_form, real_form
from dppfit._runtime.threads import LARGEST_WITHOUT_BLAS_THREADS, interruptible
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
ENTRIES_IN_A_CHUNK = 2**16
FEWEST_ROWS_TO_PIVOT = 100
# From here, the real form of a complex matrix is decomposed as that matrix, in half the time.
FEWEST_ROWS_AS_COMPLEX = 16


def eigh(A: FloatArray, overwrite: bool = False) -> tuple[FloatArray, FloatArray]:
    """NumPy and SciPy may each have a BLAS, whose idle threads spin and slow the other's. So this
    stays with NumPy, like the products around it, unless `overwrite` spares it two copies."""
    work = 8 * len(A) ** 3
    if len(A) >= FEWEST_ROWS_AS_COMPLEX and is_real_form(A):
        values, vectors = interruptible(work, lambda: np.linalg.eigh(complex_form(A)))
        # LAPACK leaves the first row real. An entry's rounding is judged by its size, and a zero
        # part would seem exact.
        vectors *= 0.6 + 0.8j
        return values.repeat(2), real_form(vectors)
    if len(A) > LARGEST_WITHOUT_BLAS_THREADS and not overwrite:
        return interruptible(work, lambda: np.linalg.eigh(A))
    rows = A if overwrite else A.copy()
    return interruptible(work, lambda: decompositions.eigh(rows)), rows.T


def eigenvalues(A: FloatArray) -> FloatArray:
    return interruptible(4 * len(A) ** 3, lambda: np.asarray(np.linalg.eigvalsh(A), np.float64))


def plain_eigenvalues(A: FloatArray) -> FloatArray | None:
    """Of a definite matrix, in half the time that its eigenvectors take, if that is accurate."""
    if not len(A) or is_graded(A.diagonal()):
        return None
    values = eigenvalues(A)
    return values if values[0] > rounding_level(len(A), EPSILON) * values[-1] else None


def is_graded(diagonal: FloatArray) -> bool:
    return not diagonal.min() > diagonal.max() / WIDEST_PLAIN_DIAGONAL


def thin_svd(A: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    return interruptible(20 * A.size * min(A.shape), lambda: np.linalg.svd(A, full_matrices=False))


def rounding_level(n_items: int, precision: float) -> float:
    """How far rounding moves the eigenvalues of a matrix of norm 1."""
    return precision + EPSILON * (2 + math.sqrt(n_items))


def of_symmetric(
    A: FloatArray, precision: float = EPSILON, overwrite: bool = False
) -> tuple[FloatArray, FloatArray]:
    """Of a matrix that is positive semidefinite but for rounding."""
    diagonal = A.diagonal()
    if len(A) and not is_graded(diagonal):
        return _above_rounding(*eigh(A if overwrite else A.copy(), overwrite=True), precision)
    live = diagonal > 0
    if not live.any():
        return np.empty(0), np.empty((len(A), 0))
    if not live.all():
        values, live_vectors = of_symmetric(A[np.ix_(live, live)], precision, overwrite=True)
        vectors = np.zeros((len(A), len(values)))
        vectors[live] = live_vectors
        return values, vectors
    values, vectors = eigh(unit_diagonal(A), overwrite=True)
    if values[0] < -math.sqrt(precision):
        # The small rows are themselves rounding, left by the large ones.
        return _above_rounding(*eigh(A), precision)
    values, vectors = _above_rounding(values, vectors, precision)
    return _with_diagonal(diagonal, values, vectors)


def matrices_at_rank(n_items: int, rank: int) -> float:
    """The N by N matrices' worth that a kernel and the decomposition of its factor take."""
    share = rank / max(n_items, 1)
    return 1.5 + 4.5 * share + 6 * share**2


def _with_diagonal(
    diagonal: FloatArray, values: FloatArray, vectors: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """From those of the matrix's `unit_diagonal`. It uses up the vectors."""
    check_matrices(len(diagonal), matrices_at_rank(*vectors.shape), "decomposing this kernel")
    vectors *= np.sqrt(diagonal)[:, None]
    vectors *= np.sqrt(values)
    return of_factor(vectors, has_full_rank=True)


def low_rank_factor(A: FloatArray) -> FloatArray | None:
    """F with F Fᵀ = A, in N² r steps by pivoted Cholesky; None unless the rank r is low."""
    if len(A) < FEWEST_ROWS_TO_PIVOT:
        return None
    diagonal, roots = A.diagonal(), np.ones(len(A))
    if is_graded(diagonal):
        # Each row is then judged by its own rounding.
        roots, diagonal = np.sqrt(diagonal.clip(0)), (diagonal > 0).astype(np.float64)
    scales = np.divide(1, roots, np.zeros(len(A)), where=roots > 0)
    tolerance = 2 * rounding_level(len(A), EPSILON) * diagonal.max()
    factor = interruptible(
        len(A) ** 3 / 3, lambda: decompositions.pivoted_cholesky(A, scales, tolerance)
    )
    # A slightly indefinite matrix can make the last columns large, and so wrong.
    if factor is None or not np.abs(squared_rows(factor) - diagonal).max() <= 4 * tolerance:
        return None
    factor *= roots[:, None]
    return factor if factor.size else None


def of_low_rank(factor: FloatArray) -> tuple[FloatArray, FloatArray]:
    """`of_symmetric`, from the matrix's `low_rank_factor`."""

    def plainly(F: FloatArray) -> tuple[FloatArray, FloatArray]:
        vectors, singular, _ = thin_svd(F)
        return _above_rounding(singular[::-1] ** 2, vectors[:, ::-1], EPSILON)

    diagonal = squared_rows(factor)
    if not is_graded(diagonal):
        return plainly(factor)
    roots = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    return _with_diagonal(diagonal, *plainly(factor / roots[:, None]))


def _above_rounding(
    values: FloatArray, vectors: FloatArray, precision: float
) -> tuple[FloatArray, FloatArray]:
    noise = max(rounding_level(len(vectors), precision) * values[-1], -2 * values[0])
    first = int(values.searchsorted(noise, "right"))
    return values[first:], np.ascontiguousarray(vectors[:, first:])


def of_factor(F: FloatArray, has_full_rank: bool = False) -> tuple[FloatArray, FloatArray]:
    """Of F Fᵀ, in memory proportional to F's."""
    if 0 < F.shape[1] <= len(F) and (found := _from_gram(F)):
        return found
    if not F.any():
        return np.empty(0), np.empty((len(F), 0))
    Q, R = _pivoted_qr(F)
    sizes = np.abs(R).max(axis=1)
    rank = int(np.count_nonzero(sizes))
    if not has_full_rank and sizes.min() < 1e-12 * sizes.max():
        rank = min(rank, _equilibrated_rank(F))
    left, singular, right = _graded_svd(R[:rank])
    vectors = product(Q[:, :rank], left)
    row_sizes = np.abs(F).max(axis=1, keepdims=True)
    if is_graded(row_sizes**2):
        # These err by EPSILON, which is too much for a small row; F's own rows give it accurately.
        is_small = row_sizes < singular
        np.divide(product(F, right), singular, out=vectors, where=is_small)
    return singular**2, vectors


def product(A: FloatArray, B: FloatArray) -> FloatArray:
    return interruptible(2 * A.size * B.shape[1], lambda: A @ B)


def _from_gram(F: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """The quickest way, if it is accurate: when F's columns are far from dependent."""
    gram = product(F.T, F)
    if min(gram.diagonal().tolist()) < 1e-290:
        return None
    values, rotation = eigh(gram)
    if values[0] > values[-1] / WORST_GRAM_CONDITION:
        return values, product(F, rotation / np.sqrt(values))
    if len(F) < 2 * F.shape[1]:
        return None
    lengths = np.sqrt(gram.diagonal())
    values, rotation = eigh(gram / lengths / lengths[:, None])
    if values[0] < values[-1] / WORST_GRAM_CONDITION:
        return None
    # Only the columns' lengths differ. F is an orthonormal matrix times a small graded one.
    Q, R = _pivoted_qr((rotation * np.sqrt(values)).T * lengths)
    turn, singular, _ = _graded_svd(R)
    return singular**2, product(F, rotation / np.sqrt(values) / lengths[:, None] @ Q @ turn)


def _pivoted_qr(F: FloatArray) -> tuple[FloatArray, FloatArray]:
    """F = QR with R's rows in decreasing size. With the largest rows of F first and its columns
    pivoted, Householder's method is accurate row by row (Cox and Higham 1998)."""
    height = max(ROWS_IN_A_CHUNK, 8 * F.shape[1])
    if len(F) >= 2 * height:
        parts = [_pivoted_qr(rows) for rows in np.array_split(F, len(F) // height)]
        top, R = _pivoted_qr(np.vstack([R for _, R in parts]))
        mixers = np.split(top, len(parts))
        return np.vstack([Q @ mixer for (Q, _), mixer in zip(parts, mixers, strict=True)]), R
    rows = np.argsort(-np.abs(F).max(axis=1), kind="stable")
    pivoted: Any = partial(qr, F[rows], mode="economic", pivoting=True, check_finite=False)
    Q, R, columns = interruptible(20 * F.size * min(F.shape), pivoted)
    return Q[np.argsort(rows)], R[:, np.argsort(columns)]


def _graded_svd(R: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Left vectors, singular values and right vectors, of rows in decreasing size."""
    sizes = np.abs(R).max(axis=1)
    is_wide = sizes.max() / WIDEST_PLAIN_SINGULAR_VALUES > sizes.min()
    if is_wide:
        right, singular, left = interruptible(100 * R.size * len(R), lambda: _wide_svd(R.T))
    else:
        right, singular, left = thin_svd(R.T)
    kept = singular**2 > 0
    return left[kept].T, singular[kept], right[:, kept]


def _wide_svd(A: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A second factorisation makes the matrix nearly diagonal, with its large entries first."""
    Q, triangle = np.linalg.qr(A)
    right, singular, left = decompositions.graded_svd(np.ascontiguousarray(triangle.T, np.float64))
    return np.asarray(Q @ left.T, np.float64), singular, right.T


def _equilibrated_rank(F: FloatArray) -> int:
    """A direction is real if some scaling of the rows and columns lifts it above rounding."""

    def rank(scaled: FloatArray) -> int:
        singular = thin_svd(_pivoted_qr(scaled)[1])[1]
        return int(np.count_nonzero(singular > 8 * rounding_level(F.shape[1], 0) * singular[0]))

    return max(rank(unit_rows(unit_rows(F.T).T)), rank(unit_rows(unit_rows(F).T).T))


def row_chunks(F: FloatArray) -> list[slice]:
    """Slices of rows that stay in the cache from one operation to the next."""
    height = max(1, ENTRIES_IN_A_CHUNK // max(F.shape[1], 1))
    return [slice(first, first + height) for first in range(0, len(F), height)]


def unit_rows(F: FloatArray) -> FloatArray:
    """Each row over its largest entry."""
    sizes = np.abs(F).max(axis=1, keepdims=True, initial=0)
    return np.asarray(F / np.where(sizes > 0, sizes, 1))


def unit_diagonal(A: FloatArray, least: float = 0) -> FloatArray:
    """A_ij / √(A_ii A_jj), with the diagonal taken as at least `least`; 0 where it is still 0."""
    roots = np.sqrt(A.diagonal().clip(least))
    roots[roots == 0] = np.inf
    scaled: FloatArray = A / roots
    scaled /= roots[:, None]
    return scaled


def squared_rows(F: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """F may be complex."""
    F = np.ascontiguousarray(F)
    if F.itemsize == 16:
        F, weights = F.view(np.float64), None if weights is None else weights.repeat(2)
    return symmetric.squared_rows(F, weights)
