"""Eigenvectors, as the spectral samplers take them."""

from __future__ import annotations

import numpy as np

from dpp_ext.sampling.samplers import Eigenvectors
from dppfit._runtime.lazy import lazy
from dppfit._runtime.threads import interruptible
from dppfit._typing import FloatArray


class Basis:
    def __init__(self, vectors: FloatArray) -> None:
        self._vectors = vectors

    @lazy
    def _as_given(self) -> Eigenvectors:
        return Eigenvectors(self._vectors)

    @lazy
    def _completed(self) -> Eigenvectors:
        V = self._vectors
        Q = interruptible(4 * len(V) ** 3, lambda: np.linalg.qr(V, "complete")[0])
        return Eigenvectors(np.ascontiguousarray(np.hstack([Q[:, V.shape[1] :], V])))

    def for_size(self, mean_size: float, chances: FloatArray) -> tuple[Eigenvectors, FloatArray]:
        """The vectors, and `chances` with a row for each.

        With all N vectors, a sampler draws the items left out whenever those are fewer. So for
        large draws the missing vectors come first, with no chance of being kept.
        """
        n_items, rank = self._vectors.shape
        if rank == n_items or 2 * mean_size <= n_items:
            return self._as_given, chances
        padding = np.zeros((n_items - rank, *chances.shape[1:]))
        return self._completed, np.concatenate([padding, chances])
