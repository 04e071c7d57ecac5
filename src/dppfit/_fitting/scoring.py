"""The log-likelihood of a model on counted sets."""

from __future__ import annotations

from dppfit._data import Samples
from dppfit._data.covariate_samples import CovariateSamples
from dppfit._fitting import covariate_sets
from dppfit._fitting.conditions import ANY_SET
from dppfit._fitting.protocols import Condition
from dppfit._models import CovariateDPP, Distribution
from dppfit._typing import FloatArray


def mean_log_likelihood(
    model: Distribution, samples: Samples, condition: Condition = ANY_SET
) -> float:
    """The samples must have the model's items. Fractional weights are fine."""
    shares = samples._counted().weights / samples.n_samples
    return float(distinct_log_probs(model, samples, condition) @ shares)


def log_probs(
    model: Distribution, samples: Samples, condition: Condition, threads: int | None = None
) -> FloatArray:
    """One for each set, in order."""
    if isinstance(samples, CovariateSamples):
        logs, repeats = distinct_log_probs(model, samples, condition, threads), samples._repeats()
        return logs if repeats is None else logs.repeat(repeats)
    return condition.log_probs(model, samples, threads)


def distinct_log_probs(
    model: Distribution, samples: Samples, condition: Condition, threads: int | None = None
) -> FloatArray:
    """One for each of `samples._counted()`."""
    if isinstance(model, CovariateDPP) and isinstance(samples, CovariateSamples):
        return covariate_sets.log_probs(model, samples, condition, threads)
    indptr, indices, _ = samples._counted()
    distinct = Samples._from_packed((indptr, indices, None), model._items)
    return condition.log_probs(model, distinct, threads)
