"""What `compare` needs for fits with covariates, whose simulated sets keep their rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from dppfit._data import Samples
from dppfit._data.covariate_samples import CovariateSamples
from dppfit._estimation import estimate
from dppfit._fitting.covariate_sets import draw
from dppfit._inference.fitted import Fitted
from dppfit._models import CovariateDPP
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray


def are_within(inner: Samples, outer: Samples) -> bool:
    """Whether each of the first sets' covariates is among the second's."""
    if not isinstance(inner, CovariateSamples):
        return True
    if not isinstance(outer, CovariateSamples):
        return False
    pieces: Iterable[tuple[Any, Any]] = zip(inner._counted(), outer._counted(), strict=True)
    if not all(np.array_equal(*two) for two in pieces):
        raise ValueError(f"with {option('covariates')}, both fits must list the sets in one order")
    others = outer._covariates.columns
    return all((others == column).all(axis=1).any() for column in inner._covariates.columns)


def simulate(null: Fitted, full: Fitted, count: int, seed: tuple[int, int]) -> FloatArray:
    indptr, _, weights = full.samples._packed()
    if weights is not None:
        raise ValueError(f"compare needs a row of {option('covariates')} for each set, not weights")
    rng, gains, sizes = np.random.default_rng(seed), np.empty(count), np.diff(indptr)
    for replicate in range(count):
        if isinstance(null.model, CovariateDPP) and isinstance(null.samples, CovariateSamples):
            columns = null.samples._covariates.columns
            drawn = draw(null.model, columns, sizes, null.options.condition, rng)
        else:
            drawn = null.distribution.sample(len(sizes), rng=rng, threads=1)
        smaller, larger = (
            estimate(_like(drawn, samples), options, threads=1).outcome.value
            for samples, options, _ in (null, full)
        )
        gains[replicate] = 2 * len(sizes) * max(larger - smaller, 0)
    return gains


def _like(drawn: Samples, samples: Samples) -> Samples:
    if isinstance(samples, CovariateSamples):
        return CovariateSamples._of(drawn, samples._covariates)
    return drawn
