"""Which pairs of items are seen together less often than they would be with no similarity.

With no condition this is Fisher's exact test of the pair's 2 by 2 table, with a mid-p. A condition
gives that table another odds ratio under the null, and its count another variance.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dppfit._diagnostics import commonest, pair_counts
from dppfit._families.independent import independent_model
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem
from dppfit._inference.fitted import Fitted
from dppfit._typing import FloatArray, Positions

USUAL_ITEMS = 500
MAX_ITEMS = 2000
# A count with less variance than this is tested exactly, by a sum over this many either side.
LARGEST_EXACT_VARIANCE = 30
REACH = 50
PAIRS_AT_ONCE = 2000


class Pairs(NamedTuple):
    """The columns of `FitResult.pairs`, with rows in place of labels."""

    first: Positions
    second: Positions
    correlation: FloatArray
    seen: FloatArray
    expected: FloatArray
    independent: FloatArray
    pvalue: FloatArray
    adjusted_pvalue: FloatArray


def judge_pairs(fitted: Fitted, items: Iterable[Any] | None = None) -> Pairs:
    from scipy.special import ndtr

    samples, model, condition = fitted.samples, fitted.model, fitted.options.condition
    null = Problem(samples, FitOptions())
    null.condition = condition
    if items is None:
        rows = commonest(null.frequencies, USUAL_ITEMS)
    else:
        rows = np.unique(samples._items.positions(items, "items"))
    if len(rows) > MAX_ITEMS:
        raise ValueError(f"pairs is limited to {MAX_ITEMS:,} items at a time; got {len(rows):,}")
    n, upper = samples.n_samples, np.triu_indices(len(rows), 1)
    counts, chances = pair_counts(samples, rows), null.independent_chances
    rival = independent_model(chances, samples._items)
    independent = n * condition.pair_chances(rival, rows, null.sizes)[upper]
    variances = n * condition.pair_variances(chances, rows, null.sizes)[upper]
    own = counts.diagonal()
    z = _scores(counts[upper], independent, variances, own[upper[0]], own[upper[1]], n)

    K = model._law.K_on(rows)
    spreads = np.sqrt((K.diagonal() * (1 - K.diagonal())).clip(1e-14))
    correlations = 0 - (K**2 / np.outer(spreads, spreads))[upper].clip(max=1)
    expected = n * condition.pair_chances(model, rows, null.sizes)[upper]
    order = np.argsort(z, kind="stable")
    columns = rows[upper[0]], rows[upper[1]], correlations, counts[upper], expected, independent
    first, second, *numbers = (column[order] for column in columns)
    pvalues = ndtr(z[order])
    holm = np.maximum.accumulate(pvalues * np.arange(len(z), 0, -1)).clip(max=1)
    return Pairs._make([first, second, *numbers, pvalues, holm])


def _scores(
    seen: FloatArray, mean: FloatArray, variance: FloatArray, a: FloatArray, b: FloatArray, n: float
) -> FloatArray:
    """Normal quantiles; infinite where the items' counts `a` and `b` leave the pair no freedom."""
    from scipy.special import ndtri, rel_entr

    def table(both: FloatArray) -> FloatArray:
        return np.array([both, a - both, b - both, n - a - b + both]).clip(0)

    expected = table(mean).clip(1e-12 * n)
    of_table = 1 / (1 / expected).sum(axis=0)
    deviances = 2 * rel_entr(table(seen), expected).sum(axis=0).clip(0)
    z = np.sign(seen - mean) * np.sqrt(deviances)
    is_whole = (np.array([seen, a, b]) % 1 == 0).all(axis=0) & (n % 1 == 0)
    thin = np.flatnonzero(
        is_whole & (of_table < LARGEST_EXACT_VARIANCE) & (abs(seen - mean) < REACH)
    )
    ratios = expected[0] * expected[3] / (expected[1] * expected[2])
    for part in np.array_split(thin, len(thin) // PAIRS_AT_ONCE + 1):
        columns = (values[part, None] for values in (seen, mean, ratios, a, b))
        z[part] = ndtri(_mid_pvalues(*columns, n=n).clip(1e-300, 1 - 1e-16))
    is_free = np.minimum(variance, of_table) > 1e-10 * n
    return np.where(is_free, z * np.sqrt(of_table / np.where(is_free, variance, 1)), np.inf)


def _mid_pvalues(
    seen: FloatArray, mean: FloatArray, ratio: FloatArray, a: FloatArray, b: FloatArray, *, n: float
) -> FloatArray:
    """Under Fisher's noncentral hypergeometric law. Each argument is a column."""
    counts = np.maximum(mean.round() - REACH, np.maximum(a + b - n, 0)) + np.arange(2 * REACH + 1)
    x = counts[:, :-1]
    steps = ratio * (a - x).clip(0) * (b - x).clip(0) / ((x + 1) * (n - a - b + x + 1))
    weights = np.hstack([np.ones_like(seen), steps.clip(max=1e5).cumprod(axis=1)])
    below = np.vecdot(weights, (counts < seen) + 0.5 * (counts == seen))
    return np.asarray(below / weights.sum(axis=1))
