"""What shrinkage does to classes: it pulls their log odds together.

A class's log odds are each item's mean over the classes, plus the class's own level, plus what is
left. Normal priors hold the last two, and the beta prior of a plain fit holds the odds themselves.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dppfit._fitting.problem import Problem
from dppfit._typing import FloatArray

# The precision of what is left rises with the shrinkage to this, and is halfway there at that.
# More would remove what sets the classes apart, which choosing fewer of them does better.
LARGEST_PRECISION = 1.2
HALFWAY = 5
LEVEL_PRECISION = 0.5
# What each class is credited with, so that none dies out.
PRIOR_SETS = 0.5


class ClassPrior(NamedTuple):
    """Weights in the mean log-likelihood."""

    # The precisions of what is left, and of the levels.
    spread: float
    level: float
    # Of each class's log weight.
    weight: float
    # As in `Shrinkage`.
    present: float
    absent: float

    @staticmethod
    def of(problem: Problem) -> ClassPrior | None:
        if problem.penalty is None:
            return None
        n_samples = problem.samples.n_samples
        amount = float(problem.options.shrinkage)
        spread = LARGEST_PRECISION * amount / (amount + HALFWAY)
        _, present, absent = problem.penalty.weights
        return ClassPrior(
            spread / n_samples, LEVEL_PRECISION / n_samples, PRIOR_SETS / n_samples, present, absent
        )

    def add_odds(self, odds: FloatArray, log_odds: FloatArray, gradient: FloatArray) -> float:
        """Returns the term, and adds its derivatives in the log odds to `gradient`."""
        n_classes, n_items = odds.shape
        means = log_odds.sum(axis=0) / n_classes
        left = log_odds - means
        levels = left.sum(axis=1) / n_items
        left -= levels[:, None]
        strength, softplus = self.present + self.absent, np.logaddexp(0, means)
        gradient -= self.spread * left
        gradient -= (self.level / n_items * levels)[:, None]
        gradient += (self.present - strength * np.exp(means - softplus)) / n_classes
        squares = self.spread * np.vdot(left, left) + self.level * levels @ levels
        return float(self.present * means.sum() - strength * softplus.sum() - squares / 2)

    def add_weights(self, log_weights: FloatArray, gradient: FloatArray) -> float:
        """The same, for the logs of weights that sum to 1."""
        gradient += self.weight * (1 - len(log_weights) * np.exp(log_weights))
        return self.weight * float((log_weights + math.log(len(log_weights))).sum())

    def loosening(
        self, information: FloatArray, steps: FloatArray
    ) -> Callable[[FloatArray], FloatArray]:
        """What a preconditioner adds for the means and the levels, which `spread` does not hold.

        `information` is the curvature in the log odds, and `steps` a parameter's change for theirs.
        """
        held = self.spread / (information + self.spread)
        curvatures, directions = information * held, steps * held
        of_means = 1 / (curvatures.sum(axis=0) + self.present)
        of_levels = 1 / (curvatures.sum(axis=1) + self.level)

        def loosen(v: FloatArray) -> FloatArray:
            along = directions * v
            means, levels = along.sum(axis=0) * of_means, along.sum(axis=1) * of_levels
            return np.asarray(directions * (means + levels[:, None]))

        return loosen
