"""The log-likelihood of L = diag(d) + B Bᵀ, at O(N r²) plus the sets' own cost."""

from __future__ import annotations

import math

import numpy as np

from dpp_ext.likelihood.determinants import add_feature_sums
from dpp_ext.likelihood.observations import Prepared
from dppfit._data import Samples
from dppfit._likelihood.engines import count_chunks, prepare
from dppfit._threads import map_chunks, thread_count
from dppfit._typing import FloatArray

SECONDS_FOR_A_PRODUCT = 2e-10
# Each chunk has a gradient of its own, which crowds the cache.
MOST_CHUNKS = 4
# Below this, rounding in the normaliser could pass for a gain.
LEAST_NONEMPTY_CHANCE = 1e-7


class LowRankLikelihood:
    """The mean log-likelihood of the samples, or with `nonempty` that given Y ≠ ∅."""

    def __init__(
        self, samples: Samples, rank: int, nonempty: bool = False, threads: int | None = None
    ) -> None:
        n_items = samples.n_items
        self._sets = prepare(samples, "lanes")
        self._total = samples.n_samples
        self._nonempty = nonempty
        everything = np.array([0, n_items], np.int64), np.arange(n_items, dtype=np.int32), None
        self._all_items = Prepared(n_items, 1, None, everything)

        sizes = np.diff(samples._distinct().indptr)
        products = rank * (sizes * (np.minimum(sizes, rank) + 10)).sum()
        self.seconds = float(products + n_items * rank * (rank + 100)) * SECONDS_FOR_A_PRODUCT
        n_chunks = min(count_chunks(self.seconds, n_items * rank), MOST_CHUNKS)
        self._bounds = _equal_shares(sizes * (np.minimum(sizes, rank) + 10), n_chunks)
        # Kept, since fresh pages cost more than the sums that go into them.
        self._in_B = np.empty((len(self._bounds), n_items, rank))
        self._n_threads = thread_count(threads, self.seconds)

    def value_and_gradient(
        self, B: FloatArray, d: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        """The value, and its derivatives in B and in d, which the next call overwrites.

        In a large set, no d may be below 1e-9 of |b|².
        """

        def add(chunk: int) -> tuple[float, FloatArray, FloatArray]:
            gradients = self._in_B[chunk], np.zeros(d.shape)
            gradients[0].fill(0)
            if chunk == len(self._bounds) - 1:
                return add_feature_sums(self._all_items, B, d + 1, 0, 1, *gradients), *gradients
            first, stop = self._bounds[chunk : chunk + 2]
            return add_feature_sums(self._sets, B, d, first, stop, *gradients), *gradients

        *chunks, (normaliser, in_B, in_d) = map_chunks(add, len(self._bounds), self._n_threads)
        nonempty_chance = -math.expm1(-normaliser) if self._nonempty else 1.0
        if not (math.isfinite(normaliser) and nonempty_chance > LEAST_NONEMPTY_CHANCE):
            return -math.inf, in_B, in_d
        in_B *= -self._total / nonempty_chance
        in_d *= -self._total / nonempty_chance
        total = 0.0
        for part, part_in_B, part_in_d in chunks:
            total += part
            in_B += part_in_B
            in_d += part_in_d
        in_B /= self._total
        in_d /= self._total
        value = total / self._total - normaliser - math.log(nonempty_chance)
        return (value if math.isfinite(value) else -math.inf), in_B, in_d


def _equal_shares(costs: FloatArray, n_chunks: int) -> list[int]:
    spent = costs.cumsum()
    inner = np.searchsorted(spent, spent[-1] * np.arange(1, n_chunks) / max(n_chunks, 1))
    return [0, *inner.tolist(), len(costs)]
