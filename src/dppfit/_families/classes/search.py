"""Where the climbs of a fit with classes start.

The first starts from classes of independent items. The signs of strong links are walls that no
climb crosses, so it begins with a cushion, and later ones borrow a similarity from a plain fit.
"""

from __future__ import annotations

import copy
import math

import numpy as np

from dppfit._families.classes.moves import SPREAD, Classes
from dppfit._families.classes.objective import ClassLikelihood
from dppfit._families.plain import plain_fit, plain_rival
from dppfit._fitting.conditions import ANY_SET
from dppfit._fitting.driver import Budget, Climber, maximise
from dppfit._fitting.options import FitOptions, rows_in
from dppfit._fitting.parts import dpps_of
from dppfit._fitting.problem import Problem
from dppfit._fitting.protocols import Model
from dppfit._fitting.similarity import (
    CUSHION,
    CUSHIONED_STEPS,
    LEAST_NOISE,
    odds_of,
    similarity_for,
)
from dppfit._runtime.lazy import lazy
from dppfit._typing import FloatArray, Positions

# Classes that overlap can creep for thousands of steps, with gains far below the noise.
BUDGET = Budget(seconds=0.2, large_unknowns=0, share_of_noise=math.inf)
BUDGET_WITH_REPULSION = BUDGET._replace(seconds=1, least_fits=3)
# Independent classes are fitted with up to this many to spare, for this many steps, and if the
# fit itself has no shrinkage, with this much.
SPARE_CLASSES = 6
ROUGH_STEPS = 70
ROUGH_SHRINKAGE = 5.0
# The size of the noise that a start adds to a similarity, as a share of a random one.
LOOSENING = 0.1
# With no more than these, one class more may gain less than the luck of a search can lose, so the
# fit with one fewer is a start.
FEW_ITEMS, FEW_CLASSES = 16, 8


class ClassSearch(ClassLikelihood):
    """The `Objective`."""

    def __init__(self, problem: Problem, n_classes: int) -> None:
        super().__init__(problem, n_classes)
        self._models_to_match: list[tuple[Model, Positions]] = []
        self._n_matched = 0

    def start(self, rng: np.random.Generator, attempt: int, best: FloatArray | None) -> FloatArray:
        """A shaken start can end below the model that it came from, which is then climbed too."""
        if best is not None and self._models_to_match:
            parameters = self._at(*self._models_to_match.pop(), rng)
            if self.evaluate(parameters.copy()) > self.evaluate(best.copy()):
                self._n_matched += 1
                return parameters
        return self._next_start(rng, attempt - self._n_matched, best)

    def _next_start(
        self, rng: np.random.Generator, attempt: int, best: FloatArray | None
    ) -> FloatArray:
        options = self.problem.options
        if best is None:
            if (given := options.start_classes or options.start_model) is None:
                return self._cushioned(
                    self.pack(self._first_classes, self.similarity.start(rng)), rng
                )
            return self._to_match(given, rng)
        is_small = len(self.problem.seen) <= FEW_ITEMS and self.n_classes <= FEW_CLASSES
        if attempt == 2 and self.n_classes > 2 and is_small:
            return self._from_fewer(rng)
        if not self.similarity.size:
            return self._reseeded(best, rng) if attempt % 2 else self._afresh(rng)
        if attempt == 1 and self._has_walls and options.start_model is not None:
            return self._cushioned(self._afresh(rng), rng)
        if attempt == 2:
            return self._from_one_class(best, rng)
        if attempt % 3 == 1:
            return self._from_evened(best, rng)
        return self._cushioned(self._afresh(rng), rng) if attempt % 3 else self._reseeded(best, rng)

    @property
    def _hides_empty_sets(self) -> bool:
        return self.problem.condition is not ANY_SET and not self.problem.sizes[0]

    def budget(self) -> Budget:
        return BUDGET_WITH_REPULSION if self._has_walls else BUDGET

    @lazy
    def _has_walls(self) -> bool:
        """Repulsion leaves the sizes less varied than independent classes would. Only then is a
        large problem sure to repay a search for signs."""
        if not (self.problem.searches and self.similarity.size):
            return False
        sizes, (weights, odds) = self.problem.sizes, self._first_classes
        chances = odds / (1 + odds)
        means = chances.sum(axis=1)
        if self._hides_empty_sets:
            weights = weights / -np.expm1(-np.log1p(odds).sum(axis=1))
        squares = weights @ (means**2 + np.vecdot(chances, 1 - chances))
        counts = np.arange(len(sizes))
        return bool(sizes @ counts**2 - (sizes @ counts) ** 2 < squares - (weights @ means) ** 2)

    @lazy
    def _first_classes(self) -> Classes:
        return self._independent_classes(np.random.default_rng(self.problem.options.seed))

    def _afresh(self, rng: np.random.Generator) -> FloatArray:
        return self.pack(self._independent_classes(rng), self.similarity.start(rng))

    def _cushioned(self, parameters: FloatArray, rng: np.random.Generator) -> FloatArray:
        if not self._has_walls:
            return parameters
        problem, soft = self.problem, copy.copy(self)
        soft.similarity = similarity_for(problem, problem.seen_samples, CUSHION)
        Climber(soft, problem.briefly(CUSHIONED_STEPS), BUDGET).climb(parameters)
        return self._near(soft.model(parameters), problem.seen, rng)

    def _independent_classes(self, rng: np.random.Generator) -> Classes:
        """Spare classes are fitted and then merged, which rarely leaves two true ones as one."""
        shrinkage = self.problem.options.shrinkage or ROUGH_SHRINKAGE
        options = FitOptions(
            nonempty=self._hides_empty_sets, rank=0, shrinkage=shrinkage, max_iter=ROUGH_STEPS
        )
        problem = Problem(self.problem.seen_samples, options, self.problem.threads)
        count = self.n_classes + min(self.n_classes, SPARE_CLASSES)
        chances = problem.independent_chances
        factors = np.exp(SPREAD * rng.standard_normal((count, len(chances))))
        rough = ClassSearch(problem, count)
        classes = Classes(np.full(count, 1 / count), factors * chances / (1 - chances))
        parameters = rough.pack(classes, np.empty(0))
        Climber(rough, problem).climb(parameters)
        return rough.unpack(parameters)[0].resized(self.n_classes, rng)

    def _reseeded(self, best: FloatArray, rng: np.random.Generator) -> FloatArray:
        """The two closest classes become one, and one at random becomes two."""
        classes, links = self.unpack(best)
        classes = classes.merged()
        classes = classes.split(int(rng.choice(self.n_classes - 1, p=classes.weights)), rng)
        return self._loosened(classes, links, rng)

    def _from_one_class(self, best: FloatArray, rng: np.random.Generator) -> FloatArray:
        model = plain_rival(self.problem, self.evaluate(best.copy()), self.similarity.size)
        return self._near(model, np.arange(model.n_items), rng, SPREAD / 2)

    def _from_fewer(self, rng: np.random.Generator) -> FloatArray:
        problem = Problem(self.problem.samples, self.problem.options, self.problem.threads)
        fewer = ClassSearch(problem, self.n_classes - 1)
        model = maximise(fewer, problem, fewer.budget()).model
        assert model is not None
        return self._to_match(model, rng, SPREAD / 2)

    def _from_evened(self, best: FloatArray, rng: np.random.Generator) -> FloatArray:
        model = plain_fit(self.problem, self.evened(best), int(rng.integers(2**31)))
        rows, (weights, odds) = np.arange(model.n_items), self.unpack(best)[0]
        odds *= odds_of(model, rows) / np.exp(weights @ np.log(odds))
        links = self.similarity.parameters_of(model, rows)
        return self._loosened(Classes(weights, odds), links, rng)

    def _to_match(
        self, model: Model, rng: np.random.Generator, spread: float = SPREAD
    ) -> FloatArray:
        """Near a model on all the items, which the search must not end below."""
        rows = rows_in(model, self.problem.samples._items)[self.problem.seen]
        if not self.problem.penalty:
            self._models_to_match.append((model, rows))
        return self._near(model, rows, rng, spread)

    def _near(
        self, model: Model, rows: Positions, rng: np.random.Generator, spread: float = SPREAD
    ) -> FloatArray:
        classes, links = self._parts_of(model, rows)
        return self._loosened(classes.resized(self.n_classes, rng, spread), links, rng)

    def _at(self, model: Model, rows: Positions, rng: np.random.Generator) -> FloatArray:
        classes, links = self._parts_of(model, rows)
        parameters = self.pack(classes.resized(self.n_classes, rng, LEAST_NOISE), links)
        # A subclass's way may add more than that.
        ClassLikelihood.loosen(self, parameters, rng, LEAST_NOISE)
        return parameters

    def _parts_of(self, model: Model, rows: Positions) -> tuple[Classes, FloatArray]:
        weights, dpps = dpps_of(model)
        if self._hides_empty_sets:
            weights = weights * [1e-300 - math.expm1(dpp._law.log_empty()) for dpp in dpps]
        classes = Classes(weights / weights.sum(), np.array([odds_of(dpp, rows) for dpp in dpps]))
        return classes, self.similarity.parameters_of(dpps[int(weights.argmax())], rows)

    def _loosened(
        self, classes: Classes, links: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        parameters = self.pack(classes, links)
        self.loosen(parameters, rng, LOOSENING)
        return parameters
