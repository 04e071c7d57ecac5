"""A move that mends the signs of a low-rank fit whose items have only a few features each.

A climb finds which features an item has, but items that share them hold each other's wrong signs
in place, and the moments say little about those. So whole groups of items are flipped at once.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dppfit._data import Samples, packed
from dppfit._families.low_rank_objective import LowRankObjective
from dppfit._likelihood.low_rank import FeatureSums
from dppfit._runtime.threads import raise_if_abandoned
from dppfit._typing import FloatArray, Positions

# An item has a feature if that makes up some share of its length. Each of these is tried.
LEAST_SHARES = 0.08, 0.2
# Features are sparse if the items that have several have at most this many, on average.
MOST_FEATURES = 4
VARIMAX_STEPS = 60
# Loadings under these shares of an item's length count as small, in one sweep after another.
SMALL_SHARES = np.geomspace(0.3, 0.03, 20)
# Flips are first judged on this many of the sets, and then on all if they lost under so many nats.
FEW_SETS = 4000
DOUBTFUL_NATS = 5
# Of each sweep over the groups, as shares of what a usual flip loses.
TEMPERATURES = *np.geomspace(1, 0.1, 8), 0
# This share of an item's odds is added to its diagonal, so that no flip makes a set impossible.
CUSHION = 0.003
# The flips may take as long as this, plus so many evaluations of the likelihood.
MOST_SECONDS = 5
MOST_EVALUATIONS = 1000


class Flip(NamedTuple):
    items: Positions
    feature: int


class SparseFeatures(NamedTuple):
    """B as nearly `loadings @ features`, with many loadings 0 and features at any angles."""

    loadings: FloatArray
    features: FloatArray

    @classmethod
    def of(cls, B: FloatArray) -> SparseFeatures:
        """Exactly B, with the loadings that should be 0 only small."""
        Q, R = np.linalg.qr(B)
        lengths = np.linalg.norm(Q, axis=1) + 1e-300
        units, weights = Q / lengths[:, None], lengths / lengths.sum()
        W = _sparsest(units, weights, _varimax(units, weights))
        return cls(Q @ W, np.linalg.solve(W, R))

    def above(self, share: float) -> SparseFeatures:
        least = share * np.linalg.norm(self.loadings, axis=1, keepdims=True)
        return self._replace(loadings=self.loadings * (abs(self.loadings) > least))

    def are_sparse(self) -> bool:
        counts = np.count_nonzero(self.loadings, axis=1)
        several = counts[counts > 1]
        return bool(len(several) and several.mean() <= min(MOST_FEATURES, len(self.features) / 2))

    def flips(self) -> tuple[list[Flip], list[Flip]]:
        """Of the groups of items with the same features, and of single items within groups."""
        groups: list[Flip] = []
        singles: list[Flip] = []
        patterns, places = np.unique(self.loadings != 0, axis=0, return_inverse=True)
        for place, pattern in enumerate(patterns):
            items, own = np.flatnonzero(places == place), np.flatnonzero(pattern).tolist()
            # An item's own sign does not matter, so flipping one of two features flips the other.
            for feature in own if len(own) > 2 else own[1:]:
                groups.append(Flip(items, feature))
                singles += [Flip(item, feature) for item in items[:, None] if len(items) > 1]
        return groups, singles


def sparse_features(objective: LowRankObjective, rows: FloatArray) -> list[SparseFeatures]:
    """The readings of these rows that are sparse, and have few enough flips to try."""
    exact = SparseFeatures.of(rows[:, :-1])
    readings = [exact.above(share) for share in LEAST_SHARES]
    return [each for each in readings if each.are_sparse() and _is_affordable(objective, each)]


def _is_affordable(objective: LowRankObjective, sparse: SparseFeatures) -> bool:
    problem, (groups, singles) = objective.problem, sparse.flips()
    share = min(FEW_SETS / len(problem.seen_samples._distinct().weights), 1)
    seconds = share * objective.seconds * ((len(TEMPERATURES) + 2) * len(groups) + len(singles))
    return seconds < problem.options.effort * (MOST_SECONDS + MOST_EVALUATIONS * objective.seconds)


def flipped(
    objective: LowRankObjective, sparse: SparseFeatures, t: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """B after annealing the groups' signs, and then making every flip that gains."""
    samples, (groups, singles) = objective.problem.seen_samples, sparse.flips()
    signs = _Signs(objective, sparse, t)
    signs.judge_on(_few_of(samples, rng))
    usual = np.median([abs(signs.try_flip(flip)) for flip in groups])
    for temperature in TEMPERATURES:
        for place in rng.permutation(len(groups)):
            signs.try_flip(groups[place], temperature * usual * rng.exponential())
    doubtful = [
        flip for flip in groups + singles if signs.try_flip(flip) < DOUBTFUL_NATS / FEW_SETS
    ]
    signs.judge_on(samples)
    for flip in doubtful[:MOST_EVALUATIONS]:
        signs.try_flip(flip)
    return signs.B


class _Signs:
    def __init__(self, objective: LowRankObjective, sparse: SparseFeatures, t: FloatArray) -> None:
        self._objective, self._features = objective, sparse.features
        self._loadings = sparse.loadings.copy()
        self._d = objective.diagonal(self.B, t, CUSHION)

    @property
    def B(self) -> FloatArray:
        B: FloatArray = self._loadings @ self._features
        return B

    def judge_on(self, samples: Samples) -> None:
        self._sums = FeatureSums(samples, self._objective.rank, threads=1)
        self._value = self._evaluate()

    def _evaluate(self) -> float:
        raise_if_abandoned()
        B, d = self.B, self._d
        return self._sums.value_and_gradient(B, d)[0] + self._objective.normaliser(B, d)[0]

    def try_flip(self, flip: Flip, allowed_loss: float = 0) -> float:
        """Returns what the flip loses, and makes it if that is allowed."""
        self._loadings[flip] *= -1
        loss = self._value - self._evaluate()
        if loss < allowed_loss:
            self._value -= loss
        else:
            self._loadings[flip] *= -1
        return loss


def _few_of(samples: Samples, rng: np.random.Generator) -> Samples:
    indptr, indices, weights = samples._distinct()
    if len(weights) <= FEW_SETS:
        return samples
    counts = rng.multinomial(FEW_SETS, weights / weights.sum()).astype(float)
    drawn = np.flatnonzero(counts)
    sets = packed.take(packed.PackedSets(indptr, indices), drawn, counts[drawn])
    return Samples._from_packed(sets, samples._items)


def _varimax(units: FloatArray, weights: FloatArray) -> FloatArray:
    """The rotation with the largest weighted sum of fourth powers."""
    W = np.eye(units.shape[1])
    for _ in range(VARIMAX_STEPS):
        Y = units @ W
        left, _, right = np.linalg.svd(units.T * weights @ (Y * Y * Y))
        W = left @ right
    return W


def _sparsest(units: FloatArray, weights: FloatArray, W: FloatArray) -> FloatArray:
    """Independent components, by Ono and Miyabe's (2010) updates, for a sum of log(y² + small²)."""
    for small in SMALL_SHARES:
        for a, axis in enumerate(np.eye(len(W))):
            y = units @ W[:, a]
            w = np.linalg.solve(W.T @ (units.T * (weights / (y * y + small**2)) @ units), axis)
            W[:, a] = w / np.linalg.norm(w)
    return W
