"""Evidence that items attract, which under a symmetric DPP no two do: cov(i, j) = −K_ij².

The same holds given Y ≠ ∅. Both tests are strict, since they are run on every summary.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dppfit._data import Samples
from dppfit._data.packed import sum_over_sets
from dppfit._diagnostics.counts import commonest, pair_counts
from dppfit._typing import FloatArray

# A normal variable lies 3.1 standard errors above its mean once in a thousand.
_FALSE_ALARMS = 1e-3
_STANDARD_ERRORS = 3.1
# With enormous weights, mere rounding would be significant.
_LEAST_RATIO = 1.005
MAX_TESTED_ITEMS = 200


class AttractingPair(NamedTuple):
    """The clearest of `n_pairs` that attract: its rows, and its count beside independence."""

    first: int
    second: int
    observed: float
    expected: float
    n_pairs: int


def size_dispersion(samples: Samples, frequencies: FloatArray) -> float | None:
    """Var|Y| / Σ pᵢ(1 − pᵢ), if it is above 1 by more than noise explains."""
    indptr, indices, weights = samples._distinct()
    shares, sizes = weights / samples.n_samples, np.diff(indptr)
    variances = frequencies * (1 - frequencies)
    bound = float(variances.sum())
    # Each set's Σ (xᵢ − pᵢ)(xⱼ − pⱼ) over i ≠ j; their mean is Var|Y| − Σ pᵢ(1 − pᵢ).
    own = sizes - 2 * sum_over_sets(indptr, frequencies[indices]) + frequencies @ frequencies
    products = (sizes - frequencies.sum()) ** 2 - own
    excess = float(shares @ products)
    # A few sets can understate the noise, so it is taken as at least that of independent items.
    noise = max(shares @ (products - excess) ** 2, 2 * (bound**2 - variances @ variances), 0)
    is_clear = excess > _STANDARD_ERRORS * math.sqrt(noise / samples.n_samples)
    return 1 + excess / bound if is_clear and excess > (_LEAST_RATIO - 1) * bound > 0 else None


def attracting_pair(samples: Samples, frequencies: FloatArray) -> AttractingPair | None:
    """Tests every pair of the commonest items by its likelihood ratio, with a union bound."""
    rows = commonest(frequencies, MAX_TESTED_ITEMS)
    first, second = np.triu_indices(len(rows), 1)
    both = pair_counts(samples, rows)[first, second] / samples.n_samples
    p, q = frequencies[rows[first]], frequencies[rows[second]]
    above = np.flatnonzero((both > _LEAST_RATIO * p * q) & (np.maximum(p, q) < 1) & (p * q > 0))
    both, p, q = both[above], p[above], q[above]
    seen = np.array([both, p - both, q - both, 1 - p - q + both]).clip(1e-300)
    independent = np.array([p * q, p * (1 - q), (1 - p) * q, (1 - p) * (1 - q)])
    evidence = samples.n_samples * (seen * np.log(seen / independent)).sum(axis=0)
    n_pairs = np.count_nonzero(evidence > math.log(max(len(first), 1) / _FALSE_ALARMS))
    if not n_pairs:
        return None
    best = evidence.argmax()
    observed, expected = samples.n_samples * both[best], samples.n_samples * p[best] * q[best]
    pair = rows[first[above[best]]], rows[second[above[best]]]
    return AttractingPair(int(pair[0]), int(pair[1]), observed, expected, int(n_pairs))
