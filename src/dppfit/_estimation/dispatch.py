"""Sends data to the family that the options name."""

from __future__ import annotations

import math
from concurrent.futures import Executor
from typing import cast

import numpy as np

from dppfit._data import Samples
from dppfit._families import blocks, classes, covariates, full, independent, low_rank, nonsymmetric
from dppfit._families.classes import tuning
from dppfit._fitting import cross_validation
from dppfit._fitting.estimate import Estimate, Estimates
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem, Report
from dppfit._fitting.protocols import Family, TableFamily
from dppfit._fitting.scoring import mean_log_likelihood
from dppfit._likelihood import require_data
from dppfit._paper.estimators import closed_form, unguarded
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray

# The first that accepts the options is the one.
FAMILIES: tuple[Family, ...] = (
    closed_form,
    blocks,
    nonsymmetric,
    classes,
    covariates,
    independent,
    low_rank,
    full,
    unguarded,
)
# The options that a word may leave to cross-validation. The first that is in use chooses them all.
TUNERS = {"classes": tuning.tune, "shrinkage": cross_validation.tune}
# Rival maxima of a penalised likelihood predict about equally well, so the search is shorter.
EFFORT_WITH_SHRINKAGE = 0.2
SIZE_TOLERANCE = 1e-9
WIDEST_WEIGHTS = 1e15


def family_of(options: FitOptions) -> Family:
    return next(family for family in FAMILIES if family.accepts(options))


def choosing_option(options: FitOptions) -> str:
    """The last option without which the family would be another, as a message names it."""
    name = next(
        name
        for name, default in reversed(FitOptions._field_defaults.items())
        if family_of(options._replace(**{name: default})) is not family_of(options)
    )
    return option(name, False if getattr(options, name) is False else None)


def _within_rounding(samples: Samples) -> Samples:
    """A total weight past 1 / ε overflows, and a set with under ε of it may be ruled out."""
    total = samples.n_samples
    weights = samples._packed().weights if samples._table is None else None
    least = total if weights is None else weights.min(where=weights > 0, initial=total)
    if total <= WIDEST_WEIGHTS * min(least, 1):
        return samples
    weights = samples._counted().weights
    shares = np.maximum(weights / total, (weights > 0) / WIDEST_WEIGHTS)
    evened = samples._reweighted(shares * min(total, WIDEST_WEIGHTS))
    evened._items = samples._items
    return evened


def estimate(
    samples: Samples,
    options: FitOptions,
    threads: int | None = None,
    executor: Executor | None = None,
    report: Report | None = None,
) -> Estimate:
    require_data(samples)
    options.condition.check(samples)
    family = family_of(options)
    family.check_size(samples.n_items, options)
    samples = _within_rounding(samples)
    if left := [name for name in TUNERS if isinstance(getattr(options, name), str)]:
        asked = option(left[0], getattr(options, left[0]))
        held_out = cross_validation.assign_folds(samples, options.seed, asked)
        tune = next(tune for name, tune in TUNERS.items() if getattr(options, name))
        options = tune(
            cross_validation.Folds(family.fit, samples, held_out, threads, executor), options
        )
    if options.shrinkage:
        options = options._replace(effort=options.effort * EFFORT_WITH_SHRINKAGE)
    problem = Problem(samples, options, threads, report)
    found = family.fit(problem)
    if problem.condition.frees_scale:
        found = _at_mean_size(found, problem)
    if not found.has_model or not (options.shrinkage or math.isnan(found.outcome.value)):
        return found
    model = found.to_model(samples._items)
    value = mean_log_likelihood(model, samples, options.condition)
    return found._replace(
        outcome=found.outcome._replace(value=value), model=model, shrinkage=float(options.shrinkage)
    )


def _at_mean_size(found: Estimate, problem: Problem) -> Estimate:
    model, mean = found.to_model(problem.samples._items), float(problem.frequencies.sum())
    fewest, most = model._law.size_range()
    if abs(model.expected_size - mean) < SIZE_TOLERANCE or fewest == most:
        return found
    # A mean size at the rank is only a limit.
    mean = min(max(mean, fewest + SIZE_TOLERANCE), most - SIZE_TOLERANCE)
    return found._replace(K=None, model=model.rescale(mean))


def suits_tables(options: FitOptions) -> bool:
    """Whether `estimate_tables` takes these options."""
    return hasattr(family_of(options), "fit_tables") and not options.shrinkage


def estimate_tables(tables: FloatArray, options: FitOptions, first: int = 0) -> Estimates:
    """Fit each row of a C-ordered array on this thread."""
    return cast(TableFamily, family_of(options)).fit_tables(tables, options, first)
