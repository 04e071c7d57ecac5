"""What the sizes of the sets tell of K. A size is a sum of one coin for each eigenvalue."""

from __future__ import annotations

import math

import numpy as np

from dppfit._fitting.problem import Problem
from dppfit._typing import FloatArray

# Repulsion is strong if the size has under this share of the variance for independent items.
STRONG_SPREAD = 0.6
# Under this share the kernel is nearly a projection, and the sizes tell its rank.
PROJECTION_SPREAD = 0.2
# An item stands alone if the others make up for clearly less than this share of its variance.
LONE_SHARE = 0.25
# Lone items are set aside only if they leave this share of the variance.
LEAST_LINKED_SHARE = 1 / 3


def read_sizes(problem: Problem) -> Sizes:
    """Items that repel no others would hide the strong repulsion of the rest, and its rank."""
    whole = Sizes(problem, problem.sizes, problem.frequencies)
    if not whole.show_repulsion:
        return whole
    indptr, indices, weights = problem.samples._distinct()
    p, lengths, shares = problem.frequencies, np.diff(indptr), weights / problem.samples.n_samples
    excess, variances = lengths - p.sum(), p * (1 - p)
    # An item's covariance with the size is its variance, less the squares of its row of K.
    kept = np.bincount(indices, (shares * excess).repeat(lengths), len(p))
    errors = np.sqrt(variances * (shares @ excess**2) / problem.samples.n_samples)
    may_repel = kept - 2 * errors < (1 - LONE_SHARE) * variances
    is_linked = (may_repel & (p < 1)) | (p == 0)
    if is_linked.all() or variances @ is_linked <= LEAST_LINKED_SHARE * variances.sum():
        return whole
    counts = np.diff(np.append(0, is_linked[indices].cumsum())[indptr])
    linked = Sizes(problem, np.asarray(np.bincount(counts, shares), float), p[is_linked])
    return linked if linked.show_strong_repulsion else whole


class Sizes:
    """From the share of the sets of each size, and the frequencies of the items that count."""

    def __init__(self, problem: Problem, shares: FloatArray, frequencies: FloatArray) -> None:
        self.shares, shares = shares, shares.copy()
        if problem.options.nonempty:
            shares[0] += _unseen_empty_share(problem.sizes)
        # Of the sets, with those that could not be seen, over the number seen.
        self.total = float(shares.sum())
        sizes, shares = np.arange(len(shares)), shares / self.total
        mean, p = shares @ sizes, frequencies / self.total
        variance, skew = shares @ (sizes - mean) ** 2, shares @ (sizes - mean) ** 3
        # The variance is that of independent items at most, and 0 for a projection.
        self.show_repulsion = bool(variance < p @ (1 - p))
        self.show_strong_repulsion = bool(variance < STRONG_SPREAD * p @ (1 - p))
        self.show_a_projection = bool(variance < PROJECTION_SPREAD * p @ (1 - p))
        # The sum of the squared third moments, if all pairs repel about alike.
        self.signal = max(1 - float(variance / (p @ (1 - p) + 1e-300)), 0) ** 3 * 2 / 3
        # From the sums of the eigenvalues' squares and cubes, in which small ones hardly count.
        squares, cubes = mean - variance, (skew - 3 * variance) / 2 + mean
        is_known = squares > 0 and cubes > 0 and not problem.condition.frees_scale
        count = min(float(squares**3 / cubes**2), len(p)) if is_known else len(p)
        self.rank = max(math.ceil(count - 0.25), 1)
        # The weaker the repulsion, the further off that count may be.
        doubt = self.rank * variance / (mean + 1e-300) + 1
        self.highest_rank = self.rank + doubt
        # An item that is nearly always there has an eigenvalue of its own, but needs no column.
        least = (self.rank - doubt if is_known else mean) - np.count_nonzero(p > 0.8)
        self.lowest_rank = max(round(float(least)), 1)
        self._likely = (self.rank - 1, self.highest_rank) if is_known else (mean - 1, 2 * mean)

    def suggest(self, rank: int) -> bool:
        """Whether repulsion is strong, and this may well be its rank."""
        return bool(self.show_strong_repulsion and self._likely[0] <= rank <= self._likely[1])


def _unseen_empty_share(sizes: FloatArray) -> float:
    """Over the sets that were seen. For binomial sizes, (k + 1) P(k + 1) / P(k) is linear in k."""
    one, two, three = np.append(sizes, np.zeros(4))[1:4]
    if not (one and two):
        return 0
    return float(one / max(4 * two / one - 3 * three / two, 2 * two / one))
