"""The mean of log det L_A over observed sets, for L = diag(d) + BBᵀ."""

from __future__ import annotations

import numpy as np

from dpp_ext.likelihood.determinants import add_feature_sums
from dpp_ext.likelihood.features import largest_direct_set, padded_rank
from dpp_ext.likelihood.observations import ORDERS
from dppfit._data import Samples
from dppfit._likelihood.engines import count_chunks, prepare
from dppfit._runtime.threads import map_chunks, thread_count
from dppfit._typing import FloatArray

SECONDS_FOR_A_PRODUCT = 2e-10
# Each chunk has a gradient of its own, which crowds the cache.
MOST_CHUNKS = 4


class FeatureSums:
    def __init__(self, samples: Samples, rank: int, threads: int | None = None) -> None:
        n_items = samples.n_items
        self._sets = prepare(samples, "lanes")
        self._total = samples.n_samples
        indptr, indices, weights = samples._distinct()
        sizes = np.diff(indptr)
        self._counts = np.bincount(indices, weights.repeat(sizes), n_items)
        self.in_large_set = np.zeros(n_items, bool)
        self.in_large_set[
            indices[indptr[sizes.searchsorted(largest_direct_set(rank), "right")] :]
        ] = True

        self.seconds = 1e-9 * self._sets.nanoseconds(ORDERS["gradient"], rank)
        self.seconds += n_items * rank * (rank + 100) * SECONDS_FOR_A_PRODUCT
        n_chunks = min(count_chunks(self.seconds, n_items * rank), MOST_CHUNKS)
        self._bounds = self._sets.cut(ORDERS["gradient"], n_chunks, rank)
        # Kept, since fresh pages cost more than the sums that go into them.
        self._padded = np.zeros((n_items, padded_rank(rank)))
        self._in_B = np.empty((len(self._bounds) - 1, *self._padded.shape))
        self._n_threads = thread_count(threads, self.seconds)

    def value_and_gradient(
        self, B: FloatArray, d: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        """The value, and its derivatives in B and in d, which the next call overwrites.

        For the items `in_large_set`, no d may be below 1e-6 of |b|².
        """
        rank = B.shape[1]
        if rank < self._padded.shape[1]:
            self._padded[:, :rank] = B
            B = self._padded

        def add(chunk: int) -> tuple[float, FloatArray, FloatArray]:
            gradients = self._in_B[chunk], np.zeros(d.shape)
            gradients[0].fill(0)
            first, stop = self._bounds[chunk : chunk + 2]
            return add_feature_sums(self._sets, B, rank, d, first, stop, *gradients), *gradients

        (total, in_B, in_d), *chunks = map_chunks(add, len(self._in_B), self._n_threads)
        for part, part_in_B, part_in_d in chunks:
            total += part
            in_B += part_in_B
            in_d += part_in_d
        # Scaling an item by c scales each of its sets' determinants by c², which gives the
        # derivatives in d that the large sets leave out.
        np.divide(self._counts - np.vecdot(B, in_B) / 2, d, out=in_d, where=self.in_large_set)
        in_d /= self._total
        in_B /= self._total
        return total / self._total, in_B[:, :rank], in_d
