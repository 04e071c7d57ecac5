"""The mean of log det L_A over observed sets, for L = diag(d) + BBᵀ."""

from __future__ import annotations

import copy
import math

import numpy as np

from dpp_ext.likelihood.determinants import add_feature_sums
from dpp_ext.likelihood.features import largest_direct_set, padded_rank
from dpp_ext.likelihood.observations import ORDERS
from dpp_ext.low_rank.matrix_sums import MatrixSums
from dppfit._data import Samples
from dppfit._likelihood.engines import count_chunks, prepare
from dppfit._runtime.threads import map_chunks, thread_count
from dppfit._typing import FloatArray

# Each chunk has a gradient of its own, which crowds the cache.
MOST_CHUNKS = 4
MOST_ITEMS_IN_A_MATRIX = 1024


def aligned_zeros(*shape: int) -> FloatArray:
    """A row that straddles one more cache line takes that much longer to fetch."""
    flat = np.zeros(math.prod(shape) + 8)
    return flat[-flat.ctypes.data % 64 // 8 :][: len(flat) - 8].reshape(shape)


class FeatureSums:
    """Each set's block comes from its features, or from the whole L where that costs less."""

    def __init__(self, samples: Samples, rank: int, threads: int | None = None) -> None:
        n_items, self._rank = samples.n_items, rank
        self._sets = prepare(samples, "lanes")
        nanoseconds = self._sets.nanoseconds(ORDERS["gradient"], rank) + 5000 + 2 * n_items * rank
        forming = n_items**2 * (1.2 + 0.06 * rank)
        self._forms_matrix = False
        if n_items <= MOST_ITEMS_IN_A_MATRIX and forming < nanoseconds:
            blocks = prepare(samples)
            by_matrix = forming + blocks.nanoseconds(ORDERS["gradient"])
            if by_matrix < nanoseconds:
                self._forms_matrix, self._sets, nanoseconds = True, blocks, by_matrix
        self.seconds = 1e-9 * nanoseconds
        n_sums = n_items * (n_items if self._forms_matrix else rank)
        most_chunks = MOST_CHUNKS * (1 if n_sums > 2**16 else 4)
        self._n_chunks = min(count_chunks(self.seconds, n_sums), most_chunks)
        self._n_threads = thread_count(threads, self.seconds)

        # The items that are in a set which needs Woodbury's identity.
        self.in_large_set = np.zeros(n_items, bool)
        if not self._forms_matrix:
            indptr, indices, weights = samples._distinct()
            sizes = np.diff(indptr)
            first_large = sizes.searchsorted(largest_direct_set(rank), "right")
            self.in_large_set[indices[indptr[first_large] :]] = True
            self._counts = np.bincount(indices, weights.repeat(sizes), n_items)
            self._total = samples.n_samples
            self._bounds = self._sets.cut(ORDERS["gradient"], self._n_chunks, rank)
        self._allocate()

    def _allocate(self) -> None:
        """Kept between calls, since fresh pages cost more than the sums that go into them."""
        if self._forms_matrix:
            self._matrix = MatrixSums(self._sets, self._rank, self._n_chunks)
        else:
            self._padded = aligned_zeros(self._sets.n_items, padded_rank(self._rank))
            self._in_B = aligned_zeros(len(self._bounds) - 1, *self._padded.shape)

    def fork(self) -> FeatureSums:
        """The same sums, for another thread."""
        other = copy.copy(self)
        other._allocate()
        return other

    def value_and_gradient(
        self, B: FloatArray, d: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        """The value, and its derivatives in B and in d, which the next call overwrites.

        For the items `in_large_set`, the derivative in log d loses a factor |b|² / d in precision.
        """
        if not self._forms_matrix:
            return self._from_features(B, d)
        matrix = self._matrix
        matrix.form(B, d)
        map_chunks(matrix.add, matrix.n_chunks, self._n_threads)
        return matrix.finish()

    def _from_features(self, B: FloatArray, d: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        rank = B.shape[1]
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
