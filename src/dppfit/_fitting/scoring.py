"""The log-likelihood of a model on counted sets."""

from __future__ import annotations

from dppfit._data import Samples
from dppfit._fitting.conditions import ANY_SET
from dppfit._fitting.protocols import Condition
from dppfit._models import Distribution
from dppfit._typing import FloatArray


def mean_log_likelihood(
    model: Distribution, samples: Samples, condition: Condition = ANY_SET
) -> float:
    """The samples must have the model's items. Fractional weights are fine."""
    shares = samples._distinct().weights / samples.n_samples
    return float(distinct_log_probs(model, samples, condition) @ shares)


def distinct_log_probs(
    model: Distribution, samples: Samples, condition: Condition, threads: int | None = None
) -> FloatArray:
    """One for each of `samples._distinct()`."""
    indptr, indices, _ = samples._distinct()
    distinct = Samples._from_packed((indptr, indices, None), model._items)
    return condition.log_probs(model, distinct, threads)
