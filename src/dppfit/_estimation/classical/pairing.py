"""The likeliest pairing of the items: a maximum-weight matching."""

from __future__ import annotations

import numpy as np

from dppfit._data import Samples
from dppfit._estimation.classical.blocks import Blocks, count_blocks, fit_blocks
from dppfit._threads import raise_if_abandoned
from dppfit._typing import FloatArray

# Every pair is weighed, and a matching of unrelated items takes time cubic in their number.
MAX_ITEMS = 2000
# The matching needs whole weights.
RESOLUTION = 2.0**52


def likeliest_blocks(samples: Samples) -> Blocks:
    n_items = samples.n_items
    if n_items > MAX_ITEMS:
        raise ValueError(
            f"blocks='auto' weighs every pair, and is limited to {MAX_ITEMS:,} items; the data "
            f"have {n_items:,}, so list the blocks"
        )
    pairs = np.column_stack(np.triu_indices(n_items, 1))
    counts = _count_all_pairs(samples, pairs)
    repel = counts[1] * counts[2] > counts[0] * counts[3]
    pairs, counts = pairs[repel], counts[:, repel]
    singles = np.column_stack([np.arange(n_items), np.full(n_items, -1)])
    alone = fit_blocks(count_blocks(samples, singles)).value
    gains = fit_blocks(counts).value - alone[pairs].sum(axis=1)
    matched = _best_matching(n_items, pairs[gains > 0], gains[gains > 0])
    return np.concatenate([matched, np.delete(singles, matched.ravel(), axis=0)])


def _count_all_pairs(samples: Samples, pairs: Blocks) -> FloatArray:
    """As shares of the total weight."""
    if samples._table is not None:
        return count_blocks(samples, pairs) / samples.n_samples
    from scipy.sparse import csr_array

    indptr, indices, weights = samples._distinct()
    assert weights is not None
    shape = (len(weights), samples.n_items)
    X = csr_array((np.ones(len(indices)), indices, indptr), shape)
    weighted = csr_array((weights.repeat(np.diff(indptr)), indices, indptr), shape)
    together = (X.T @ weighted).toarray() / samples.n_samples
    both = together[pairs[:, 0], pairs[:, 1]]
    first, second = together.diagonal()[pairs.T] - both
    return np.maximum([1 - first - second - both, first, second, both], 0)


def _best_matching(n_items: int, pairs: Blocks, gains: FloatArray) -> Blocks:
    import rustworkx

    if not len(pairs):
        return pairs
    graph: rustworkx.PyGraph[None, int] = rustworkx.PyGraph()
    graph.add_nodes_from([None] * n_items)
    weights = np.ceil(gains / gains.max() * RESOLUTION).astype(np.int64)
    graph.extend_from_weighted_edge_list(
        list(zip(*pairs.T.tolist(), weights.tolist(), strict=True))
    )
    raise_if_abandoned()
    matching = rustworkx.max_weight_matching(graph, weight_fn=int)
    return np.array(sorted(map(sorted, matching)), np.intp)
