"""Keeps a higher rank from fitting worse than a lower one.

Two searches can differ by more than a further column gains. So the ranks are fitted in turn, each
as a start for the next. Where that is dear, it begins at the last rank that gains more than luck.
"""

from __future__ import annotations

import bisect
import math

import numpy as np

from dpp_ext.likelihood.observations import ORDERS
from dppfit._families.full_solver import solve
from dppfit._families.independent import independent_model
from dppfit._families.low_rank_search import (
    FEW_ITEMS,
    WHOLE_SEARCH,
    Plan,
    rows_of,
    rows_of_marginal,
    search,
)
from dppfit._families.sizes import read_sizes
from dppfit._fitting.driver import LEAST_GAIN
from dppfit._fitting.estimate import Estimate
from dppfit._fitting.problem import Problem
from dppfit._fitting.scoring import mean_log_likelihood
from dppfit._likelihood import prepare
from dppfit._models import DPP
from dppfit._runtime.lazy import lazy
from dppfit._typing import FloatArray

# Every rank is fitted if this many seconds buy a step for each item.
SECONDS_FOR_EVERY_RANK = 0.07
FEWEST_STEPS = 60
# Higher ranks are not tried once this many in a row have gained nothing.
IDLE_RANKS = 2
# A search's luck is the sum of many small gains, and so grows as the root of their total. This
# many times that root is clear of it.
CLEAR_OF_LUCK = 2
# With very many sets, maxima of too low a rank differ by a part of this share of their gain.
CLEAR_SHARE = 0.01
STEPS_WITHOUT_A_COLUMN = 10
# Past either of these, in columns that are in use, the ladder would take tens of times as long.
MOST_COLUMNS = 50
MOST_ENTRIES = 25_000
# A column that fits signal may lead elsewhere from the moments; one that fits noise, from a move.
FOR_SIGNAL = Plan(patience=0)
FOR_NOISE = Plan(patience=1, uses_moments=False)
ONE_CLIMB = Plan(patience=0, uses_moments=False)


class Ladder:
    """A rung does not depend on the rank asked for, so each fit contains those of lower ranks."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._n_items, self._sizes = problem, len(problem.seen), read_sizes(problem)
        self._effort = max(problem.options.effort, 1)
        self._shows_rank = self._sizes.show_strong_repulsion and self._n_items > FEW_ITEMS
        # Below the rank that strong repulsion shows, each column gains far more than luck can.
        self._lowest_rank = self._sizes.lowest_rank if self._shows_rank else 1
        self._fitted_alone: dict[int, Estimate] = {}

    def fit(self, rank: int) -> Estimate:
        """The model may have fewer columns, if further ones gained nothing."""
        if not self._affords_every_rank and (self._problem.is_draft or self._is_too_large(rank)):
            return self._alone(rank)
        # Where items attract, which frequent ones get a column is luck, so no rank is clear of it.
        if self._affords_every_rank or not self._sizes.show_repulsion:
            first = min(self._lowest_rank, rank)
            best, gain = self._alone(first), math.inf
        else:
            first = self._last_clear_rank(rank)
            best, gain = self._alone(first), 0.0
        idle = 0
        for higher in range(first + 1, rank + 1):
            if idle < IDLE_RANKS or self._is_full(higher):
                found = self._rung(higher, best, gain)
                gain = self._gain(found, best)
                best, idle = found if gain >= 0 else best, 0 if gain > LEAST_GAIN else idle + 1
        # A rung may have missed what the search of a higher rank found on the way.
        for higher, found in sorted(self._fitted_alone.items()):
            if higher <= rank and self._gain(found, best) > self._luck(higher):
                best = found
        return best

    @lazy
    def _affords_every_rank(self) -> bool:
        nanoseconds = prepare(self._problem.seen_samples).nanoseconds(ORDERS["gradient"])
        step = 1e-9 * (nanoseconds + 3 * self._n_items**2)
        return step * max(self._n_items, FEWEST_STEPS) <= self._effort * SECONDS_FOR_EVERY_RANK

    def _rung(self, rank: int, lower: Estimate, last_gain: float) -> Estimate:
        # A column that fits only noise gains under a nat for each item.
        is_signal = last_gain > self._n_items
        is_near_walls = self._sizes.suggest(rank) or (self._shows_rank and rank > self._sizes.rank)
        plan = FOR_SIGNAL if is_signal else FOR_NOISE
        if self._n_items <= FEW_ITEMS or (is_signal and is_near_walls):
            plan = WHOLE_SEARCH
        return search(self._problem, rank, [*self._full_starts(rank), self._rows(lower)], plan)

    def _alone(self, rank: int) -> Estimate:
        """With no start from a lower rank, but for the one that strong repulsion shows."""
        if rank not in self._fitted_alone:
            starts = self._full_starts(rank)
            if self._shows_rank and rank > self._sizes.rank:
                starts.append(self._rows(self._alone(self._sizes.rank)))
            self._fitted_alone[rank] = search(self._problem, rank, starts)
        return self._fitted_alone[rank]

    def _is_too_large(self, rank: int) -> bool:
        """Idle columns do not count: no test could see one whose squared length is under 1 / √n."""
        most = self._effort * min(MOST_COLUMNS, MOST_ENTRIES / self._n_items)
        if rank <= most:
            return False
        squares = np.square(self._rows(self._alone(rank))[:, :-1]).sum(axis=0)
        return bool(np.count_nonzero(squares > self._problem.samples.n_samples**-0.5) > most)

    def _last_clear_rank(self, rank: int) -> int:
        if rank <= self._lowest_rank or self._is_clear(rank):
            return rank
        # The range is the same for every rank, so that all begin at one rung.
        ranks = range(self._lowest_rank + 1, self._n_items + 1)
        count = bisect.bisect(ranks, False, key=lambda r: r >= rank or not self._is_clear(r))
        return self._lowest_rank + count

    def _is_clear(self, rank: int) -> bool:
        """Whether the least column of this rank's fit gains more than luck could."""
        problem, found, bar = self._problem, self._alone(rank), self._luck(rank)
        brief = problem.briefly(STEPS_WITHOUT_A_COLUMN)
        if self._gain(found, search(brief, rank - 1, [self._rows(found)], ONE_CLIMB)) <= bar:
            return False
        # Given the size, the columns settle on a scale together, and so none can be spared quickly.
        return not problem.condition.frees_scale or self._gain(found, self._alone(rank - 1)) > bar

    def _luck(self, rank: int) -> float:
        """The nats by which two searches at this rank may well differ."""
        n_samples = self._problem.samples.n_samples
        total = (self._alone(rank).outcome.value - self._independent_value) * n_samples
        # What is gained past a nat for each unknown is signal, which every search finds alike.
        of_noise = float(np.clip(total, 1, self._n_items * rank))
        return max(CLEAR_OF_LUCK * math.sqrt(of_noise), CLEAR_SHARE * total)

    @lazy
    def _independent_value(self) -> float:
        problem = self._problem
        model = independent_model(problem.independent_chances, problem.samples._items)
        return mean_log_likelihood(model, problem.samples, problem.condition)

    def _gain(self, found: Estimate, base: Estimate) -> float:
        return (found.outcome.value - base.outcome.value) * self._problem.samples.n_samples

    def _rows(self, found: Estimate) -> FloatArray:
        assert isinstance(found.model, DPP)
        return rows_of(found.model, self._problem.seen)

    def _is_full(self, rank: int) -> bool:
        """Whether it has as many parameters as a full kernel, whose search for signs is better."""
        return (self._n_items - rank) ** 2 <= self._n_items + rank

    def _full_starts(self, rank: int) -> list[FloatArray]:
        return [self._full_rows] if self._is_full(rank) else []

    @lazy
    def _full_rows(self) -> FloatArray:
        K = solve(self._problem, self._problem.seen_samples, self._problem.options).K
        assert K is not None
        return rows_of_marginal(K)
