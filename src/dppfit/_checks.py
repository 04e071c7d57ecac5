"""Checks of numbers and matrices as they enter the library."""

from __future__ import annotations

import math
import numbers
import operator

import numpy as np
from numpy.typing import ArrayLike

from dpp_ext.linalg.symmetric import is_semidefinite, symmetrized
from dppfit._typing import FloatArray, Seed

# How many units in the last place a computed matrix may be off by.
ROUNDINGS = 16


def integer(value: object, name: str, minimum: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum}; got {number}")
    return number


def finite_number(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite; got {value}")
    return float(value)


def check_kernel_name(kernel: object) -> None:
    if not isinstance(kernel, str) or kernel not in ("L", "K"):
        raise ValueError(f"kernel must be 'L' or 'K'; got {kernel!r}")


def seed_from(rng: Seed) -> int:
    """A seed for compiled code, or for a worker."""
    return int(np.random.default_rng(rng).integers(2**63))


def real_array(value: ArrayLike, name: str) -> tuple[FloatArray, float]:
    """A C-ordered float64 array, which may be the caller's own, and the precision it came in."""
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} must be a dense array; call .toarray() on a sparse one")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    kind = array.dtype.kind
    if kind == "c":
        raise TypeError(f"{name} is complex, and only real values are supported")
    if kind not in "biufO":
        raise TypeError(f"{name} must hold real numbers, not values of type {array.dtype}")
    is_narrow = kind == "f" and array.itemsize < 8
    precision = float(np.finfo(array.dtype).eps) if is_narrow else 2.0**-52
    try:
        array = np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None
    # An array read from a buffer may start at any byte.
    return array if array.flags.aligned else array.copy(), precision


def require_finite(array: FloatArray, name: str) -> None:
    finite = np.isfinite(array)
    if np.count_nonzero(finite) < finite.size:
        where = np.unravel_index(finite.argmin(), array.shape)
        index = ", ".join(str(i) for i in where)
        raise ValueError(f"{name} must be finite, but {name}[{index}] is {array[where]}")


def symmetric_matrix(
    value: ArrayLike, name: str, size: int | None = None
) -> tuple[FloatArray, float]:
    """A new, finite, exactly symmetric matrix, and the precision it came in.

    Asymmetry at the level of rounding is averaged away; more is refused.
    """
    matrix, precision = real_array(value, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix; got shape {matrix.shape}")
    if size is not None and len(matrix) != size:
        raise ValueError(
            f"{name} must be {size} by {size}, one row for each item; got shape {matrix.shape}"
        )
    average, asymmetry = symmetrized(matrix)
    if not asymmetry <= ROUNDINGS * precision:
        require_finite(matrix, name)
        _require_nearly_symmetric(matrix, precision, name)
    return average, precision


def _require_nearly_symmetric(matrix: FloatArray, precision: float, name: str) -> None:
    """Each entry is judged on the scale of its own rows, so large ones elsewhere hide nothing."""
    halves = matrix / 2
    roots = np.sqrt(np.abs(halves).max(axis=1))
    allowed = math.sqrt(precision) * np.outer(roots, roots)
    excess = np.abs(halves - halves.T) - (allowed + ROUNDINGS * precision * roots.max() ** 2)
    if excess.max() > 0:
        i, j = np.unravel_index(excess.argmax(), excess.shape)
        raise ValueError(
            f"{name} must be symmetric, but {name}[{i}, {j}] is {matrix[i, j]:.10g} "
            f"and {name}[{j}, {i}] is {matrix[j, i]:.10g}"
        )


def semidefinite_matrix(value: ArrayLike, name: str, size: int) -> FloatArray:
    """`symmetric_matrix`, with no eigenvalue more negative than rounding explains."""
    matrix, precision = symmetric_matrix(value, name, size)
    if not is_semidefinite(matrix, ROUNDINGS * precision):
        raise ValueError(
            f"{name} must be positive semidefinite, but has the eigenvalue "
            f"{np.linalg.eigvalsh(matrix)[0]:.4g}"
        )
    return matrix
