"""The log-likelihood of a model on counted sets, and facts about the sets that a fit needs."""

from __future__ import annotations

from dppfit._data import Samples
from dppfit._models import DPP
from dppfit._typing import FloatArray


def mean_log_likelihood(model: DPP, samples: Samples, nonempty: bool = False) -> float:
    """The samples must have the model's items. Fractional weights are fine."""
    shares = samples._distinct().weights / samples.n_samples
    return float(distinct_log_probs(model, samples, nonempty) @ shares)


def distinct_log_probs(
    model: DPP, samples: Samples, nonempty: bool, threads: int | None = None
) -> FloatArray:
    """One for each of `samples._distinct()`."""
    indptr, indices, _ = samples._distinct()
    distinct = Samples._from_packed((indptr, indices, None), model._items)
    return (model.given_nonempty() if nonempty else model).log_prob(distinct, threads=threads)


def count_empty(samples: Samples) -> float:
    """The weight of the empty set."""
    if samples._table is not None:
        return float(samples._table[0])
    indptr, _, weights = samples._distinct()
    return float(weights[0]) if len(weights) and indptr[1] == 0 else 0.0


def has_only_singles(samples: Samples) -> bool:
    """Whether no set has more than one item."""
    indptr = samples._distinct().indptr
    return bool(indptr[-1] - indptr[-2] <= 1)
