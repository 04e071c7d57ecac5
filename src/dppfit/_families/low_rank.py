"""L = diag(d) + BBᵀ with B of `rank` columns, and nothing N by N.

Item i has the parameters (b, t), a row of an N by r + 1 array: b is its row of B, and its diagonal
entry is t², plus a trace of |b|² where Woodbury's identity needs that to stay accurate.
"""

from __future__ import annotations

import math

import numpy as np

from dpp_ext.fitting.ascent import RADIAL_DAMPING
from dppfit._data import Samples
from dppfit._fitting import driver
from dppfit._fitting.estimate import Estimate
from dppfit._fitting.options import FitOptions, rows_in
from dppfit._fitting.problem import Problem
from dppfit._fitting.protocols import Preconditioner
from dppfit._likelihood.ensembles import FeatureEnsembles
from dppfit._likelihood.low_rank import FeatureSums
from dppfit._linalg.decompose import eigh
from dppfit._models import DPP
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray

# About 30 arrays of this many doubles are held: 12 GB.
MAX_FEATURE_ENTRIES = 5 * 10**7
MAX_RANK = 1000
# The least diagonal, over |b|², of an item in a set that needs Woodbury's identity. The gradient
# of such a set loses the square of this in precision.
DIAGONAL_FLOOR = 1e-5
# The odds that stand for an eigenvalue 1 of a start's K.
LARGEST_ODDS = 1e4


def accepts(options: FitOptions) -> bool:
    return options.rank is not None


def fit(problem: Problem) -> Estimate:
    return driver.maximise(LowRank(problem), problem)


def count_parameters(samples: Samples, options: FitOptions) -> int:
    n_items = samples.n_items
    rank = min(options.rank or 0, n_items)
    return min(n_items * (rank + 1) - math.comb(rank, 2), math.comb(n_items + 1, 2))


def groups(samples: Samples, options: FitOptions) -> None:
    return None


def check_size(n_items: int, options: FitOptions) -> None:
    rank = min(options.rank or 0, n_items)
    if rank > MAX_RANK or n_items * rank > MAX_FEATURE_ENTRIES:
        raise ValueError(
            f"rank {rank:,} on {n_items:,} items is past the limit of rank {MAX_RANK:,} and "
            f"{MAX_FEATURE_ENTRIES:,} entries; lower {option('rank')}, or drop the rarest items"
        )


class LowRank:
    """The `Objective`, on the items that were seen."""

    def __init__(self, problem: Problem) -> None:
        assert problem.options.rank
        self.problem = problem
        self.rank = min(problem.options.rank, len(problem.seen))
        self.sums = FeatureSums(problem.seen_samples, self.rank, problem.threads)
        self.seconds = self.sums.seconds
        self.floors = DIAGONAL_FLOOR * self.sums.in_large_set
        self.sizes = np.flatnonzero(problem.sizes)
        self.shares = problem.sizes[None, self.sizes]

    def start(self, rng: np.random.Generator, attempt: int, best: FloatArray | None) -> FloatArray:
        """Nearly independent items, with about a quarter of each one's weight in B."""
        frequencies = self.problem.frequencies[self.problem.seen]
        rows = rng.standard_normal((len(frequencies), self.rank + 1))
        rows *= 0.5 / math.sqrt(self.rank)
        rows[:, -1] = math.sqrt(0.75)
        rows *= np.sqrt((frequencies + 1e-12) / np.maximum(1 - frequencies, 0.01))[:, None]
        given = self.problem.options.start_model
        if best is None and given is not None:
            # The likelihood is flat where B or t is zero, as heavy shrinkage leaves B.
            rows *= 0.3 if self.problem.penalty else 0.01
            B, d = self._features_of(given)
            rows[:, : B.shape[1]] += B
            rows[:, -1] = np.maximum(np.sqrt(d), rows[:, -1] / 3)
        elif best is not None and attempt % 2 == 0:
            # In turn: a fresh start, and the best one with a fifth of its items redrawn.
            kept = rng.random(len(rows)) < 0.8
            rows[kept] = best[kept]
        return rows

    def _features_of(self, model: DPP) -> tuple[FloatArray, FloatArray]:
        """At most `rank` columns, with what they leave out of L's diagonal added to d."""
        rows = rows_in(model, self.problem.samples._items)[self.problem.seen]
        if model._has_features:
            B, d = model.features[rows], model.diagonal[rows]
            B = B @ eigh(B.T @ B)[1][:, ::-1]
        else:
            chances, vectors = eigh(model._law.K_on(rows))
            odds = chances.clip(0) / np.maximum(1 - chances, 1 / LARGEST_ODDS)
            B, d = (vectors * np.sqrt(odds))[:, ::-1], np.zeros(len(rows))
        rest = B[:, self.rank :]
        return B[:, : self.rank], d + np.vecdot(rest, rest)

    def evaluate(self, flat: FloatArray) -> float:
        rows = flat.reshape(-1, self.rank + 1)
        B, squares, d = self._split(rows)
        value, in_B, in_d = self.sums.value_and_gradient(B, d)
        ensembles = FeatureEnsembles(B, d)
        logs, pull_back = self.problem.condition.normalisers(ensembles, self.sizes)
        value -= float(np.vdot(self.shares, logs))
        if not math.isfinite(value):
            return -math.inf
        normaliser_in_B, normaliser_in_d, _ = ensembles.gradient(pull_back(self.shares))
        in_B -= normaliser_in_B
        in_d -= normaliser_in_d
        in_squares = np.zeros(1)
        if self.problem.penalty:
            term, in_squares, term_in_d = self.problem.penalty.term(squares, d, self.rank)
            value, in_d = value + term, in_d + term_in_d
        B *= (2 * (in_squares + self.floors * in_d))[:, None]
        np.add(in_B, B, out=rows[:, :-1])
        rows[:, -1] *= 2 * in_d
        return value

    def precondition(self, parameters: FloatArray) -> Preconditioner:
        """Turns B's columns to the model's own axes, and damps each item's own direction."""
        B, _, d = self._split(parameters)
        whitened = B / np.sqrt(1 + d)[:, None]
        odds, axes = np.linalg.eigh(whitened.T @ whitened)
        parameters[:, :-1] = B @ axes[:, ::-1]
        scales = 0.25 * np.outer(1 + d, np.append((1 + odds[::-1].clip(0)) ** 1.25, 1))
        radial = scales * parameters
        radial *= np.sqrt(RADIAL_DAMPING / (np.vecdot(radial, parameters) + 1e-300))[:, None]

        def apply(flat: FloatArray) -> None:
            v = flat.reshape(scales.shape)
            along = np.vecdot(v, radial)
            v *= scales
            v -= along[:, None] * radial

        return Preconditioner(scales, apply)

    def _split(self, rows: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """B as a new array, the squared lengths of its rows, and the diagonal."""
        B = rows[:, :-1].copy()
        squares = np.vecdot(B, B)
        return B, squares, rows[:, -1] ** 2 + self.floors * squares

    def model(self, parameters: FloatArray) -> DPP:
        problem = self.problem
        B, _, d = self._split(parameters)
        # The sign rule for features: each column's largest entry, then each row's, is positive.
        B *= np.where(B.max(axis=0) < -B.min(axis=0), -1, 1)
        B *= np.where(B.max(axis=1) < -B.min(axis=1), -1, 1)[:, None]
        features = np.zeros((problem.samples.n_items, self.rank))
        # An unseen item is rare, so its chance is also its odds.
        diagonal = problem.independent_chances.copy() if problem.penalty else features[:, 0].copy()
        features[problem.seen], diagonal[problem.seen] = B, d
        return DPP(features=features, diagonal=diagonal, items=problem.samples._items)
