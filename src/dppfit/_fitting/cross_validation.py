"""Chooses the shrinkage and the number of classes by cross-validation, with warm starts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dppfit._data import Samples
from dppfit._fitting.estimate import Estimate
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem
from dppfit._fitting.protocols import Model
from dppfit._fitting.scoring import mean_log_likelihood
from dppfit._runtime.distribute import run_tasks
from dppfit._runtime.threads import thread_count
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray

if TYPE_CHECKING:
    from concurrent.futures import Executor

SHRINKAGES = (1000, 300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.03)
CLASS_COUNTS = (1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 45, 64)
# The shrinkage while classes are counted: if it is yet to be chosen, and if there is to be none,
# which would rule out some held-out sets.
USUAL_SHRINKAGE, LEAST_SHRINKAGE = 30, 0.1
N_FOLDS = 5
# Folds past those that hold out this many sets are not fitted.
ENOUGH_HELD_OUT = 5000
# A held-out score settles long before the fit does.
STEPS_FOR_A_FOLD, STEPS_WITH_CLASSES = 120, 70
# A difference between two scores that counts, in total nats.
CLEAR = 3
# About the standard deviation of what a needless class adds to one set's score.
NOISE_OF_A_CLASS = 0.125
# The count of classes rises until this many in a row bring no clear gain.
PATIENCE = 2


class _Trial(NamedTuple):
    options: FitOptions
    # The total held-out log-likelihood, and the model fitted to each fold.
    score: float
    models: Sequence[Model | None]


def settle(
    fit: Callable[[Problem], Estimate],
    samples: Samples,
    options: FitOptions,
    threads: int | None,
    executor: Executor | None,
) -> FitOptions:
    """The options with numbers in place of "auto" and "cv". `fit` is a family's."""
    counts, shrinks = options.classes == "auto", options.shrinkage == "cv"
    if not (counts or shrinks):
        return options
    asked = option("classes", "auto") if counts else option("shrinkage", "cv")
    folds = _Folds(fit, samples, _deal(samples, options.seed, asked), threads, executor)
    local = options._replace(method="newton", max_iter=STEPS_FOR_A_FOLD, start=None)
    if options.classes is None:
        best = folds.trial(local._replace(shrinkage=SHRINKAGES[0]))
        return options._replace(shrinkage=_best_shrinkage(folds, best).options.shrinkage)
    local = local._replace(max_iter=STEPS_WITH_CLASSES)
    if shrinks or not options.shrinkage:
        local = local._replace(shrinkage=USUAL_SHRINKAGE if shrinks else LEAST_SHRINKAGE)
    best = _enough_classes(folds, local) if counts else folds.trial(local)
    if shrinks:
        other = _best_shrinkage(folds, best)
        # The folds have fewer sets than the fit, so on a flat path they lean to too much.
        is_heavier = float(other.options.shrinkage) > USUAL_SHRINKAGE
        best = best if is_heavier and other.score < best.score + folds.clear else other
    if counts:
        best = _fewest_classes(folds, best, shrinks)
    if shrinks:
        options = options._replace(shrinkage=best.options.shrinkage)
    # Classes have many local maxima, and the path has been climbing towards a good one.
    options = options.starting_at(best.models[0]) if options.start_model is None else options
    return options._replace(classes=best.options.classes)


def _best_shrinkage(folds: _Folds, first: _Trial) -> _Trial:
    """Goes each way from the first, until the score has clearly fallen."""
    best, place = first, SHRINKAGES.index(first.options.shrinkage)
    for values in SHRINKAGES[place + 1 :], SHRINKAGES[:place][::-1]:
        for trial in folds.path(first, "shrinkage", values):
            best = max(best, trial, key=lambda one: one.score)
            if trial.score < best.score - CLEAR:
                break
        if best.score > first.score + CLEAR:
            break
    return best


def _enough_classes(folds: _Folds, options: FitOptions) -> _Trial:
    best, idle = folds.trial(options._replace(classes=1)), 0
    for trial in folds.path(best, "classes", CLASS_COUNTS[1:]):
        best, idle = (trial, 0) if trial.score > best.score + folds.clear else (best, idle + 1)
        if idle == PATIENCE:
            break
    return best


def _fewest_classes(folds: _Folds, best: _Trial, shrinks: bool) -> _Trial:
    """That score about as well. Merging can find a better maximum than splitting did."""
    top = best.score
    for count in reversed(CLASS_COUNTS[: CLASS_COUNTS.index(best.options.classes)]):
        trial = folds.trial(best.options._replace(classes=count), best.models)
        if shrinks and trial.score < top - folds.clear:
            # A class can stand in for a link that the shrinkage holds back.
            lighter = SHRINKAGES[SHRINKAGES.index(trial.options.shrinkage) + 1 :]
            for other in folds.path(trial, "shrinkage", lighter):
                if other.score < trial.score:
                    break
                trial = other
        if trial.score < top - folds.clear:
            break
        best, top = trial, max(top, trial.score)
    return best


class _Folds(NamedTuple):
    fit: Callable[[Problem], Estimate]
    samples: Samples
    # How often each distinct set is held out in each fold.
    held_out: FloatArray
    threads: int | None
    executor: Executor | None

    @property
    def clear(self) -> float:
        """The gain that justifies more classes."""
        return max(CLEAR, NOISE_OF_A_CLASS * math.sqrt(self.held_out.sum()))

    def trial(self, options: FitOptions, starts: Sequence[Model | None] | None = None) -> _Trial:
        sets, n_folds = self.samples._counted(), len(self.held_out)
        found: dict[int, tuple[float, Model]] = {}

        def arguments(fold: int) -> tuple[object, ...]:
            own = options.starting_at(None if starts is None else starts[fold])
            parts = sets.weights - self.held_out[fold], self.held_out[fold]
            return self.fit, *map(self.samples._reweighted, parts), own

        n_threads = thread_count(self.threads, len(sets.indices) * 1e-5)
        run_tasks(_score_fold, arguments, n_folds, found.__setitem__, n_threads, self.executor)
        scores, models = zip(*(found[fold] for fold in range(n_folds)), strict=True)
        return _Trial(options, sum(scores), models)

    def path(self, trial: _Trial, name: str, values: Sequence[Any]) -> Iterator[_Trial]:
        """Gives the option each value in turn, and starts each fit where the last one ended."""
        for value in values:
            yield (trial := self.trial(trial.options._replace(**{name: value}), trial.models))


def _deal(samples: Samples, seed: int, asked: str) -> FloatArray:
    n_sets = samples.n_samples
    if isinstance(n_sets, float) or n_sets < 2:
        raise ValueError(
            f"{asked} needs at least two sets, and whole counts, to hold some out; give it a "
            "number instead"
        )
    weights = samples._counted().weights
    rng = np.random.default_rng(seed)
    while True:
        dealt = rng.multinomial(weights.astype(np.int64), np.full(N_FOLDS, 1 / N_FOLDS)).T
        dealt = dealt[dealt.any(axis=1)]
        if len(dealt) > 1:
            n_folds = dealt.sum(axis=1).cumsum().searchsorted(ENOUGH_HELD_OUT) + 1
            return dealt[:n_folds].astype(float)


def _score_fold(
    fit: Callable[[Problem], Estimate],
    training: Samples,
    testing: Samples,
    options: FitOptions,
) -> tuple[float, Model]:
    """The total held-out log-likelihood after one local fit, and the next step's start."""
    model = fit(Problem(training, options)).to_model(training._items)
    assert model is not None
    return testing.n_samples * mean_log_likelihood(model, testing, options.condition), model
