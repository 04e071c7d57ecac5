"""The rule for a valid L that need not be symmetric: no principal minor is negative.

That is hard to decide in general, but it holds whenever the symmetric part is semidefinite
(Gartrell, Brunel, Dohmatob and Krichene 2019).
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from dpp_ext.linalg import symmetric
from dpp_ext.linalg.decompositions import is_definite, is_plainly_definite
from dppfit._checks import (
    dense_array,
    is_semidefinite,
    real_array,
    repair,
    require_finite,
    require_square,
)
from dppfit._data import packed
from dppfit._likelihood.minors import Square
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray, Positions

# Up to this many items, every minor can be checked.
MOST_ITEMS_BY_MINORS = 20
# The marginals at a fixed size take sixteen matrices, in 8 GiB.
MAX_ITEMS = 8000
# The rounding of arithmetic, in a balanced matrix or in a probability.
ROUNDING = 1e-13
# The product of two entries is a double.
LARGEST_ENTRY = 1e150
SETS_AT_ONCE = 2**16


def check_size(n_items: int, what: str) -> None:
    if n_items > MAX_ITEMS:
        raise ValueError(
            f"{what} is {n_items:,} by {n_items:,}, and the limit is {MAX_ITEMS:,} items with "
            f"{option('symmetric', False)}; DPP(features=..., core=...) has no such limit"
        )


def real_square(value: ArrayLike, name: str, size: int | None = None) -> tuple[FloatArray, float]:
    """A finite matrix, which may be the caller's own, and the precision it came in."""
    shape: tuple[int, ...] = getattr(value, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1]:
        check_size(shape[0], name)
    if (given := dense_array(value, name)).dtype.kind == "c":
        raise TypeError(
            f"{name} is complex, and {option('symmetric', False)} is for real kernels; "
            "leave it out for a Hermitian one"
        )
    matrix, precision = real_array(given, name)
    require_square(matrix, name, size)
    if not symmetric.absolute_sum(matrix.ravel()) < LARGEST_ENTRY:
        require_finite(matrix, name)
        raise ValueError(
            f"{name}'s entries add up past the limit of {LARGEST_ENTRY:g}; scale it down"
        )
    return matrix, precision


def balancing_scales(M: FloatArray) -> FloatArray:
    """s, such that the largest entry in each row or column of diag(s) M diag(s) is about 1."""
    sizes = np.maximum(np.abs(M), np.abs(M.T))
    scales = np.ones(len(M))
    for _ in range(12):
        largest = (sizes * scales).max(axis=1, initial=0) * scales
        largest[largest == 0] = 1
        if (np.abs(np.log(largest)) < 1).all():
            break
        scales /= np.sqrt(largest)
    return scales


def balanced(M: FloatArray) -> FloatArray:
    scales = balancing_scales(M)
    return np.asarray(M * scales * scales[:, None])


def has_semidefinite_part(M: FloatArray, tolerance: float = ROUNDING) -> bool:
    if is_plainly_definite(part := M + M.T, 1, 0) or is_definite(part, 1, 0):
        return True
    M = balanced(M)
    return is_definite((M + M.T) / 2, 1, tolerance + 2e-15 * len(M), 1)


def negative_minor(M: FloatArray, least_share: float = 0) -> Positions | None:
    """The rows of one, unless it is under this share of the largest minor."""
    bits, matrix = np.arange(len(M)), Square(M)
    for first in range(0, 2 ** len(M), SETS_AT_ONCE):
        subsets = np.arange(first, min(first + SETS_AT_ONCE, 2 ** len(M)))
        members = subsets[:, None] >> bits & 1 > 0
        logs, is_negative = matrix.log_minors(*packed.from_mask(members)[:2], None)
        if least_share:
            is_negative &= logs > np.log(least_share) + logs.max(initial=0)
        if is_negative.any():
            return np.flatnonzero(members[is_negative.argmax()])
    return None


def repaired(M: FloatArray, precision: float) -> FloatArray | None:
    """With a semidefinite symmetric part, if rounding explains the change."""
    part = (M + M.T) / 2
    if is_semidefinite(part, precision):
        repair(part, precision)
    elif has_semidefinite_part(M, 4 * len(M) * precision):
        # The rounding of a larger skew part.
        scales = balancing_scales(M)[:, None]
        values, vectors = np.linalg.eigh(part * scales * scales.T)
        factor = vectors * np.sqrt(values.clip(0)) / scales
        part = factor @ factor.T
    else:
        return None
    return np.asarray(part + (M - M.T) / 2)


def valid_ensemble(L: FloatArray, precision: float) -> FloatArray:
    """The matrix itself, or else its repair; worse is refused."""
    if has_semidefinite_part(L):
        return L
    is_small = len(L) <= MOST_ITEMS_BY_MINORS
    negative = negative_minor(L) if is_small else None
    if is_small and negative is None:
        return L
    if (found := repaired(L, precision)) is not None:
        return found
    if negative is not None:
        raise ValueError(
            f"L must have no negative principal minor, but that on the rows {negative.tolist()} is "
            f"{np.linalg.det(L[np.ix_(negative, negative)]):.4g}"
        )
    raise ValueError(
        f"with more than {MOST_ITEMS_BY_MINORS} items, L's symmetric part (L + Lᵀ) / 2 must be "
        "positive semidefinite, but it has the eigenvalue "
        f"{np.linalg.eigvalsh((L + L.T) / 2)[0]:.4g}"
    )
