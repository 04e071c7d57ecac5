"""Kernels from the matrices that users give."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dppfit._checks import real_array, require_finite, symmetric_matrix
from dppfit._models import decompose
from dppfit._models.cholesky import is_definite
from dppfit._models.decompose import EPSILON
from dppfit._models.deferred import interruptible
from dppfit._models.dense import EnsembleKernel, MarginalKernel
from dppfit._models.features import FeatureKernel
from dppfit._models.kernel import Kernel, SpectralKernel
from dppfit._models.limits import MAX_TRACE, check_dense_size
from dppfit._models.spectrum import Spectrum
from dppfit._typing import FloatArray

# An eigenvalue within this share of the diagonal from a bound is on it, as far as validity goes.
MARGIN = 1e-9


def from_ensemble(value: ArrayLike) -> Kernel:
    L, precision = square_matrix(value, "L")
    _check_trace(L.diagonal(), "L")
    if _is_clear_of_zero(L):
        return EnsembleKernel(L, True)
    _require_semidefinite(L, precision, "L", "dppfit.nearest_kernel(L)")
    if precision > EPSILON:
        return SpectralKernel(Spectrum.from_odds(*decompose.of_symmetric(L, precision)))
    return EnsembleKernel(L, False)


def from_marginal(value: ArrayLike) -> Kernel:
    K, precision = square_matrix(value, "K")
    repair = 'dppfit.nearest_kernel(K, kernel="K")'
    is_clear_of_zero = _is_clear_of_zero(K)
    if not is_clear_of_zero:
        _require_semidefinite(K, precision, "K", repair)
    tolerance, ones = _tolerance(len(K), precision), np.ones(len(K))
    is_clear_of_one = is_definite(K, -1, (1 - max(MARGIN, 4 * precision)) * ones)
    if not is_clear_of_one and not is_definite(K, -1, (1 + tolerance) * ones):
        raise ValueError(
            f"K's eigenvalues must lie between 0 and 1, but it has {_eigenvalues(K)[-1]:.12g}; "
            f"pass a similarity matrix as L=, or repair K with {repair}"
        )
    if precision > EPSILON and not (is_clear_of_zero and is_clear_of_one):
        return SpectralKernel(Spectrum.from_marginal(K, precision))
    return MarginalKernel(K, is_clear_of_zero and is_clear_of_one)


def from_features(features: ArrayLike, diagonal: ArrayLike | None) -> Kernel:
    B = rows_of_items(features, "features")
    d = None if diagonal is None else per_item(diagonal, "diagonal", len(B))
    with np.errstate(over="ignore"):
        _check_trace(decompose.squared_rows(B) + (0 if d is None else d), "L")
    is_new = B is not features and B.base is None and not hasattr(features, "__array__")
    return FeatureKernel(B if is_new else B.copy(), d)


def square_matrix(value: ArrayLike, name: str) -> tuple[FloatArray, float]:
    shape = getattr(value, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1]:
        check_dense_size(shape[0], name)
    return symmetric_matrix(value, name)


def rows_of_items(value: ArrayLike, name: str) -> FloatArray:
    """A finite matrix, which may be the caller's own."""
    matrix, _ = real_array(value, name)
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must be a matrix with one row for each item; got shape {matrix.shape}. "
            "For a single column, pass x[:, None]"
        )
    require_finite(matrix, name)
    return matrix


def per_item(value: ArrayLike, name: str, n_items: int) -> FloatArray:
    """A new array with a number that is not negative for each item, from those or from one."""
    numbers, _ = real_array(value, name)
    if numbers.shape not in ((), (n_items,)):
        raise ValueError(
            f"{name} must be one number, or one for each of the {n_items} items; "
            f"got shape {numbers.shape}"
        )
    numbers = np.broadcast_to(numbers, n_items).copy()
    require_finite(numbers, name)
    if numbers.min(initial=0) < 0:
        where = numbers.argmin()
        raise ValueError(f"{name} must not be negative, but {name}[{where}] is {numbers[where]}")
    return numbers


def _check_trace(diagonal: FloatArray, name: str) -> None:
    if (np.abs(diagonal) / MAX_TRACE).sum() > 1:
        raise ValueError(f"the trace of {name} is past the limit of {MAX_TRACE:g}; scale it down")


def _tolerance(n_items: int, precision: float) -> float:
    return min(max(MARGIN, 4 * n_items * precision), 1e-2)


def _is_clear_of_zero(A: FloatArray) -> bool:
    return is_definite(A, 1, -MARGIN * np.abs(A.diagonal()))


def _require_semidefinite(A: FloatArray, precision: float, name: str, repair: str) -> None:
    """Each row may be off by its own rounding, and by that of the largest in double precision."""
    sizes = np.abs(A.diagonal())
    floor = 8 * len(A) * EPSILON * sizes.max(initial=0)
    if not is_definite(A, 1, _tolerance(len(A), precision) * sizes + floor) and A.any():
        raise ValueError(
            f"{name} must be positive semidefinite, but it has the eigenvalue "
            f"{_eigenvalues(A)[0]:.4g}; {repair} is an explicit repair"
        )


def _eigenvalues(A: FloatArray) -> FloatArray:
    return interruptible(4 * len(A) ** 3, lambda: np.asarray(np.linalg.eigvalsh(A), np.float64))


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
