"""Classes without their similarity, and the ways to make more or fewer of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dppfit._typing import FloatArray

# The standard deviation by which a split moves each half's log odds.
SPREAD = 0.5


class Classes(NamedTuple):
    # About each class's share of the sets.
    weights: FloatArray
    # A row for each class, on the items that were seen.
    odds: FloatArray

    def resized(self, count: int, rng: np.random.Generator, spread: float = SPREAD) -> Classes:
        """By merging the closest classes, or by splitting the heaviest."""
        classes = self
        while len(classes.weights) > count:
            classes = classes.merged()
        while len(classes.weights) < count:
            classes = classes.split(int(classes.weights.argmax()), rng, spread)
        return classes

    def split(self, which: int, rng: np.random.Generator, spread: float = SPREAD) -> Classes:
        weights = np.append(self.weights, self.weights[which] / 2)
        weights[which] /= 2
        factors = np.exp(spread * rng.standard_normal(self.odds.shape[1]))
        odds = np.vstack([self.odds, self.odds[which] / factors])
        odds[which] *= factors
        return Classes(weights, odds)

    def merged(self) -> Classes:
        """Less one class, by Ward's rule on the angles in which a chance has constant variance."""
        angles, weights = np.arctan(np.sqrt(self.odds)), self.weights.clip(1e-300)
        products = angles @ angles.T
        distances = products.diagonal() + products.diagonal()[:, None] - 2 * products
        losses = distances / (1 / weights + 1 / weights[:, None])
        np.fill_diagonal(losses, np.inf)
        pair = list(np.unravel_index(losses.argmin(), losses.shape))
        absences = 1 / (1 + self.odds[pair])
        odds = weights[pair] @ (self.odds[pair] * absences) / (weights[pair] @ absences)
        return Classes(
            np.append(np.delete(weights, pair), weights[pair].sum()),
            np.vstack([np.delete(self.odds, pair, axis=0), odds]),
        )
