"""K's eigenvalues as independent coins. The number of heads is the size of a draw."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dpp_ext.sampling import counts
from dppfit._typing import FloatArray


class Coins(NamedTuple):
    """`complements` is 1 − `chances`, kept apart because either may be tiny."""

    chances: FloatArray
    complements: FloatArray

    @staticmethod
    def from_odds(odds: FloatArray) -> Coins:
        return Coins(odds / (1 + odds), 1 / (1 + odds))

    @property
    def n_possible(self) -> int:
        return int(np.count_nonzero(self.chances))

    @property
    def n_certain(self) -> int:
        return len(self.complements) - int(np.count_nonzero(self.complements))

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

    def scaled(self, log_scale: float) -> Coins:
        """The coins of cL."""
        log_odds = self.log_odds() + log_scale
        heads, tails = np.exp(np.minimum(log_odds, 0)), np.exp(np.minimum(-log_odds, 0))
        total = heads + tails
        return Coins(heads / total, tails / total)

    def log_scale_for(self, mean: float) -> float:
        """The log c that gives this mean, which lies strictly between the fewest and most heads."""
        log_odds = self.log_odds()
        return counts.shift_for_mean(log_odds[np.isfinite(log_odds)], mean - self.n_certain)
