"""K's eigenvalues. Each is the chance of a Bernoulli draw, and their sum is the size of a set."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dpp_ext.sampling import counts
from dppfit._kernels.saved import are_bounded, is_small, require
from dppfit._typing import FloatArray


class Eigenvalues(NamedTuple):
    """`complements` is 1 − `chances`, kept apart because either may be tiny."""

    chances: FloatArray
    complements: FloatArray

    @staticmethod
    def from_odds(odds: FloatArray) -> Eigenvalues:
        return Eigenvalues(odds / (1 + odds), 1 / (1 + odds))

    @staticmethod
    def checked(p: FloatArray, q: FloatArray) -> Eigenvalues:
        """From a file."""
        require(p.ndim == 1 and p.shape == q.shape, "its eigenvalues have the wrong shape")
        in_range = are_bounded(p, q) and (p >= 0).all() and ((q == 0) | (q >= 1e-308)).all()
        require(in_range and is_small(p + q - 1), "its eigenvalues are not from 0 to 1")
        return Eigenvalues(np.minimum(p, 1), q)

    @property
    def n_possible(self) -> int:
        return int(np.count_nonzero(self.chances))

    @property
    def n_certain(self) -> int:
        return len(self.complements) - int(np.count_nonzero(self.complements))

    def size_distribution(self, n_items: int) -> FloatArray:
        return np.pad(counts.distribution(*self), (0, n_items - len(self.chances)))

    def odds(self) -> FloatArray:
        """L's eigenvalues, with 0 in place of the infinite ones."""
        is_finite = self.complements > 0
        return np.where(is_finite, self.chances / np.where(is_finite, self.complements, 1), 0)

    def log_complements(self) -> FloatArray:
        with np.errstate(divide="ignore"):
            return np.where(self.chances < 0.5, np.log1p(-self.chances), np.log(self.complements))

    def log_odds(self) -> FloatArray:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.chances) - np.log(self.complements))

    def scaled(self, log_scale: float) -> Eigenvalues:
        """The eigenvalues of cL."""
        log_odds = self.log_odds() + log_scale
        kept, dropped = np.exp(np.minimum(log_odds, 0)), np.exp(np.minimum(-log_odds, 0))
        total = kept + dropped
        return Eigenvalues(kept / total, dropped / total)

    def log_scale_for(self, mean: float) -> float:
        """The log c that gives this mean size, which is strictly between the least and greatest."""
        log_odds = self.log_odds()
        return counts.shift_for_mean(log_odds[np.isfinite(log_odds)], mean - self.n_certain)
