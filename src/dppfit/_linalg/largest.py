"""Searches for the largest entries of a kernel, without sorting them all."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from dppfit._typing import FloatArray, Positions

# Rows, later rows, and the entries there.
Links: TypeAlias = tuple[Positions, Positions, FloatArray]

# Of a larger low-rank kernel, only this many of the most strongly linked items are searched.
MAX_SEARCHED_ITEMS = 20_000
_ROWS_AT_ONCE = 128
_FEW_TO_SORT = 128


def largest(values: FloatArray, count: int, floor: float) -> Positions:
    """The places of the largest values above `floor`, in falling order; of ties, the first."""
    is_leader = values > floor
    if count and np.count_nonzero(is_leader) > max(count, _FEW_TO_SORT):
        is_leader = values >= np.partition(values, -count)[-count]
    places = is_leader.nonzero()[0]
    return places[(-values[places]).argsort(kind="stable")[:count]]


def largest_products(vectors: FloatArray, count: int) -> Links:
    """The pairs of rows with the largest |uᵢ·uⱼ|. It is at most |uᵢ||uⱼ|, which rules out most."""
    norms = np.linalg.norm(vectors, axis=1)
    order = np.argsort(-norms, kind="stable")[:MAX_SEARCHED_ITEMS]
    vectors, norms = vectors[order], norms[order]
    pairs, products, floor = np.empty((2, 0), np.intp), np.empty(0), 0.0
    for start in range(0, len(order), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        n_rivals = np.count_nonzero(norms[:stop] * norms[start] > floor)
        if not n_rivals:
            break
        block = np.abs(vectors[start:stop] @ vectors[:n_rivals].T)
        block[:, start:] = np.tril(block[:, start:], -1)
        rows, columns = np.divmod(largest(block.ravel(), count, floor), n_rivals)
        pairs = np.hstack([pairs, [start + rows, columns]])
        products = np.concatenate([products, block[rows, columns]])
        kept = largest(products, count, 0)
        pairs, products = pairs[:, kept], products[kept]
        floor = products[-1] if len(products) == count else 0.0
    first, second = np.sort(order[pairs], axis=0)
    return first, second, products
