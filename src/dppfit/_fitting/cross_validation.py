"""Chooses the shrinkage by cross-validation, along a path of warm starts from heavy to light."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from dppfit._data import Items, Samples
from dppfit._data.packed import CountedSets
from dppfit._fitting.estimate import Estimate
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem
from dppfit._fitting.scoring import mean_log_likelihood
from dppfit._models import DPP
from dppfit._runtime.distribute import run_tasks
from dppfit._runtime.threads import thread_count
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray

if TYPE_CHECKING:
    from concurrent.futures import Executor

SHRINKAGES = (1000, 300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.03)
N_FOLDS = 5
# A held-out score settles long before the fit does.
STEPS_FOR_A_FOLD = 120
# The path ends once the score has fallen this far below its best, in total nats.
CLEAR_LOSS = 3


def choose_shrinkage(
    fit: Callable[[Problem], Estimate],
    samples: Samples,
    options: FitOptions,
    threads: int | None,
    executor: Executor | None,
) -> float:
    """`fit` is a family's."""
    folds = _deal(samples, options.seed)
    starts: list[DPP | None] = [None] * len(folds)
    scores = np.zeros((len(SHRINKAGES), len(folds)))
    seconds = len(samples._distinct().indices) * 1e-5
    for row, shrinkage in enumerate(SHRINKAGES):
        step = options._replace(
            method="newton", shrinkage=shrinkage, max_iter=STEPS_FOR_A_FOLD, start=None
        )

        def arguments(fold: int, step: FitOptions = step) -> tuple[object, ...]:
            own = step._replace(start_model=starts[fold])
            return fit, samples._distinct(), samples.n_items, folds[fold], own

        def collect(fold: int, found: tuple[float, DPP], row: int = row) -> None:
            scores[row, fold], starts[fold] = found

        run_tasks(
            _score_fold, arguments, len(folds), collect, thread_count(threads, seconds), executor
        )
        totals = scores[: row + 1].sum(axis=1)
        if totals[-1] < totals.max() - CLEAR_LOSS:
            break
    return SHRINKAGES[totals.argmax()]


def _deal(samples: Samples, seed: int) -> FloatArray:
    """How often each distinct set is held out in each fold."""
    n_sets = samples.n_samples
    if isinstance(n_sets, float) or n_sets < 2:
        raise ValueError(
            f"{option('shrinkage', 'cv')} needs at least two sets, and whole counts, to hold some "
            "out; give it a number instead"
        )
    weights = samples._distinct().weights
    rng = np.random.default_rng(seed)
    while True:
        dealt = rng.multinomial(weights.astype(np.int64), np.full(N_FOLDS, 1 / N_FOLDS)).T
        dealt = dealt[dealt.any(axis=1)]
        if len(dealt) > 1:
            return dealt.astype(float)


def _score_fold(
    fit: Callable[[Problem], Estimate],
    sets: CountedSets,
    n_items: int,
    held_out: FloatArray,
    options: FitOptions,
) -> tuple[float, DPP]:
    """The total held-out log-likelihood after one local fit, and the next step's start."""
    indptr, indices, weights = sets
    items = Items.coerce(n_items)
    training = Samples._from_packed((indptr, indices, weights - held_out), items)
    testing = Samples._from_packed((indptr, indices, np.ascontiguousarray(held_out)), items)
    model = fit(Problem(training, options)).to_model(items)
    assert model is not None
    return testing.n_samples * mean_log_likelihood(model, testing, options.condition), model
