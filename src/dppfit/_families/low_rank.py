"""L = diag(d) + BBᵀ with B of `rank` columns, and where its local fits start."""

from __future__ import annotations

import math

import numpy as np

from dppfit._data import Samples
from dppfit._families.low_rank_objective import LowRankObjective
from dppfit._families.moment_start import moment_start, size_spread
from dppfit._fitting import driver
from dppfit._fitting.estimate import Estimate
from dppfit._fitting.options import FitOptions, rows_in
from dppfit._fitting.problem import Problem
from dppfit._linalg.decompose import eigh
from dppfit._models import DPP
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray

# About 30 arrays of this many doubles are held: 12 GB.
MAX_FEATURE_ENTRIES = 5 * 10**7
MAX_RANK = 1000
# The odds that stand for an eigenvalue 1 of a start's K.
LARGEST_ODDS = 1e4
# Of a random start's weight, in B. An item that begins near b = 0 tends to be trapped there.
FIRST_SHARE = 0.95
REDRAWN_SHARE = 0.2
LARGEST_MOVED_ODDS = 30
# Without walls, rival maxima lie within a few nats; among walls, thousands may part them.
BUDGET = driver.Budget(patience=8, seconds=0.35)
BUDGET_AMONG_WALLS = driver.Budget(patience=10, seconds=0.5)
STRONG_SPREAD = 0.6


def accepts(options: FitOptions) -> bool:
    return options.rank is not None


def fit(problem: Problem) -> Estimate:
    objective = LowRank(problem)
    found = driver.maximise(objective, problem, objective.budget)
    assert found.parameters is not None
    value = found.outcome.value + objective.charge(found.parameters)
    return found._replace(outcome=found.outcome._replace(value=value))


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


class LowRank(LowRankObjective):
    def __init__(self, problem: Problem) -> None:
        assert problem.options.rank
        super().__init__(problem, min(problem.options.rank, len(problem.seen)))
        spread = size_spread(problem)
        # Walls need strong repulsion, and sets that the diagonal does little to explain.
        self._has_walls = spread < STRONG_SPREAD and problem.sizes[self.rank + 2 :].sum() < 0.1
        self.budget = BUDGET_AMONG_WALLS if self._has_walls else BUDGET
        self._moments = None
        if spread < 1 and (problem.searches or problem.options.start_model is None):
            self._moments = moment_start(problem, self.rank)

    def start(self, rng: np.random.Generator, attempt: int, best: FloatArray | None) -> FloatArray:
        """After the first: three moves from the best so far, then a fresh start, and so on."""
        self._sums.wake_all()
        given = self.problem.options.start_model
        if best is None and given is not None:
            return self._near(given, rng)
        if best is not None and attempt % 4 != (0 if given is None else 1):
            return self._moved(best, rng, is_cushioned=attempt % 4 != 2)
        rows = self._random_rows(rng)
        if self._moments is None:
            return self.parameters(rows)
        is_first = attempt == (given is not None)
        effort = self.problem.options.effort * is_first * (1 if self._has_walls else 0.15)
        rows[:, :-1] *= 0.3
        rows[self._moments.rows] = self._moments.search(rng, effort)
        return self.cushioned(self.parameters(rows))

    def _near(self, model: DPP, rng: np.random.Generator) -> FloatArray:
        # The likelihood is flat where B or t is zero, as heavy shrinkage leaves B.
        noise = self._random_rows(rng) * (0.15 if self.problem.penalty else 0.003)
        B, d = self._features_of(model)
        least = np.sqrt(self.odds) * (0.1 if self.problem.penalty else 0.003)
        noise[:, : B.shape[1]] += B
        noise[:, -1] = np.maximum(np.sqrt(d), least)
        return self.parameters(noise)

    def _moved(self, best: FloatArray, rng: np.random.Generator, is_cushioned: bool) -> FloatArray:
        """With new directions for some items, and nothing left on the boundary."""
        parameters = self.parameters(self.rows(best))
        directions, scales = parameters[:-1, :-1], parameters[-1]
        redrawn = rng.random(len(directions)) < REDRAWN_SHARE
        directions[redrawn] = (self._random_rows(rng) / np.sqrt(self.odds)[:, None])[redrawn]
        directions[:, -1] = np.maximum(abs(directions[:, -1]), 0.03)
        scales[:] = np.minimum(scales, math.log(LARGEST_MOVED_ODDS) / 2)
        return self.cushioned(parameters) if is_cushioned else parameters

    def _random_rows(self, rng: np.random.Generator) -> FloatArray:
        """Random directions, at about the lengths that give the items their frequencies."""
        rows = rng.standard_normal((len(self.odds), self.rank + 1))
        rows *= math.sqrt(FIRST_SHARE / self.rank)
        rows[:, -1] = math.sqrt(1 - FIRST_SHARE)
        rows *= np.sqrt(self.odds)[:, None]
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
