"""The penalised likelihood of L = diag(d) + BBᵀ, in the coordinates of dpp_ext/low_rank/polar.pyx.

A model is passed about as `rows`, an N by r + 1 array: item i has its row b of B, and then t, the
root of its diagonal entry.
"""

from __future__ import annotations

import copy
import math
from typing import Self

import numpy as np

from dpp_ext.fitting import ascent
from dpp_ext.low_rank.polar import Polar
from dppfit._families.low_rank_sleep import AwakeSums
from dppfit._fitting.problem import Problem
from dppfit._fitting.protocols import Preconditioner
from dppfit._likelihood.ensembles import FeatureEnsembles
from dppfit._models import DPP
from dppfit._runtime.threads import raise_if_abandoned
from dppfit._typing import FloatArray

# For Woodbury's identity to stay accurate, an item in a set that needs it has at least these shares
# of its frequency and of |b|² on the diagonal.
FLOOR_OF_FREQUENCY = 1e-5
FLOOR_OF_FEATURES = 1e-7
# The curvature in an item's direction over its frequency; that in its log length over its variance.
TURN_CURVATURE = 1.5
LENGTH_CURVATURE = 6.5
LEAST_COLUMN_CURVATURE = 1e-2
# Where the scale of L is free, B would outgrow a cushion of odds, so it is held in |b|² instead,
# at this fraction of the share.
CUSHION_OF_FEATURES = 0.23


class LowRankObjective:
    """All of an `Objective` but its starts, on the items that were seen."""

    def __init__(self, problem: Problem, rank: int) -> None:
        self.problem, self.rank = problem, rank
        seen = problem.frequencies[problem.seen]
        self.frequencies = np.maximum(
            problem.penalty.smoothed(seen) if problem.penalty else seen, 1e-100
        )
        self.odds = self.frequencies / np.maximum(1 - self.frequencies, 0.01)
        self._sums = AwakeSums(problem, rank)
        self.seconds = self._sums.seconds + 1e-9 * len(self.odds) * (rank + 2) * (8 + rank / 10)
        self._sizes = np.flatnonzero(problem.sizes)
        self._shares = -problem.sizes[None, self._sizes]
        # An item's direction is the stiffer for each further dimension's worth of items beside it.
        sizes = self._sizes
        crowding = self._shares[0] @ sizes**2 / (rank * (self._shares[0] @ sizes) - 1e-300)
        self._turn_curvature = TURN_CURVATURE * float(np.clip(crowding, 1, 4))
        self._polar = self._make_polar()

    def _make_polar(self, cushion: float = 0) -> Polar:
        polar, needs_floor = Polar(len(self.odds), self.rank), self._sums.whole.in_large_set
        # Given the size, L's eigenvalues may gain by spreading until rounding swamps the least.
        polar.floors[:] = FLOOR_OF_FEATURES * (needs_floor | self.problem.condition.frees_scale)
        polar.least[:] = FLOOR_OF_FREQUENCY * self.frequencies * needs_floor
        if cushion and self.problem.condition.frees_scale:
            polar.floors[:] = CUSHION_OF_FEATURES * cushion
        elif cushion:
            polar.least[:] = cushion * self.odds
        return polar

    def fork(self) -> Self:
        other = copy.copy(self)
        other._sums, other._polar = self._sums.fork(), self._make_polar()
        return other

    def evaluate(self, flat: FloatArray) -> float:
        polar = self._polar
        charge = polar.unfold(flat)
        value, in_B, in_d = self._value_and_gradient(polar.B, polar.d)
        if not math.isfinite(value - charge):
            return -math.inf
        polar.pull_back(flat, in_B, in_d)
        return value - charge

    def charge(self, parameters: FloatArray) -> float:
        """What `evaluate` takes off to keep B finite."""
        return self._polar.unfold(parameters.reshape(-1))

    def normaliser(self, B: FloatArray, d: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        """Minus its mean log, and the derivatives of that in B and in d."""
        ensembles = FeatureEnsembles(B, d)
        logs, pull_back = self.problem.condition.normalisers(ensembles, self._sizes)
        in_B, in_d, _ = ensembles.gradient(pull_back(self._shares))
        return float(np.vdot(self._shares, logs)), in_B, in_d

    def _value_and_gradient(
        self, B: FloatArray, d: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        value, in_B, in_d = self.normaliser(B, d)
        value += self._sums.add(B, d, in_B, in_d)
        if self.problem.penalty:
            term, in_squares, term_in_d = self.problem.penalty.term(np.vecdot(B, B), d, self.rank)
            value += term
            in_B += 2 * in_squares[:, None] * B
            in_d += term_in_d
        return value, in_B, in_d

    def rows(self, parameters: FloatArray) -> FloatArray:
        self._polar.unfold(parameters.reshape(-1))
        return np.column_stack([self._polar.B, self._polar.t])

    def diagonal(self, B: FloatArray, t: FloatArray, cushion: float = 0) -> FloatArray:
        polar = self._make_polar(cushion) if cushion else self._polar
        return np.asarray(t * t + polar.floors * np.vecdot(B, B) + polar.least)

    def parameters(self, rows: FloatArray) -> FloatArray:
        return self._in_own_axes(rows)[0]

    def _in_own_axes(self, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The parameters, and how many of a set's items each column of `rows` then accounts for.

        A column's scale is the root of its odds over that number: of 1 + odds, with no condition.
        An item's squared length is then about its marginal.
        """
        B, t = rows[:, :-1], rows[:, -1]
        d = self.diagonal(B, t)
        B = B @ np.linalg.eigh(B.T / (1 + d) @ B)[1][:, ::-1]
        _, in_B, in_d = self.normaliser(B, d)
        counts = -np.append(np.vecdot(B.T, in_B.T) / 2, d @ in_d)
        odds = np.append(1 / (1 + d) @ (B * B), (d / (1 + d)).sum())
        units = np.sqrt(np.divide(odds, counts, np.zeros(len(odds)), where=counts > 1e-12))
        units[-1] = units[units > 0].min(initial=np.inf) if units.any() else 1
        units = np.maximum(units, units[-1])
        parameters = np.zeros((len(rows) + 1, self.rank + 2))
        x = parameters[:-1, :-1]
        x[:, :-1], x[:, -1] = B / units[:-1], t / units[-1]
        lengths = np.sqrt(np.vecdot(x, x))
        x /= lengths[:, None]
        parameters[:-1, -1], parameters[-1, :-1] = np.log(lengths), np.log(units)
        return parameters, counts

    def precondition(self, parameters: FloatArray) -> Preconditioner:
        rows = self.rows(parameters)
        self._sums.screen(rows, self._value_and_gradient)
        parameters[:], counts = self._in_own_axes(rows)
        scales, f = np.zeros(parameters.shape), self.frequencies
        scales[:-1] = 1 / (self._turn_curvature * f)[:, None]
        scales[:-1, -1] = self.odds / (LENGTH_CURVATURE * f**2)
        # A column's scale has the curvature 4k(1 − k), for its eigenvalue k of K. The items' own
        # steps serve it until k is over a half.
        chances = counts[:-1].clip(0.5, 1 - LEAST_COLUMN_CURVATURE / 4)
        scales[-1, :-2] = 0.25 / (chances * (1 - chances)) - 1
        return Preconditioner(scales, ascent.Scaling(scales.reshape(-1)))

    def cushioned(self, parameters: FloatArray, share: float, steps: int) -> FloatArray:
        """Climb with this share of each item's odds held on the diagonal.

        No block is then near singular, so an item can cross to the right side of a wall.
        """

        def evaluate(flat: FloatArray) -> float:
            raise_if_abandoned()
            return self.evaluate(flat)

        if not share:
            return parameters
        polar, self._polar = self._polar, self._make_polar(share)
        precondition = self.precondition(parameters).apply
        ascent.climb(evaluate, precondition, parameters.reshape(-1), steps, 2e-4 / steps)
        rows = self.rows(parameters)
        rows[:, -1], self._polar = np.sqrt(self._polar.d), polar
        return self.parameters(rows)

    def model(self, parameters: FloatArray) -> DPP:
        problem = self.problem
        self._polar.unfold(parameters.reshape(-1))
        B = self._polar.B.copy()
        # The sign rule for features: each column's largest entry, then each row's, is positive.
        B *= np.where(B.max(axis=0) < -B.min(axis=0), -1, 1)
        B *= np.where(B.max(axis=1) < -B.min(axis=1), -1, 1)[:, None]
        features = np.zeros((problem.samples.n_items, self.rank))
        # An unseen item is rare, so its chance is also its odds, at the scale of the diagonal.
        diagonal = problem.independent_chances.copy() if problem.penalty else features[:, 0].copy()
        if problem.condition.frees_scale:
            diagonal *= math.exp(2 * self.parameters(self.rows(parameters))[-1, -2])
        features[problem.seen], diagonal[problem.seen] = B, self._polar.d
        return DPP(features=features, diagonal=diagonal, items=problem.samples._items)
