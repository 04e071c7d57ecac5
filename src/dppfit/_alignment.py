"""`align` and `distance`: kernels compared up to the signs that data cannot show.

‖DLD − R‖² is least where dᵀWd is greatest, for W the entrywise product of L and R.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_ext.linalg.symmetric import components
from dpp_ext.paper.alignment import MAX_ITEMS as MAX_SEARCHED_ITEMS
from dpp_ext.paper.alignment import best_signs
from dppfit._checks import only_symmetric, real_array, require_finite, symmetric_matrix
from dppfit._data import Items
from dppfit._data.frames import by_label, is_frame, kernel_items
from dppfit._linalg.cholesky import is_definite
from dppfit._runtime.threads import blas_for, raise_if_abandoned
from dppfit._typing import FloatArray

# Up to here the search always finishes.
ALWAYS_EXACT_ITEMS = 24


def align(L: ArrayLike, reference: ArrayLike, *, exact: bool = True) -> FloatArray:
    """The DLD nearest to `reference`, over all diagonal matrices D of signs.

    Every DLD is the same process as L, so compare an estimate with the truth only once aligned.

    Parameters
    ----------
    L : array_like, shape (N, N) or (..., N, N)
        A symmetric matrix, such as an L or a K, or a stack of them. In a stack, a matrix of NaN
        (a fit with no L) gives NaN.
    reference : array_like, shape (N, N)
        If both are DataFrames with labels, L is put in the reference's order first.
    exact : bool
        The best signs are always found up to 24 items, and beyond that if a bound proves them
        the best, as it does for a good estimate. Otherwise this raises `ValueError`, unless
        ``exact=False`` accepts the best signs found.

    Examples
    --------
    >>> dppfit.align([[1, -0.9], [-0.9, 2]], [[1, 1], [1, 2]])
    array([[1. , 0.9],
           [0.9, 2. ]])
    """
    kernels, target = _checked(L, reference)
    stack = kernels.reshape(-1, *target.shape)
    return apply_signs(stack, aligning_signs(stack, target, exact)).reshape(kernels.shape)


def distance(L: ArrayLike, reference: ArrayLike, *, exact: bool = True) -> Any:
    """The Frobenius distance from ``align(L, reference)`` to `reference`.

    A float, or for a stack of kernels an array. With ``exact=False`` it may be an upper bound.

    Examples
    --------
    >>> dppfit.distance([[1, -1], [-1, 2.5]], [[1, 1], [1, 2]])
    0.5
    """
    kernels, target = _checked(L, reference)
    stack = kernels.reshape(-1, *target.shape)
    if len(target) <= ALWAYS_EXACT_ITEMS:
        norms = best_signs(stack, target, raise_if_abandoned)[1]
    else:
        norms = frobenius(apply_signs(stack, aligning_signs(stack, target, exact)) - target)
    return float(norms[0]) if kernels.ndim == 2 else norms.reshape(kernels.shape[:-2]).copy()


def frobenius(matrices: FloatArray) -> FloatArray:
    scale = _scale_of(matrices)
    scaled = matrices / scale
    return np.asarray(np.sqrt(np.einsum("...ij,...ij->...", scaled, scaled)) * scale[..., 0, 0])


def _scale_of(matrices: FloatArray) -> FloatArray:
    """What to divide each matrix by, so that products of entries stay in range."""
    return np.asarray(np.abs(matrices).max(axis=(-2, -1), keepdims=True, initial=1e-300))


def _checked(L: ArrayLike, reference: ArrayLike) -> tuple[FloatArray, FloatArray]:
    if hasattr(L, "n_items") or hasattr(reference, "n_items"):
        raise TypeError("L and reference must be matrices; pass a model's or a result's .L or .K")
    if not (type(L) is type(reference) is np.ndarray):
        L, reference = _in_one_order(L, reference)
    target = symmetric_matrix(reference, "reference", advice=only_symmetric("alignment"))[0]
    kernels = real_array(L, "L")[0]
    if not len(target):
        raise ValueError("reference must have at least one row")
    if kernels.ndim <= 2:
        return symmetric_matrix(L, "L", len(target), only_symmetric("alignment"))[0], target
    if kernels.shape[-2:] != target.shape:
        raise ValueError(f"L must be a stack of {target.shape} matrices; got {kernels.shape}")
    if np.isinf(kernels).any():
        require_finite(np.where(np.isnan(kernels), 0, kernels), "L")
    return kernels, target


def _in_one_order(L: Any, reference: Any) -> tuple[Any, Any]:
    is_stack = isinstance(L, list | tuple) and len(L) > 0 and is_frame(L[0])
    numbers = Items.coerce(len(reference)) if is_frame(reference) else None
    items = kernel_items(reference) or kernel_items(L[0] if is_stack else L, numbers)
    kernels = [by_label(one, items, "L", (0, 1)) for one in (L if is_stack else [L])]
    if kernel_items(reference):
        reference = by_label(reference, items, "reference", (0, 1))
    return kernels if is_stack else kernels[0], reference


def apply_signs(stack: FloatArray, signs: FloatArray) -> FloatArray:
    # Adding zero turns -0.0 into 0.0.
    return stack * signs[:, :, None] * signs[:, None, :] + 0.0


def aligning_signs(
    stack: FloatArray, target: FloatArray, exact: bool = True, search: bool = True
) -> FloatArray:
    """D's diagonal for each matrix of a stack; all ones for a matrix that holds NaN.

    Without `search`, many items get signs that no single flip improves, which is far quicker.
    """
    if len(target) <= ALWAYS_EXACT_ITEMS:
        return best_signs(stack, target, raise_if_abandoned)[0]
    signs, target = np.ones(stack.shape[:2]), target / _scale_of(target)
    with blas_for(len(target)):
        for row in np.flatnonzero(~np.isnan(stack).any(axis=(1, 2))):
            W = stack[row] / _scale_of(stack[row]) * target
            signs[row] = _signs_of_large(W + W.T, exact, search)
    return signs


def _signs_of_large(W: FloatArray, exact: bool, search: bool) -> FloatArray:
    """Overwrites W."""
    np.fill_diagonal(W, 0)
    merges = _merge_dominated(W)
    signs = np.ones(len(W))
    groups = components(W, signs, 0)
    names, sizes = np.unique(groups, return_counts=True)
    for name in names[sizes > 1]:
        members = np.flatnonzero(groups == name)
        signs[members] = _signs_of_connected(W[np.ix_(members, members)], exact, search)
    for item, leader, sign in reversed(merges):
        signs[item] = sign * signs[leader]
    return signs


def _merge_dominated(W: FloatArray) -> list[tuple[int, int, float]]:
    """An item whose strongest link outweighs all its others obeys that link, so fold it into the
    item at the other end. This alone solves paths, trees and rings."""
    sizes = np.abs(W)
    waiting = set(np.flatnonzero(2 * sizes.max(axis=1) >= sizes.sum(axis=1)).tolist())
    merges = []
    while waiting:
        item = waiting.pop()
        sizes = np.abs(W[item])
        leader = int(sizes.argmax())
        if 2 * sizes[leader] >= sizes.sum() > 0:
            sign = float(np.sign(W[item, leader]))
            merges.append((item, leader, sign))
            others = np.flatnonzero(sizes)
            W[leader, others] = W[others, leader] = W[leader, others] + sign * W[item, others]
            W[item, others] = W[others, item] = W[leader, leader] = 0
            waiting.update(others.tolist())
    return merges


def _signs_of_connected(W: FloatArray, exact: bool, search: bool) -> FloatArray:
    # For a good estimate, the signs that one well-linked item asks for are nearly the best.
    signs = np.where(W[np.abs(W).sum(axis=1).argmax()] < 0, -1.0, 1.0)
    signs = np.where(W @ signs < 0, -1.0, 1.0)
    if (signs * (W @ signs)).min() > 0 and _is_proved_best(W, signs):
        return signs
    order, signs = _grow_signs(W)
    _flip_while_gaining(W, signs)
    if _is_proved_best(W, signs):
        return signs
    if search and len(W) <= MAX_SEARCHED_ITEMS:
        ordered = W[np.ix_(order, order)]
        found, _, proved = best_signs(ordered[None], np.ones(W.shape), raise_if_abandoned)
        rival: FloatArray = found[0, np.argsort(order)]
        if proved:
            return rival
        _flip_while_gaining(W, rival)
        signs = max(signs, rival, key=lambda d: float(d @ W @ d))
    if exact:
        raise ValueError(
            f"no bound proves which signs are best for {len(W)} linked items, as the kernels "
            "differ too much; pass exact=False to accept the best found, which gives an upper "
            "bound on the distance"
        )
    return signs


def _grow_signs(W: FloatArray) -> tuple[NDArray[np.intp], FloatArray]:
    """Sign the items one at a time, always the one that those before it pull hardest."""
    order, signs, pull = np.empty(len(W), np.intp), np.zeros(len(W)), np.zeros(len(W))
    item = np.abs(W).sum(axis=1).argmax()
    for step in range(len(W)):
        order[step], signs[item] = item, -1 if pull[item] < 0 else 1
        pull += signs[item] * W[item]
        item = np.where(signs == 0, np.abs(pull), -1).argmax()
    return order, signs


def _flip_while_gaining(W: FloatArray, signs: FloatArray) -> None:
    pull, rounding = W @ signs, 1e-14 * np.abs(W).sum(axis=1)
    while (support := signs * pull + rounding).min() < 0:
        item = support.argmin()
        signs[item] *= -1
        pull += 2 * signs[item] * W[item]


def _is_proved_best(W: FloatArray, signs: FloatArray) -> bool:
    """Other signs s lose sᵀ(diag(A1) − A)s, for A = DWD: nothing if that Laplacian is definite
    once an item is held still."""
    laplacian = -W * signs * signs[:, None]
    if laplacian.max() <= 0:
        return True
    np.fill_diagonal(laplacian, -laplacian.sum(axis=1))
    return is_definite(laplacian[1:, 1:].copy(), 1, 0)
