"""K's eigenvalues as independent coins. The number of heads is the size of a draw."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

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
        return _from_log_odds(self.log_odds() + log_scale)

    def log_scale_for(self, mean: float) -> float:
        """The log c that gives this mean, which lies strictly between the fewest and most heads."""
        log_odds = self.log_odds()
        log_odds = log_odds[np.isfinite(log_odds)]
        mean -= self.n_certain
        even = math.log(mean) - math.log(len(log_odds) - mean)
        low, high = even - float(log_odds.max()), even - float(log_odds.min())
        guess = min(max(even - float(log_odds.mean()), low), high)
        # Newton's method on the log of the mean, and bisection where that leaves the bracket.
        for _ in range(200):
            chances, complements = _from_log_odds(log_odds + guess)
            total, variance = float(chances.sum()), float(chances @ complements)
            if abs(total - mean) <= 1e-14 * mean or high - low <= 1e-15 * abs(guess):
                break
            low, high = (guess, high) if total < mean else (low, guess)
            guess += math.log(mean / total) * total / variance if variance else math.inf
            if not low < guess < high:
                guess = (low + high) / 2
        return guess

    def count_distribution(self) -> FloatArray:
        """P(k heads) for each k. Only positive terms are added, so small entries are accurate."""
        if len(self.chances) < 2:
            return np.concatenate([self.complements, self.chances]) if len(self[0]) else np.ones(1)
        terms = np.column_stack([self.complements, self.chances])
        # Multiply the polynomials in pairs: all pairs at once while they are many and short.
        while len(terms) > terms.shape[1]:
            count, width = terms.shape
            if count % 2:
                terms = np.vstack([terms, np.eye(1, width)])
            products = np.zeros((len(terms) // 2, 2 * width - 1))
            for power in range(width):
                products[:, power : power + width] += terms[::2, power, None] * terms[1::2]
            terms = products
        total = terms[0]
        for term in terms[1:]:
            total = np.convolve(total, term)
        return total[: len(self.chances) + 1]

    def partial_counts(self, most: int) -> FloatArray:
        """Entry (i, j) is the chance of j heads among the first i coins, for j up to `most`."""
        table = np.zeros((len(self.chances) + 1, most + 1))
        table[0, 0] = 1
        for i, coin in enumerate(np.column_stack([self.complements, self.chances])):
            table[i + 1] = np.convolve(table[i], coin)[:-1]
        return table

    def reversed(self) -> Coins:
        return Coins(self.chances[::-1], self.complements[::-1])


def _from_log_odds(log_odds: FloatArray) -> Coins:
    small = np.exp(-np.abs(log_odds))
    likely, unlikely = 1 / (1 + small), small / (1 + small)
    return Coins(np.where(log_odds > 0, likely, unlikely), np.where(log_odds > 0, unlikely, likely))
