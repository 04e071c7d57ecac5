"""What a model says about pairs of items, in whichever form it holds its kernel."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dppfit._models import DPP
from dppfit._models.blocks import BlockKernel
from dppfit._models.factors import Positions
from dppfit._models.features import FeatureKernel
from dppfit._typing import FloatArray

# Of a larger low-rank kernel, only this many of the most strongly linked items are searched.
MAX_SEARCHED_ITEMS = 20_000
_ROWS_AT_ONCE = 128
# A fit approaches independence slowly, and leaves correlations up to this.
_LEAST_CORRELATION = 1e-5


class Repulsions(NamedTuple):
    """Pairs of rows, the strongest first, and the correlations of their presence."""

    first: Positions
    second: Positions
    correlations: FloatArray


def marginal_block(model: DPP, rows: Positions) -> FloatArray:
    """K on these items."""
    kernel = model._law
    if isinstance(kernel, FeatureKernel):
        features, diagonal = kernel._factors_of_K(rows)
        return features @ features.T + np.diag(diagonal)
    if isinstance(kernel, BlockKernel):
        diagonal, links = kernel._entries(kernel.coins().chances)
        is_partner = kernel._partners[rows, None] == rows
        return np.asarray(is_partner * links[rows, None] + np.diag(diagonal[rows]))
    return model.K[np.ix_(rows, rows)]


def ensemble_block(model: DPP, rows: Positions) -> FloatArray:
    """L on these items, which is the L of the model given that it draws no other."""
    if not isinstance(model._law, FeatureKernel | BlockKernel) or not model._law.has_ensemble():
        return model.L[np.ix_(rows, rows)]
    kept, places = np.unique(rows, return_inverse=True)
    return model._law.given(kept[:0], kept).L[np.ix_(places, places)]


def pair_chances(model: DPP, rows: Positions, nonempty: bool) -> FloatArray:
    """Off the diagonal, the chance that a draw holds both of two of these items."""
    K = marginal_block(model, rows)
    both = np.maximum(np.outer(K.diagonal(), K.diagonal()) - K**2, 0)
    return np.asarray(both / -np.expm1(model._law.log_empty()) if nonempty else both)


def strongest_repulsions(model: DPP, count: int) -> Repulsions:
    """At most `count` pairs, by their correlation −K_ij² / √(vᵢvⱼ), where v = p(1 − p)."""
    variances = model.marginals * (1 - model.marginals)
    scales = np.where(variances > 1e-14, variances, np.inf) ** -0.25
    kernel = model._law
    if isinstance(kernel, FeatureKernel):
        features = kernel._factors_of_K(slice(None))[0] * scales[:, None]
        first, second, links = _largest_products(features, count)
    elif isinstance(kernel, BlockKernel):
        first = np.flatnonzero(kernel._partners > np.arange(model.n_items))
        second = kernel._partners[first]
        links = kernel._entries(kernel.coins().chances)[1][first] * scales[first] * scales[second]
    else:
        first, second = np.triu_indices(model.n_items, 1)
        links = model.K[first, second] * scales[first] * scales[second]
    # Correlations shrink with L, so the floor does too where most draws are empty.
    best = _largest(np.abs(links), count, (_LEAST_CORRELATION * min(model.expected_size, 1)) ** 0.5)
    return Repulsions(first[best], second[best], -np.minimum(links[best] ** 2, 1))


def _largest(values: FloatArray, count: int, floor: float) -> Positions:
    """The places of the largest values above `floor`, in falling order."""
    places = np.flatnonzero(values > floor)
    if len(places) > count:
        places = np.sort(places[np.argpartition(-values[places], count)[:count]])
    return places[np.argsort(-values[places], kind="stable")]


def _largest_products(vectors: FloatArray, count: int) -> tuple[Positions, Positions, FloatArray]:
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
        rows, columns = np.divmod(_largest(block.ravel(), count, floor), n_rivals)
        pairs = np.hstack([pairs, [start + rows, columns]])
        products = np.concatenate([products, block[rows, columns]])
        kept = _largest(products, count, 0)
        pairs, products = pairs[:, kept], products[kept]
        floor = products[-1] if len(products) == count else 0.0
    first, second = np.sort(order[pairs], axis=0)
    return first, second, products
