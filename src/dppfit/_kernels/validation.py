"""Kernels from the matrices that users give."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from dpp_ext.linalg.symmetric import absolute_sum, eigenvalue_allowance, symmetrized
from dppfit._checks import (
    ROUNDING_MARGIN,
    check_limit,
    dense_array,
    needs_repair,
    real_array,
    repair,
    require_finite,
    symmetric_matrix,
)
from dppfit._kernels.decomposed import SpectralKernel
from dppfit._kernels.dense import EnsembleKernel, MarginalKernel
from dppfit._kernels.eigenvalues import Eigenvalues
from dppfit._kernels.features import FeatureKernel
from dppfit._kernels.hermitian import HermitianKernel
from dppfit._kernels.kernel import Kernel
from dppfit._kernels.limits import (
    MAX_COMPLEX_ITEMS,
    MAX_DECOMPOSED_ITEMS,
    MAX_DENSE_ITEMS,
    MAX_GIVEN_ITEMS,
    check_dense_size,
    check_trace,
)
from dppfit._kernels.saved import loader, require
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
from dppfit._linalg.real_form import real_form
from dppfit._typing import BoolArray, FloatArray


def from_ensemble(L: ArrayLike) -> Kernel:
    L, is_complex = real_kernel(L, "L")
    kernel = _from_real_ensemble(L, MAX_DECOMPOSED_ITEMS)
    return HermitianKernel(kernel) if is_complex else kernel


def from_marginal(K: ArrayLike) -> Kernel:
    K, is_complex = real_kernel(K, "K")
    kernel = _from_real_marginal(K, MAX_DECOMPOSED_ITEMS)
    return HermitianKernel(kernel) if is_complex else kernel


# A file opens at any size at which it was saved.
@loader("L")
def _load_ensemble(*, L: FloatArray) -> Kernel:
    return _from_real_ensemble(L, MAX_DENSE_ITEMS)


@loader("K")
def _load_marginal(*, K: FloatArray) -> Kernel:
    return _from_real_marginal(K, MAX_DENSE_ITEMS)


def _check_repair(n_items: int, limit: int, name: str) -> None:
    advice = "compute it in double precision, or pass features="
    check_limit(n_items, limit, f"repairing a rounded {name}", advice)


def _from_real_ensemble(L: ArrayLike, most_to_repair: int) -> Kernel:
    L, precision = square_matrix(L, "L")
    check_trace(L.diagonal())
    if is_plainly_above_zero(L):
        return EnsembleKernel(L, True)
    if needs_repair(L, precision, "L", "; dppfit.nearest_kernel(L) is an explicit repair"):
        _check_repair(len(L), most_to_repair, "L")
        repair(L, precision)
    elif precision > EPSILON and not is_above_zero(L):
        _check_repair(len(L), most_to_repair, "L")
        found = decompose.of_symmetric(L, precision, overwrite=True)
        return SpectralKernel(Spectrum.from_odds(*found))
    return EnsembleKernel(L)


def _from_real_marginal(K: ArrayLike, most_to_repair: int) -> Kernel:
    K, precision = square_matrix(K, "K")
    check_trace(K.diagonal())
    nearest = 'dppfit.nearest_kernel(K, kernel="K")'
    above_zero, below_one = is_plainly_above_zero(K), is_plainly_below(K, 1)
    is_rounded = not above_zero and needs_repair(
        K, precision, "K", f"; {nearest} is an explicit repair"
    )
    if not below_one and not is_definite(K, -1, 1 + MARGIN):
        is_rounded = True
        if not is_definite(K, -1, 1 + eigenvalue_allowance(len(K), precision)):
            raise ValueError(
                "K's eigenvalues must lie between 0 and 1, but it has "
                f"{decompose.eigenvalues(K)[-1]:.12g}; "
                f"pass a similarity matrix as L=, or repair K with {nearest}"
            )
    if is_rounded or _is_nearly_a_projection(K, precision):
        _check_repair(len(K), most_to_repair, "K")
        if spectrum := _without_rounding(K, precision, is_rounded):
            return SpectralKernel(spectrum)
    if precision > EPSILON and not (above_zero and is_definite(K, -1, 1 - 4 * precision)):
        _check_repair(len(K), most_to_repair, "K")
        found = decompose.of_symmetric(K, precision, overwrite=True)
        return SpectralKernel(Spectrum.from_chances(*found, precision))
    return MarginalKernel(K, above_zero and below_one)


def _is_nearly_a_projection(K: FloatArray, precision: float) -> bool:
    """To the rounding of text, but not to that of arithmetic."""
    allowed, trace = len(K) * eigenvalue_allowance(len(K), precision), float(K.trace())
    if not (trace > 0.5 and abs(trace - round(trace)) < allowed):
        return False
    # The sum of λ(1 − λ), which is zero for a projection.
    return bool(16 * len(K) * EPSILON < abs(trace - np.vdot(K, K)) < allowed)


def _without_rounding(K: FloatArray, precision: float, is_rounded: bool) -> Spectrum | None:
    """With 0 and 1 for the eigenvalues that rounding has moved from there; None if it has not.

    That shows in eigenvalues out of bounds, or else in a projection that prints as K does.
    With `is_rounded`, K is used up.
    """
    allowed, trace = eigenvalue_allowance(len(K), precision), float(K.trace())
    never = K.diagonal() <= 0
    values, vectors = decompose.eigh(K if is_rounded else K.copy(), overwrite=True)
    nearest = np.clip(values.round(), 0, 1)
    errors, excess = np.abs(values - nearest), max(-values[0], values[-1] - 1)
    noise = min(ROUNDING_MARGIN * excess, allowed * min(trace, 1))
    is_projection = errors.max() <= allowed and nearest.any()
    if is_projection and (is_rounded or errors.max() <= noise or _prints_as(K, vectors * nearest)):
        noise = allowed
    elif not is_rounded:
        return None
    chances = np.clip(np.where(errors <= noise, nearest, values), 0, 1)
    spectrum = Spectrum.trimmed(Eigenvalues(chances, 1 - chances), vectors)
    _clear_rows(spectrum.vectors, never)
    return spectrum


def _clear_rows(vectors: FloatArray, rows: BoolArray) -> None:
    """An item that is never drawn stays so. One Newton step keeps the columns orthonormal."""
    if rows.any():
        lost, vectors[rows] = vectors[rows], 0
        vectors += decompose.product(decompose.product(vectors, lost.T), lost / 2)


def _prints_as(K: FloatArray, vectors: FloatArray) -> bool:
    """Whether the projection on these vectors is K, to the last decimal of K's large entries."""
    errors = np.abs(decompose.product(vectors, vectors.T) - K)
    large = K[np.abs(K) >= 10 ** np.floor(np.log10(K.max()))]
    unit = next((10.0**-d for d in range(6, 15) if (large.round(d) == large).all()), 0)
    diagonal = K.diagonal()
    return bool(
        errors.max() < 0.95 * unit and (errors.diagonal() < diagonal / 2)[diagonal > 0].all()
    )


@loader("features")
def _load_features(*, features: FloatArray, diagonal: FloatArray) -> Kernel:
    require(diagonal.ndim == 1 and diagonal.shape == features.shape[:1], "its shapes differ")
    return from_features(features, diagonal, copy=False)


def from_features(features: ArrayLike, diagonal: ArrayLike | None, copy: bool = True) -> Kernel:
    """Without `copy`, the kernel may keep the caller's array."""
    given = dense_array(features, "features")
    if given.dtype.kind == "c" and given.ndim == 2 and given.imag.any():
        require_finite(given, "features")
        twice = None if diagonal is None else per_item(diagonal, "diagonal", len(given)).repeat(2)
        return HermitianKernel(from_features(real_form(given), twice, copy=False))
    B = rows_of_items(given.real if given.dtype.kind == "c" else given, "features")
    squares = decompose.squared_rows(B)
    if not math.isfinite(absolute_sum(squares)):
        require_finite(B, "features")
    d = None if diagonal is None else per_item(diagonal, "diagonal", len(B))
    check_trace(squares, *([] if d is None else [d]))
    is_new = not copy or (isinstance(features, np.ndarray) and not np.may_share_memory(B, features))
    return FeatureKernel(B if is_new else B.copy(), d)


def real_kernel(
    value: ArrayLike, name: str, limit: int = MAX_GIVEN_ITEMS
) -> tuple[ArrayLike, bool]:
    """A real matrix as it is, or else the real form of a Hermitian one; and which it was."""
    shape: tuple[int, ...] = getattr(value, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1]:
        check_dense_size(shape[0], name, limit)
    matrix = dense_array(value, name)
    if matrix.dtype.kind != "c":
        return matrix, False
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.imag.any():
        return matrix.real, False
    check_dense_size(len(matrix), f"the complex {name}", MAX_COMPLEX_ITEMS)
    require_finite(matrix, name)
    real = real_form(matrix)
    if fault := symmetrized(*real_array(real, name))[1]:
        i, j = fault[0] // 2, fault[1] // 2
        raise ValueError(
            f"{name} must be Hermitian, but {name}[{i}, {j}] is {matrix[i, j]:.10g}, "
            f"which is not the conjugate of {name}[{j}, {i}], {matrix[j, i]:.10g}"
        )
    return real, True


def square_matrix(value: ArrayLike, name: str) -> tuple[FloatArray, float]:
    advice = ". For a kernel under which items may attract, use DPP(..., symmetric=False)"
    return symmetric_matrix(value, name, advice=advice)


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
