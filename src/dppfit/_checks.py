"""Checks of numbers and matrices as they enter the library."""

from __future__ import annotations

import math
import numbers
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_ext.linalg import symmetric
from dpp_ext.linalg.decompositions import eigh, is_definite
from dppfit._runtime.threads import interruptible
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray, Seed

# A negative eigenvalue measures the rounding. Others may have moved this many times as far.
ROUNDING_MARGIN = 100
# 8 GiB, in which every stated limit can be reached.
MOST_DOUBLES = 2**30


def only_symmetric(what: str) -> str:
    """Advice for `symmetric_matrix`."""
    return f"; {what} does not apply to kernels with {option('symmetric', False)}"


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


def positive_number(value: object, name: str) -> float:
    if (number := finite_number(value, name)) <= 0:
        raise ValueError(f"{name} must be positive; got {value}")
    return number


def boolean(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_limit(count: int, limit: int, what: str, advice: str = "", unit: str = "items") -> None:
    if count > limit:
        problem = f"{what} is limited to {limit:,} {unit}, and there are {count:,}"
        raise ValueError(f"{problem}; {advice}" if advice else problem)


def most_items(n_matrices: float) -> int:
    """For work that holds this many N by N matrices at once, to the hundred below."""
    return math.isqrt(int(MOST_DOUBLES / n_matrices)) // 100 * 100


def check_matrices(n_items: int, n_matrices: float, what: str) -> None:
    advice = "a DPP(features=...) needs nothing N by N"
    check_limit(n_items, most_items(n_matrices), f"to fit in 8 GiB, {what}", advice)


def check_kernel_name(kernel: object) -> None:
    if not isinstance(kernel, str) or kernel not in ("L", "K"):
        raise ValueError(f"kernel must be 'L' or 'K'; got {kernel!r}")


def seed_from(rng: Seed) -> int:
    """A seed for compiled code, or for a worker."""
    return int(np.random.default_rng(rng).integers(2**63))


def dense_array(value: ArrayLike, name: str) -> NDArray[Any]:
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} must be a dense array; call .toarray() on a sparse one")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def real_array(value: ArrayLike, name: str) -> tuple[FloatArray, float]:
    """A C-ordered float64 array, which may be the caller's own, and the precision it came in."""
    array = dense_array(value, name)
    kind = array.dtype.kind
    if kind == "c":
        raise TypeError(
            f"{name} is complex, and must be real here; only the L, K or features of a DPP "
            "may be complex, for sampling and queries"
        )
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


def require_square(matrix: FloatArray, name: str, size: int | None = None) -> None:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix; got shape {matrix.shape}")
    if size is not None and len(matrix) != size:
        raise ValueError(
            f"{name} must be {size} by {size}, one row for each item; got shape {matrix.shape}"
        )


def symmetric_matrix(
    value: ArrayLike, name: str, size: int | None = None, advice: str = ""
) -> tuple[FloatArray, float]:
    """A new, finite, exactly symmetric matrix, and the precision it came in.

    Asymmetry at the level of rounding is averaged away; more is refused.
    """
    matrix, precision = real_array(value, name)
    require_square(matrix, name, size)
    average, fault = symmetric.symmetrized(matrix, precision)
    if fault is not None:
        require_finite(matrix, name)
        i, j = fault
        raise ValueError(
            f"{name} must be symmetric, but {name}[{i}, {j}] is {matrix[i, j]:.10g} "
            f"and {name}[{j}, {i}] is {matrix[j, i]:.10g}{advice}"
        )
    return average, precision


def is_semidefinite(matrix: FloatArray, precision: float, printed: bool = True) -> bool:
    """But for the rounding of arithmetic, and with `printed`, that of its precision and of text."""
    share, shift = symmetric.diagonal_allowance(matrix, precision, printed)
    return interruptible(len(matrix) ** 3 / 3, lambda: is_definite(matrix, 1, shift, 1 + share))


def needs_repair(matrix: FloatArray, precision: float, name: str, advice: str = "") -> bool:
    """Whether a symmetric matrix is semidefinite only up to its rounding; worse is refused."""
    if is_semidefinite(matrix, precision, printed=False):
        return False
    if is_semidefinite(matrix, precision):
        return True
    least = interruptible(4 * len(matrix) ** 3, lambda: np.linalg.eigvalsh(matrix))[0]
    raise ValueError(
        f"{name} must be positive semidefinite, but it has the eigenvalue {least:.4g}{advice}"
    )


def repair(matrix: FloatArray, precision: float) -> None:
    """Make the matrix semidefinite, in place, by a change of about its rounding.

    Each row is scaled by its own rounding, so that small items keep their digits. The negative
    eigenvalues show how large it is, and positive ones of that size are dropped with them.
    """
    share, shift = symmetric.diagonal_allowance(matrix, precision, True)
    roots = np.sqrt(share * np.abs(matrix.diagonal()) + shift)
    matrix /= roots
    matrix /= roots[:, None]
    values = interruptible(8 * len(matrix) ** 3, lambda: eigh(matrix))
    first = values.searchsorted(min(-ROUNDING_MARGIN * values[0], 1), "right")
    rows = matrix[first:] * roots
    rows *= np.sqrt(values[first:, None])
    interruptible(rows.size * len(matrix), lambda: np.matmul(rows.T, rows, out=matrix))


def semidefinite_matrix(value: ArrayLike, name: str, size: int, advice: str = "") -> FloatArray:
    """`symmetric_matrix`, with the negative eigenvalues that rounding explains removed."""
    matrix, precision = symmetric_matrix(value, name, size, advice)
    if needs_repair(matrix, precision, name):
        repair(matrix, precision)
    return matrix
