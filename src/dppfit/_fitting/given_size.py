"""The likelihood of each set given its size k, whose normaliser is the coefficient of zᵏ in
det(I + zL): the elementary symmetric polynomial of L's eigenvalues.

A Fourier sum around a circle gives it, with no eigenvalues; see dpp_ext/low_rank/circles.pyx.
"""

from __future__ import annotations

import math

import numpy as np

from dpp_ext.fitting import ascent, fitter
from dpp_ext.low_rank.circles import Circles
from dppfit._data import Samples
from dppfit._fitting.protocols import Ensembles, Normalisers
from dppfit._likelihood.ensembles import FeatureEnsembles
from dppfit._models import DPP, Distribution
from dppfit._typing import FloatArray, Positions

# In the log of the radius: a grid's step, how far it goes at first, and how far it may be extended.
STEP = 1.5
REACH = 7.5
FURTHEST = 50
FIRST_RADII = np.exp(np.arange(-REACH, REACH + 1, STEP))[None]
# The odds that stand for certainty.
LARGEST_ODDS = 1e13
# Nested sets would drive the log odds of independent items apart without end, so a penalty begins
# this far from those of their frequencies.
FREE_MOVE = 18
MAX_STEPS = 200
TOLERANCE = 1e-14


class GivenSize:
    code, name, frees_scale = fitter.GIVEN_SIZE, "given the size", True

    def check(self, samples: Samples) -> None:
        pass

    def normalisers(self, ensembles: Ensembles, sizes: Positions) -> Normalisers:
        first, cumulants = _cumulants(ensembles, sizes)
        circles = Circles(cumulants, first, STEP, np.ascontiguousarray(sizes), ensembles.n_items)
        return Normalisers(circles.logs(ensembles.log_dets(circles.nodes)), circles.pull_back)

    def independent_chances(self, frequencies: FloatArray, sizes: FloatArray) -> FloatArray:
        is_free = (frequencies > 0) & (frequencies < 1)
        seen = np.flatnonzero(sizes)
        shares, free_sizes = sizes[None, seen], seen - np.count_nonzero(frequencies == 1)
        wanted, chances = frequencies[is_free], frequencies.copy()
        if not ((free_sizes > 0) & (free_sizes < len(wanted))).any():
            # The sizes leave no choice.
            return chances
        # A prior may ask for a mean size that is not quite the data's.
        wanted = (wanted * (shares @ free_sizes / wanted.sum())).clip(1e-300, 1 - 1 / LARGEST_ODDS)
        start, variances = np.log(_odds(wanted)), wanted * (1 - wanted)
        no_features, scales = np.empty((len(wanted), 0)), 1 / variances.clip(1e-12)

        def evaluate(moves: FloatArray) -> float:
            ensembles = FeatureEnsembles(no_features, np.exp(start + moves.clip(-50, 50)))
            logs, pull_back = self.normalisers(ensembles, free_sizes)
            excess = moves - moves.clip(-FREE_MOVE, FREE_MOVE)
            value = float(wanted @ moves - np.vdot(shares, logs) - variances @ excess**2)
            if not math.isfinite(value):
                return -math.inf
            moves[:] = wanted - ensembles.gradient(pull_back(shares))[2][0] - 2 * variances * excess
            return value

        moves = np.zeros(len(wanted))
        ascent.climb(evaluate, ascent.Scaling(scales), moves, MAX_STEPS, TOLERANCE)
        chances[is_free] = 1 / (1 + np.exp(-start - moves))
        return chances

    def applied(self, model: Distribution, sizes: FloatArray) -> Distribution:
        return model.given_sizes(sizes)

    def log_probs(self, model: Distribution, sets: Samples, threads: int | None) -> FloatArray:
        sizes = np.diff(sets._packed().indptr)
        fewest, most = model._law.size_range()
        is_possible = np.bincount(sizes[(fewest <= sizes) & (sizes <= most)]) > 0
        if not is_possible.any():
            return np.full(len(sizes), -np.inf)
        count = np.count_nonzero(is_possible)
        logs = model.given_sizes(is_possible / count).log_prob(sets, threads=threads)
        return np.asarray(logs + np.log(count))

    def pair_chances(self, model: DPP, rows: Positions, sizes: FloatArray) -> FloatArray:
        seen, ensembles = np.flatnonzero(sizes), model._law.as_ensembles() or _ensembles_of(model)
        weights = self.normalisers(ensembles, seen).pull_back(sizes[None, seen])[0]
        chances = np.zeros((len(rows), len(rows)))
        for weight, K in zip(weights, ensembles.marginal_kernels(rows), strict=True):
            chances += (weight * (np.outer(K.diagonal(), K.diagonal()) - K * K.T)).real
        return chances.clip(0)

    def pair_variances(self, chances: FloatArray, rows: Positions, sizes: FloatArray) -> FloatArray:
        """Within each size, less what the two items' own counts explain."""
        ensembles = FeatureEnsembles(np.empty((len(chances), 0)), _odds(chances))
        seen = np.flatnonzero(sizes)
        pull_back = self.normalisers(ensembles, seen).pull_back
        marginals = ensembles.own_chances(rows)
        of_both, with_own, between = np.zeros((3, len(rows), len(rows)))
        of_own = np.full(len(rows), 1e-14)
        for size in seen:
            weights = pull_back(1.0 * (seen == size)[None])[0]
            used = marginals[weights != 0]
            weighted = weights[weights != 0, None] * used
            own, both = weighted.sum(axis=0).real, (weighted.T @ used).real
            of_own += sizes[size] * own * (1 - own)
            of_both += sizes[size] * both * (1 - both)
            with_own += sizes[size] * both * (1 - own[:, None])
            between += sizes[size] * (both - np.outer(own, own))
        slopes = between / of_own[:, None]
        left = np.maximum(of_own - slopes * between, 1e-9 * of_own)
        explained = with_own**2 / of_own[:, None] + (with_own.T - slopes * with_own) ** 2 / left
        return np.asarray(of_both - explained)


GIVEN_SIZE = GivenSize()


def _odds(chances: FloatArray) -> FloatArray:
    return chances / np.maximum(1 - chances, 1 / LARGEST_ODDS)


def _ensembles_of(model: DPP) -> FeatureEnsembles:
    if model._has_features:
        return FeatureEnsembles(model.features, model.diagonal)
    no_features = np.empty((model.n_items, 0))
    if len(model.blocks()) == model.n_items:
        return FeatureEnsembles(no_features, _odds(model.marginals))
    possible = np.flatnonzero(model.marginals)
    chances, vectors = np.linalg.eigh(model._law.K_on(possible))
    ensembles = FeatureEnsembles(no_features[possible], _odds(chances.clip(0)))
    ensembles.basis = np.zeros((model.n_items, len(possible)))
    ensembles.basis[possible] = vectors
    return ensembles


def _cumulants(ensembles: Ensembles, sizes: Positions) -> tuple[float, FloatArray]:
    """log det(I + eᵗL) on a grid of t that makes each of the sizes likely, and the grid's first t.

    Its slope is the mean size.
    """
    first, last, rows = -REACH, REACH, ensembles.log_dets(FIRST_RADII)
    while (rows[:, 2] > rows[:, 1] + STEP * (sizes[0] + 0.3)).any() and first > -FURTHEST:
        first -= 2 * REACH + STEP
        rows = np.hstack([ensembles.log_dets(FIRST_RADII * math.exp(first + REACH)), rows])
    while (rows[:, -2] < rows[:, -3] + STEP * (sizes[-1] - 0.3)).any() and last < FURTHEST:
        last += 2 * REACH + STEP
        rows = np.hstack([rows, ensembles.log_dets(FIRST_RADII * math.exp(last - REACH))])
    return first, np.ascontiguousarray(rows)
