"""Where the local fits of a diagonal plus a low rank start, and how many there are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dppfit._families.low_rank_objective import LowRankObjective
from dppfit._families.low_rank_signs import SparseFeatures, flipped, sparse_features
from dppfit._families.low_rank_sleep import WOKEN_SHARE, is_drowsy
from dppfit._families.moment_start import moment_start
from dppfit._families.sizes import read_sizes
from dppfit._fitting import driver
from dppfit._fitting.estimate import Estimate
from dppfit._fitting.problem import Problem
from dppfit._linalg.decompose import eigh
from dppfit._models import DPP
from dppfit._typing import FloatArray, Positions

# The odds that stand for an eigenvalue 1 of a start's K.
LARGEST_ODDS = 1e6
# Of a random start's weight, in B. An item that begins near b = 0 tends to be trapped there.
FIRST_SHARE = 0.98
REDRAWN_SHARE = 0.2
LARGEST_MOVED_ODDS = 30
# Without walls, rival maxima lie within a few nats; among walls, thousands may part them.
BUDGET = driver.Budget(patience=7, seconds=0.3, enough=5)
BUDGET_AMONG_WALLS = driver.Budget(patience=10, seconds=0.5, enough=5)
# So few items are quick to fit, and a move often leaves out the one that is misplaced.
FEW_ITEMS = 16
BUDGET_FOR_FEW_ITEMS = driver.Budget(patience=12, seconds=0.5, enough=9)
# In this range of the moments' evidence, a first fit often misses a truth that a restart finds.
MARGINAL_EVIDENCE = 0.6, 4
SECONDS_WHEN_MARGINAL = 2
AMPLE_EVIDENCE = 30
# A thick cushion mends a rough start, but can lead an exact one astray. Starts try these in turn.
CUSHIONS = 0.3, 0.1, 0.0
CUSHIONS_OF_MOVES = 0.3, 0.0, 0.1
MOVES_IN_A_ROW = len(CUSHIONS_OF_MOVES)
CUSHION_AFTER_FLIPS = 0.02
# A best fit with sparse features is given this many restarts, of which half flip signs.
PATIENCE_WHEN_SPARSE = 4
# No item is moved with a smaller share of its length on the diagonal, where it would stay.
LEAST_MOVED_ROOT = 0.03
# A start from faint moments is right for only some items, and the others take long to follow.
CUSHIONED_STEPS = 20
CUSHIONED_STEPS_WHEN_MARGINAL = 250
# Most of a catalogue's unknowns belong to rare items, which settle long before the rest.
NATS_IN_A_CATALOGUE = 4e-4
# A longer memory saves no steps there, and takes a quarter of each.
MEMORY_IN_A_CATALOGUE = 3
# With so many sets, gains below the noise are not worth waiting for, however few the unknowns.
SLOW_EVALUATION = 2e-3
# Of a random start's B: the size at which a column is added to the fit of a lower rank.
NEW_COLUMN = 0.3


class Plan(NamedTuple):
    # If given, it cuts the search short, for a fit that another one will build on.
    patience: int | None = None
    uses_moments: bool = True


WHOLE_SEARCH = Plan()


def search(
    problem: Problem, rank: int, starts: Sequence[FloatArray] = (), plan: Plan = WHOLE_SEARCH
) -> Estimate:
    """The best local fit. The first are from `starts`, whose rows are those of `rows_of`."""
    uses_moments = plan.uses_moments and (problem.searches or not starts)
    objective = LowRank(problem, rank, starts, uses_moments)
    found = driver.maximise(objective, problem, objective.budget(plan.patience))
    assert found.parameters is not None
    value = found.outcome.value + objective.charge(found.parameters)
    return found._replace(outcome=found.outcome._replace(value=value))


def rows_of(model: DPP, items: Positions) -> FloatArray:
    """For each of these items its features, the largest column first, and the root of its d."""
    if not model._has_features:
        return rows_of_marginal(model._law.K_on(items))
    B = model.features[items]
    return np.column_stack([B @ eigh(B.T @ B)[1][:, ::-1], np.sqrt(model.diagonal[items])])


def rows_of_marginal(K: FloatArray) -> FloatArray:
    """L's least eigenvalue goes on the diagonal, which makes a rank of N − 1 exact."""
    chances, vectors = eigh(K)
    odds = chances.clip(0) / np.maximum(1 - chances, 1 / LARGEST_ODDS)
    B = vectors * np.sqrt(odds - odds.min())
    return np.column_stack([B[:, ::-1], np.full(len(K), math.sqrt(odds.min()))])


class LowRank(LowRankObjective):
    def __init__(
        self,
        problem: Problem,
        rank: int,
        starts: Sequence[FloatArray] = (),
        uses_moments: bool = True,
    ) -> None:
        super().__init__(problem, rank)
        sizes, self._starts = read_sizes(problem), starts
        self._moments = moment_start(problem, sizes, rank) if uses_moments else None
        self._is_projection = sizes.show_a_projection and rank >= sizes.rank
        # Walls need strong repulsion, and sets that the diagonal does little to explain.
        self._has_walls = self._is_projection or (
            sizes.show_strong_repulsion and sizes.shares[rank + 2 :].sum() < 0.1
        )
        self._evidence = problem.samples.n_samples * sizes.signal / (len(self.odds) * rank)
        # Below the true rank the moments have many rival fits, of which none is right.
        self._effort_for_moments = (1 if rank >= sizes.rank else 0.25) if self._has_walls else 0.1
        least, most = MARGINAL_EVIDENCE
        self._is_marginal = self._has_walls and least < self._evidence < most
        self._may_flip = sizes.suggest(rank) and rank >= 4 and len(self.odds) > FEW_ITEMS
        self._last_sparse: tuple[FloatArray | None, list[SparseFeatures]] = None, []

    def budget(self, patience: int | None) -> driver.Budget:
        n_items, has_moments = len(self.odds), self._moments is not None
        budget, least_fits = BUDGET, len(self._starts) + has_moments
        if patience is not None:
            budget = budget._replace(patience=patience, enough=2)
        elif n_items <= FEW_ITEMS:
            budget = BUDGET_FOR_FEW_ITEMS
        elif self._has_walls:
            budget, least_fits = BUDGET_AMONG_WALLS, least_fits + MOVES_IN_A_ROW * has_moments
        if self._is_marginal and patience is None:
            budget = budget._replace(seconds=SECONDS_WHEN_MARGINAL)
        if self._is_projection and has_moments and n_items > FEW_ITEMS and not self.problem.penalty:
            budget = budget._replace(is_astray=self._is_astray)
        if patience is None or patience >= MOVES_IN_A_ROW:
            budget = budget._replace(least_patience=self._least_patience)
        if n_items * self.rank > budget.large_unknowns:
            budget = budget._replace(
                nats_for_an_unknown=NATS_IN_A_CATALOGUE, memory=MEMORY_IN_A_CATALOGUE
            )
        elif self.seconds > SLOW_EVALUATION:
            budget = budget._replace(large_unknowns=0)
        return budget._replace(least_fits=least_fits)

    def _is_astray(self, parameters: FloatArray) -> bool:
        """A maximum behind a wall is so far below the best that the pairs give it away."""
        assert self._moments is not None
        rows = self.problem.seen[self._moments.rows]
        return self._moments.contradicts(self.model(parameters)._law.K_on(rows))

    def _least_patience(self, parameters: FloatArray) -> int:
        return PATIENCE_WHEN_SPARSE if self._sparse(parameters) else 0

    def _sparse(self, best: FloatArray) -> list[SparseFeatures]:
        if self._may_flip and self._last_sparse[0] is not best:
            self._last_sparse = best, sparse_features(self, self.rows(best))
        return self._last_sparse[1]

    def start(self, rng: np.random.Generator, attempt: int, best: FloatArray | None) -> FloatArray:
        """After those given: a fresh start, then some moves from the best so far, and so on."""
        self._sums.wake_all()
        turn = attempt - len(self._starts)
        if turn < 0:
            return self._near(self._starts[attempt], rng)
        # After a given start, only the moments are more promising than a move.
        turn += len(self._starts) > 0 and self._moments is None
        cycle, move = divmod(turn, MOVES_IN_A_ROW + 1)
        if best is not None and move % 2 and (sparse := self._sparse(best)):
            return self._flipped(best, sparse[turn // 2 % len(sparse)], rng)
        if best is not None and move:
            return self._moved(best, rng, CUSHIONS_OF_MOVES[move - 1])
        rows = self._random_rows(rng)
        effort = self.problem.options.effort
        # The budget counts only climbs, so later starts must not cost much more than one.
        if self._moments is None or (turn and self._moments.seconds > 2 * effort * self.seconds):
            return self.parameters(rows)
        # The moments may give the same wrong start each time, and without walls chance does well.
        if cycle % 2 and not self._has_walls:
            return self.parameters(rows)
        effort *= (turn == 0) * self._effort_for_moments
        found, known = self._moments.search(rng, effort), self._moments.rows
        # What the moments leave open begins small.
        rows[:, :-1] *= 0.3
        rows[known, : found.shape[1] - 1], rows[known, -1] = found[:, :-1], found[:, -1]
        first = 0 if self._is_marginal else 1 if self._evidence < AMPLE_EVIDENCE else 2
        steps = CUSHIONED_STEPS_WHEN_MARGINAL if self._is_marginal else CUSHIONED_STEPS
        return self.cushioned(self.parameters(rows), CUSHIONS[(first + cycle) % 3], steps)

    def _near(self, start: FloatArray, rng: np.random.Generator) -> FloatArray:
        """What the columns past the rank hold of L's diagonal is added to d."""
        width = min(start.shape[1] - 1, self.rank)
        # The likelihood is flat where B or t is zero, as heavy shrinkage leaves B.
        distance = 0.15 if self.problem.penalty else 0.003
        rows = distance * self._random_rows(rng)
        is_rung = self.problem.options.start_model is None and width < self.rank
        if is_rung:
            rows[:, width:-1] *= NEW_COLUMN / distance
        rows[:, :width] += start[:, :width]
        roots = np.linalg.norm(start[:, width:], axis=1)
        rows[:, -1] = np.maximum(roots, distance * np.sqrt(self.odds))
        # Items that had no features may gain together from the new column, though none does alone.
        if is_rung and (drowsy := is_drowsy(start)).any():
            rows[drowsy] = self._random_rows(rng, WOKEN_SHARE)[drowsy]
        return self.parameters(rows)

    def _moved(self, best: FloatArray, rng: np.random.Generator, cushion: float) -> FloatArray:
        """With new directions for some items, and nothing left on the boundary."""
        parameters = self.parameters(self.rows(best))
        directions, scales = parameters[:-1, :-1], parameters[-1, :-1]
        redrawn = rng.random(len(directions)) < REDRAWN_SHARE
        if cushion and self._moments is not None:
            # An item that is stuck in a wrong direction makes up for it on the diagonal.
            redrawn[abs(directions[:, -1]).argmax()] = True
        directions[redrawn] = (self._random_rows(rng) / np.sqrt(self.odds)[:, None])[redrawn]
        directions[:, -1] = np.maximum(abs(directions[:, -1]), LEAST_MOVED_ROOT)
        scales[:] = np.minimum(scales, scales[-1] + math.log(LARGEST_MOVED_ODDS) / 2)
        return self.cushioned(parameters, cushion, CUSHIONED_STEPS)

    def _flipped(
        self, best: FloatArray, sparse: SparseFeatures, rng: np.random.Generator
    ) -> FloatArray:
        t = abs(self.rows(best)[:, -1])
        B, t = flipped(self, sparse, t, rng), np.maximum(t, LEAST_MOVED_ROOT * np.sqrt(self.odds))
        parameters = self.parameters(np.column_stack([B, t]))
        return self.cushioned(parameters, CUSHION_AFTER_FLIPS, CUSHIONED_STEPS)

    def _random_rows(self, rng: np.random.Generator, share: float = FIRST_SHARE) -> FloatArray:
        """Random directions, at about the lengths that give the items their frequencies."""
        rows = rng.standard_normal((len(self.odds), self.rank + 1))
        rows *= math.sqrt(share / self.rank)
        rows[:, -1] = math.sqrt(1 - share)
        rows *= np.sqrt(self.odds)[:, None]
        return rows
