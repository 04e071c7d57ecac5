"""Groups of items that are independent of each other: a block-diagonal kernel.

With no condition each group is a full fit of its own. A condition ties the groups together, so
those fits are then only the start for L = FFᵀ, with F block-diagonal.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from dpp_ext.fitting.spectrum import canonical_signs
from dppfit._data import Items, Samples
from dppfit._diagnostics import on_rows
from dppfit._families import full
from dppfit._fitting import driver
from dppfit._fitting.conditions import ANY_SET
from dppfit._fitting.estimate import CONVERGED, Estimate, Outcome, model_of
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem
from dppfit._fitting.protocols import Preconditioner
from dppfit._likelihood import Likelihood
from dppfit._likelihood.ensembles import FeatureEnsembles
from dppfit._models import DPP
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray, Positions

# The separate fits have found the signs, so restarts seldom disagree.
BUDGET = driver.Budget(enough=3)


def accepts(options: FitOptions) -> bool:
    return options.blocks is not None


check_size = full.check_size


def fit(problem: Problem) -> Estimate:
    listed = groups(problem.samples, problem.options)
    apart = _fit_apart(problem, listed)
    if problem.condition is ANY_SET or not problem.frequencies.any():
        return apart
    assert apart.K is not None
    return driver.maximise(BlockFactor(problem, listed, apart.K), problem, BUDGET)


def count_parameters(samples: Samples, options: FitOptions) -> int:
    return sum(math.comb(len(rows) + 1, 2) for rows in groups(samples, options))


def groups(samples: Samples, options: FitOptions) -> list[Positions]:
    rows, sizes = listed_groups(options.blocks, samples._items)
    return np.split(rows, sizes.cumsum()[:-1])


def listed_groups(blocks: Any, items: Items) -> tuple[Positions, Positions]:
    """From the user's labels: the rows, one group after another, and the groups' sizes."""
    name = option("blocks")
    if isinstance(blocks, str) or not isinstance(blocks, Iterable):
        raise (ValueError if isinstance(blocks, str) else TypeError)(
            f"{name} must be 'auto' or a list of groups of items, and 'auto' applies only to "
            f"'closed-form'; got {blocks!r}"
        )
    listed = blocks.tolist() if isinstance(blocks, np.ndarray) else blocks
    members = [block if type(block) in (list, tuple) else _members(block) for block in listed]
    sizes = np.fromiter(map(len, members), np.intp, len(members))
    for empty in np.flatnonzero(sizes == 0):
        raise ValueError(f"{name} must list one or more items in a group, but [{empty}] is empty")
    rows = items.positions([label for group in members for label in group], name)
    uses = np.bincount(rows, minlength=len(items))
    for row in np.flatnonzero(uses != 1)[:1].tolist():
        raise ValueError(
            f"{name} must hold each item once, but holds {items.labels[row]!r} {uses[row]} times; "
            "list an item with no partner as a block by itself"
        )
    return rows, sizes


def _members(block: Any) -> list[Any]:
    is_label = isinstance(block, str | bytes) or not isinstance(block, Iterable)
    return [block] if is_label else list(block)


def _fit_apart(problem: Problem, listed: list[Positions]) -> Estimate:
    options = problem.options
    plain = FitOptions(effort=options.effort, max_iter=options.max_iter, seed=options.seed)
    K, outcomes = np.zeros((problem.samples.n_items,) * 2), []
    for rows in map(np.sort, listed):
        own = Problem(on_rows(problem.samples, rows), plain, problem.threads, problem.report)
        found = full.fit(own)
        K[np.ix_(rows, rows)] = found.K if found.model is None else found.model.K
        outcomes.append(found.outcome)
    value, _, n_iter, n_zeros, n_ones, _, _ = map(sum, zip(*outcomes, strict=True))
    # The group whose search is the most doubtful speaks for all.
    worst = max(outcomes, key=lambda one: (one.stop not in CONVERGED, one.n_fits / one.n_best))
    stop = max(one.stop for one in outcomes)
    return Estimate(Outcome(value, stop, n_iter, n_zeros, n_ones, worst.n_fits, worst.n_best), K)


class BlockFactor:
    """The `Objective`, in the entries of F within the blocks."""

    def __init__(self, problem: Problem, listed: list[Positions], K: FloatArray) -> None:
        self.problem, self.listed = problem, listed
        self.likelihood = Likelihood(problem.samples, problem.threads)
        self.seconds = self.likelihood._plan("gradient")[2] + 1e-9 * len(K) ** 3
        self.is_free = np.zeros(K.shape, bool)
        for rows in listed:
            self.is_free[np.ix_(rows, rows)] = True
        self.is_free[problem.frequencies == 0] = False
        chances, vectors = np.linalg.eigh(K)
        roots = np.sqrt(chances.clip(0) / (1 - chances.clip(max=0.9)))
        self.root = vectors * roots @ vectors.T
        self.sizes = np.flatnonzero(problem.sizes)
        self.shares = problem.sizes[None, self.sizes]

    def _factor(self, flat: FloatArray) -> FloatArray:
        F = np.zeros(self.is_free.shape)
        F[self.is_free] = flat
        return F

    def start(self, rng: np.random.Generator, attempt: int, best: FloatArray | None) -> FloatArray:
        """The separate fits, and then the best so far, with noise of a random size."""
        F = self.root if best is None else self._factor(best)
        spreads = np.sqrt(np.vecdot(F, F) / self.is_free.sum(axis=1).clip(1))
        noise = rng.standard_normal(F.shape) * (rng.random() if attempt else 0.05)
        return np.asarray(F + noise * spreads[:, None])[self.is_free]

    def evaluate(self, flat: FloatArray) -> float:
        F = self._factor(flat)
        L = F @ F.T
        try:
            value, gradient = self.likelihood.value_and_gradient(L)
        except ValueError:
            return -math.inf
        # The condition's normaliser takes the place of det(I + L).
        odds, vectors = np.linalg.eigh(L)
        ensembles = FeatureEnsembles(np.empty((len(L), 0)), odds := odds.clip(0))
        logs, pull_back = self.problem.condition.normalisers(ensembles, self.sizes)
        value += float(np.log1p(odds).sum() - np.vdot(self.shares, logs))
        if not math.isfinite(value):
            return -math.inf
        slopes = 1 / (1 + odds) - ensembles.gradient(pull_back(self.shares))[1]
        flat[:] = (2 * (gradient + vectors * slopes @ vectors.T) @ F)[self.is_free]
        return value

    def precondition(self, parameters: FloatArray) -> Preconditioner:
        F = self._factor(parameters)
        for rows in self.listed:
            block = np.ix_(rows, rows)
            F[block] = F[block] @ np.linalg.svd(F[block])[2].T
        parameters[:] = F[self.is_free]
        columns = 0.25 * (1 + np.vecdot(F.T, F.T)) ** 1.25
        scales = np.broadcast_to(columns, F.shape)[self.is_free]
        return Preconditioner(scales, lambda flat: np.multiply(flat, scales, out=flat))

    def model(self, parameters: FloatArray) -> DPP:
        K = DPP(features=self._factor(parameters)).K * (self.is_free & self.is_free.T)
        return model_of(canonical_signs(K), 0, 0, self.problem.samples._items)
