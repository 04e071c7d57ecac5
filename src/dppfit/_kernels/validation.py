"""Kernels from the matrices that users give."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpp_ext.linalg.symmetric import absolute_sum
from dppfit._checks import real_array, require_finite, symmetric_matrix
from dppfit._kernels.dense import EnsembleKernel, MarginalKernel
from dppfit._kernels.features import FeatureKernel
from dppfit._kernels.kernel import Kernel, SpectralKernel
from dppfit._kernels.limits import MAX_TRACE, check_dense_size
from dppfit._kernels.spectrum import Spectrum
from dppfit._linalg import decompose
from dppfit._linalg.cholesky import (
    MARGIN,
    is_above_zero,
    is_definite,
    is_plainly_above_zero,
    is_plainly_below,
)
from dppfit._linalg.decompose import EPSILON
from dppfit._typing import FloatArray


def from_ensemble(value: ArrayLike) -> Kernel:
    L, precision = square_matrix(value, "L")
    check_trace(L.diagonal())
    if is_plainly_above_zero(L):
        return EnsembleKernel(L, True)
    _require_semidefinite(L, precision, "L", "dppfit.nearest_kernel(L)")
    if precision > EPSILON and not is_above_zero(L):
        return SpectralKernel(Spectrum.from_odds(*decompose.of_symmetric(L, precision)))
    return EnsembleKernel(L)


def from_marginal(value: ArrayLike) -> Kernel:
    K, precision = square_matrix(value, "K")
    check_trace(K.diagonal())
    repair = 'dppfit.nearest_kernel(K, kernel="K")'
    above_zero = is_plainly_above_zero(K)
    if not above_zero:
        _require_semidefinite(K, precision, "K", repair)
    below_one = is_plainly_below(K, 1)
    if not below_one and not is_definite(K, -1, 1 + _tolerance(len(K), precision)):
        largest = decompose.eigenvalues(K)[-1]
        raise ValueError(
            f"K's eigenvalues must lie between 0 and 1, but it has {largest:.12g}; "
            f"pass a similarity matrix as L=, or repair K with {repair}"
        )
    if precision > EPSILON and not (above_zero and is_definite(K, -1, 1 - 4 * precision)):
        return SpectralKernel(
            Spectrum.from_chances(*decompose.of_symmetric(K, precision), precision)
        )
    return MarginalKernel(K, above_zero and below_one)


def from_features(features: ArrayLike, diagonal: ArrayLike | None, copy: bool = True) -> Kernel:
    """Without `copy`, the kernel may keep the caller's array."""
    B = rows_of_items(features, "features")
    squares = decompose.squared_rows(B)
    if not math.isfinite(absolute_sum(squares)):
        require_finite(B, "features")
    d = None if diagonal is None else per_item(diagonal, "diagonal", len(B))
    check_trace(squares, *([] if d is None else [d]))
    is_new = not copy or (isinstance(features, np.ndarray) and not np.may_share_memory(B, features))
    return FeatureKernel(B if is_new else B.copy(), d)


def square_matrix(value: ArrayLike, name: str) -> tuple[FloatArray, float]:
    shape: tuple[int, ...] = getattr(value, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1]:
        check_dense_size(shape[0], name)
    return symmetric_matrix(value, name)


def rows_of_items(value: ArrayLike, name: str) -> FloatArray:
    """A matrix, which may be the caller's own."""
    matrix, _ = real_array(value, name)
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must be a matrix with one row for each item; got shape {matrix.shape}. "
            "For a single column, pass x[:, None]"
        )
    return matrix


def per_item(value: ArrayLike, name: str, n_items: int) -> FloatArray:
    """A new array with a number that is not negative for each item, from those or from one."""
    numbers, _ = real_array(value, name)
    if numbers.shape not in ((), (n_items,)):
        raise ValueError(
            f"{name} must be one number, or one for each of the {n_items} items; "
            f"got shape {numbers.shape}"
        )
    numbers = numbers.copy() if numbers.ndim else np.full(n_items, numbers)
    require_finite(numbers, name)
    if n_items and numbers[where := numbers.argmin()] < 0:
        raise ValueError(f"{name} must not be negative, but {name}[{where}] is {numbers[where]}")
    return numbers


def check_trace(*diagonals: FloatArray) -> None:
    if sum(map(absolute_sum, diagonals)) > MAX_TRACE:
        raise ValueError(f"the kernel's trace is past the limit of {MAX_TRACE:g}; scale it down")


def _tolerance(n_items: int, precision: float) -> float:
    return min(max(MARGIN, 4 * n_items * precision), 1e-2)


def _require_semidefinite(A: FloatArray, precision: float, name: str, repair: str) -> None:
    """Each row may be off by its own rounding, and by that of the largest in double precision."""
    floor = 8 * len(A) * EPSILON * np.abs(A.diagonal()).max(initial=0)
    if not is_definite(A, 1, floor, 1 + _tolerance(len(A), precision)) and A.any():
        raise ValueError(
            f"{name} must be positive semidefinite, but it has the eigenvalue "
            f"{decompose.eigenvalues(A)[0]:.4g}; {repair} is an explicit repair"
        )


def frame_labels(square: Any, rows: Any = None) -> Any:
    """The index of whichever argument is a DataFrame, unless it only counts the rows."""
    frame = rows if square is None else square
    if not (hasattr(frame, "columns") and hasattr(frame, "index")):
        return None
    labels, numbers = list(frame.index), list(range(len(frame)))
    if square is not None and list(frame.columns) not in (labels, numbers):
        if labels != numbers:
            raise ValueError(
                "the kernel's rows and columns must have the same labels, in the same order"
            )
        labels = list(frame.columns)
    return None if labels == numbers else labels
