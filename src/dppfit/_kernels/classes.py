"""A mixture whose classes differ in quality and share a similarity: L_c = diag(q_c) S diag(q_c).

Then det (L_c)_A is det S_A times a product of squared qualities, so one determinant serves all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dppfit._kernels.completer import Completer, sums_over_sets
from dppfit._kernels.kernel import Kernel
from dppfit._kernels.law import Law, chunks_of_sets
from dppfit._kernels.mixed import Mixed
from dppfit._kernels.saved import Saved, loader, require, require_chances
from dppfit._runtime.lazy import lazy, read_only
from dppfit._typing import Ends, FloatArray, Members, Positions

# Past this, a squared quality is not a double.
LARGEST_LOG_ODDS = 700


class Classes(Mixed):
    """`log_odds` is log q², classes by items."""

    def __init__(
        self,
        weights: FloatArray,
        similarity: Kernel,
        log_odds: FloatArray,
        kernels: Sequence[Law] = (),
    ) -> None:
        """`kernels` spares building the components."""
        fits = log_odds.shape == (len(weights), similarity.n_items)
        require(fits, "the qualities must have a row for each class and a column for each item")
        require((log_odds < LARGEST_LOG_ODDS).all(), "the qualities must be finite")
        self.similarity, self.log_odds = similarity, read_only(log_odds)
        kernels = kernels or [similarity.with_quality(np.exp(row / 2)) for row in log_odds]
        super().__init__(weights, kernels)

    @lazy
    def _log_weights(self) -> FloatArray:
        """The factor of det (L_c)_A in P(class c and A)."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.weights) + [law.log_empty() for law in self.components])

    @lazy
    def _log_odds_by_item(self) -> FloatArray:
        return np.ascontiguousarray(self.log_odds.T)

    def _log_factors(self, indptr: Ends, indices: Members) -> FloatArray:
        """Sets by classes: the factor of det S_A."""
        logs = sums_over_sets(indptr, indices, self._log_odds_by_item)
        return np.asarray(logs + self._log_weights)

    def _log_dets(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        return self.similarity.log_probs(indptr, indices, threads) - self.similarity.log_empty()

    def log_joint(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        log_dets = self._log_dets(indptr, indices, threads)
        return self._log_factors(indptr, indices) + log_dets[:, None]

    def log_probs(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        logs = self._log_dets(indptr, indices, threads)
        for rows, ends, members in chunks_of_sets(indptr, indices, len(self.weights)):
            factors = self._log_factors(ends, members)
            peaks = factors.max(axis=1, initial=-1e300)
            with np.errstate(divide="ignore"):
                logs[rows] += np.log(np.exp(factors - peaks[:, None]).sum(axis=1)) + peaks
        return logs

    def find_completer(self) -> Completer | None:
        shared = self.similarity.completer
        return shared and replace(
            shared,
            log_odds=self._log_odds_by_item[shared.items],
            log_weights=shared.log_weights + self._log_weights,
        )

    def scaled(self, log_scale: float) -> Classes:
        mixed, log_odds = super().scaled(log_scale), self.log_odds + log_scale
        return Classes(mixed.weights, self.similarity, log_odds, mixed.components)

    def gains(self, include: Positions) -> FloatArray:
        if self.completer is None:
            members = np.sort(include).astype(np.int32)
            return self.gains_of_sets(np.array([0, len(include)]), members).ravel()
        shares = self.completer.shares(np.array([0, len(include)]), include.astype(np.int32))
        factors = np.zeros(self.n_items)
        factors[self.completer.items] = shares[0] @ self.completer.odds
        gains = self.similarity.gains(include)
        gains[include] = 0
        return gains * factors

    def gains_of_sets(self, indptr: Ends, indices: Members) -> FloatArray:
        if self.completer is not None:
            return super().gains_of_sets(indptr, indices)
        peaks = self.log_odds.max(axis=1, initial=-1e300)
        logs = self._log_factors(indptr, indices) + peaks
        shares = np.exp(logs - logs.max(axis=1, keepdims=True, initial=-1e300))
        factors = shares @ np.exp(self.log_odds - peaks[:, None])
        return np.asarray(self.similarity.gains_of_sets(indptr, indices) * factors)

    def saved(self) -> Saved:
        arrays = {"weights": self.weights, "log_odds": self.log_odds}
        return Saved("classes", arrays, [self.similarity])


@loader("classes")
def _load(similarity: Law, /, weights: FloatArray, log_odds: FloatArray) -> Law:
    if not isinstance(similarity, Kernel):
        raise ValueError("its similarity is not a kernel")
    require_chances(weights, weights.size)
    return Classes(weights, similarity, log_odds)
