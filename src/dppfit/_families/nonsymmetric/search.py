"""Where the climbs of a nonsymmetric fit start. One without classes has a single class."""

from __future__ import annotations

import math

import numpy as np

from dppfit._families.classes.moves import Classes
from dppfit._families.classes.search import ClassSearch
from dppfit._families.nonsymmetric import moments
from dppfit._families.nonsymmetric.similarities import FreeSimilarity, SkewSimilarity
from dppfit._fitting.driver import Budget, Climber
from dppfit._fitting.problem import Problem
from dppfit._fitting.protocols import Model
from dppfit._kernels.law import subset_sizes
from dppfit._kernels.nonsymmetric.dense import Dense
from dppfit._likelihood.minors import Square
from dppfit._typing import FloatArray

MOST_ITEMS_FOR_A_TABLE = 16
SMALL_BUDGET = Budget(patience=12, seconds=3, least_fits=4)
# Under strong links, as few as one random start in thirty leads as high as the truth.
LARGE_BUDGET = Budget(patience=96, seconds=4, enough=10)
# The first climb, by which the others are costed, can creep for thousands of steps. So there are at
# least as many as the budget holds at this length, up to a point.
STEPS_IN_A_CLIMB = 300
MOST_SURE_CLIMBS, MOST_SURE_WITH_CLASSES = 24, 48
SPARE_COLUMNS, STEPS_WITH_SPARE_COLUMNS = 2, 150
# The ridge on the skew part's factors, in total nats, is this times the root of the shrinkage.
# Classes leave it less attraction to explain.
RIDGE, RIDGE_WITH_CLASSES = 0.7, 1.0
# What is added in turn to the diagonal of a start from moments, until no set is ruled out.
ADDITIONS = (1e-10, 1e-7, 1e-5, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
# Guesses at the chance of an empty set that cannot be seen, over that of independent items.
EMPTY_FACTORS = (2, 5, 0.7, 12)


class NonsymmetricSearch(ClassSearch):
    """The `Objective`."""

    similarity: FreeSimilarity | SkewSimilarity
    symmetric_model: Model | None = None

    def _new_similarity(self) -> FreeSimilarity | SkewSimilarity:
        problem, n = self.problem, len(self.problem.seen)
        samples, rank = problem.seen_samples, problem.options.rank
        link_weight = problem.penalty.weights[0] if problem.penalty else 0
        if problem.samples.n_items <= MOST_ITEMS_FOR_A_TABLE and rank is None and not link_weight:
            n_larger = np.count_nonzero(np.diff(samples._distinct().indptr) > 1)
            if n_larger == 2**n - n - 1:
                return FreeSimilarity(samples, problem.threads)
        ridge = RIDGE if self.n_classes == 1 else RIDGE_WITH_CLASSES
        ridge *= math.sqrt(link_weight / samples.n_samples)
        return SkewSimilarity(samples, rank, link_weight, ridge, problem.threads)

    @property
    def _has_table(self) -> bool:
        return 1 < len(self.problem.seen) <= MOST_ITEMS_FOR_A_TABLE

    def budget(self) -> Budget:
        """A climb may creep for ever towards a kernel with no L, or with a zero on its diagonal.
        It ends once its gains are far below the noise, unless the weights are not counts."""
        budget = SMALL_BUDGET
        if self.n_classes > 1 or not self._has_table:
            most = MOST_SURE_CLIMBS if self.n_classes == 1 else MOST_SURE_WITH_CLASSES
            count = min(LARGE_BUDGET.seconds / STEPS_IN_A_CLIMB / self.seconds, most)
            budget = LARGE_BUDGET._replace(least_fits=int(self.problem.options.effort * count))
        if self.n_classes == 1 and not isinstance(self.problem.samples.n_samples, int):
            return budget
        return budget._replace(large_unknowns=0, share_of_noise=math.inf)

    def _next_start(
        self, rng: np.random.Generator, attempt: int, best: FloatArray | None
    ) -> FloatArray:
        options = self.problem.options
        if best is None:
            if (given := options.start_classes or options.start_model) is not None:
                return self._valid(self._to_match(given, rng), rng)
            assert self.symmetric_model is not None
            return self._valid(self._near(self.symmetric_model, self.problem.seen, rng), rng)
        if self.n_classes == 1:
            if self._has_table and attempt % 3:
                return self._from_moments(best, rng, attempt - attempt // 3 - 1)
        elif self._has_table and attempt % 4 == 1:
            return self._from_moments(best, rng, attempt // 4)
        elif self._has_table and attempt % 4 == 2:
            return self.pack(self.unpack(best)[0], self.similarity.start(rng))
        elif attempt % 2:
            return self._valid(self._reseeded(best, rng), rng)
        if options.rank and not self._has_table and attempt % 4:
            return self._from_higher_rank(options.rank + SPARE_COLUMNS, rng)
        return self._afresh(rng)

    def _from_higher_rank(self, rank: int, rng: np.random.Generator) -> FloatArray:
        """Spare columns let a climb pass around the walls that strong links put in its way."""
        options = self.problem.options._replace(rank=rank, max_iter=STEPS_WITH_SPARE_COLUMNS)
        problem = Problem(
            self.problem.seen_samples, options.starting_at(None), self.problem.threads
        )
        wide = NonsymmetricSearch(problem, self.n_classes)
        Climber(wide, problem).climb(parameters := wide._afresh(rng))
        return self._near(wide.model(parameters), np.arange(len(problem.seen)), rng)

    def _independent_classes(self, rng: np.random.Generator) -> Classes:
        if self.n_classes > 1:
            return super()._independent_classes(rng)
        chances = self.problem.independent_chances[self.problem.seen].clip(1e-9, 0.99)
        return Classes(np.ones(1), (chances / (1 - chances))[None])

    def loosen(self, parameters: FloatArray, rng: np.random.Generator, amount: float) -> None:
        super().loosen(parameters, rng, amount)
        self.similarity.revive(self._split(parameters)[2], rng)

    def _valid(self, parameters: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Noise in free entries can make a minor negative."""
        for _ in range(20):
            if self.evaluate(parameters.copy()) > -math.inf:
                return parameters
            self._split(parameters)[2][:] *= 0.9
        return self._afresh(rng)

    def _whole_table(self, best: FloatArray, odds: FloatArray, attempt: int) -> FloatArray:
        """Of one DPP, whose odds are about these. The best fit so far supplies what the condition
        hides: the chance of each size."""
        problem = self.problem
        samples = problem.seen_samples if self.n_classes == 1 else self.evened(best)
        table, sizes = samples.to_table(), subset_sizes(len(problem.seen))
        if not (self._hides_empty_sets or problem.condition.frees_scale):
            return np.asarray(table, float)
        self.evaluate(best.copy())
        fitted = Dense(Square(self.similarity.matrix()).scaled(np.sqrt(odds))).table()
        chances, seen = np.bincount(sizes, fitted), np.bincount(sizes, table)
        if not problem.condition.frees_scale:
            chances[1:] = seen[1:] * chances[1:].sum() / seen.sum()
            # A wrong maximum has a wrong chance of the empty set, which would lead back to it.
            if attempt % 2:
                factor = EMPTY_FACTORS[attempt // 2 % len(EMPTY_FACTORS)]
                fitted[0] = factor * (1 - fitted[0]) * np.prod(1 - problem.frequencies)
        return np.where(seen[sizes] > 0, table * (chances / seen.clip(1e-300))[sizes], fitted)

    def _from_moments(self, best: FloatArray, rng: np.random.Generator, attempt: int) -> FloatArray:
        weights, all_odds = self.unpack(best)[0]
        mean_odds = np.exp(weights @ np.log(all_odds))
        table = self._whole_table(best, mean_odds, attempt)
        K = moments.marginal_kernel(table, attempt) * (1 - 1e-8)
        L = np.linalg.lstsq(np.eye(len(K)) - K, K)[0]
        sizes = np.sqrt(np.abs(L * L.T)).max(axis=1) + 1e-12
        for addition in ADDITIONS:
            odds = L.diagonal().clip(1.1 * self._least_odds) + addition * sizes
            np.fill_diagonal(kernel := L.copy(), odds)
            links = self.similarity.nearest(kernel / np.sqrt(np.outer(odds, odds)))
            parameters = self.pack(Classes(weights, all_odds * (odds / mean_odds)), links)
            if self.evaluate(parameters.copy()) > -math.inf:
                return parameters
        return self._afresh(rng)
