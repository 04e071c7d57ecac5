"""The likelihood of each set given its size k, whose normaliser is the coefficient of zᵏ in
det(I + zL): the elementary symmetric polynomial of L's eigenvalues.

A Fourier sum around a circle gives it, with no eigenvalues. On the circle of radius c the terms
are the chances of the sizes under cL, so one circle serves the sizes that are likely there.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_ext.fitting import fitter
from dppfit._data import Samples
from dppfit._fitting.protocols import Ensembles, Normalisers
from dppfit._likelihood.ensembles import FeatureEnsembles
from dppfit._models import DPP, Distribution
from dppfit._typing import FloatArray, Positions

# The logs of the radii at which det(I + cL) is found, and at which it is interpolated.
COARSE = np.arange(-10, 27, 1.5)
FINE = np.arange(-9, 25, 0.125)
# In nats: how unlikely a size may be on its circle, and what counts as no chance at all.
LARGEST_LOSS = 8
NEGLIGIBLE = 34
# The odds that stand for certainty.
LARGEST_ODDS = 1e13


class GivenSize:
    code, name, frees_scale = fitter.GIVEN_SIZE, "given the size", True

    def check(self, samples: Samples) -> None:
        pass

    def normalisers(self, ensembles: Ensembles, sizes: Positions) -> Normalisers:
        circles = list(_circles(ensembles, sizes))
        nodes = np.exp(np.hstack([radii[:, None] + 1j * angles for radii, _, angles, _ in circles]))
        log_dets = ensembles.log_dets(nodes)
        logs, parts, first = np.zeros((len(nodes), len(sizes))), [], 0
        for radii, serves, angles, n_points in circles:
            own = log_dets[:, first : first + len(angles)]
            first += len(angles)
            top = own.real.max(axis=1, keepdims=True)
            # Each point also stands for its conjugate.
            terms = np.exp(own - top) * (2 / n_points)
            waves = np.exp(-1j * np.outer(angles, sizes))
            chances = np.where(serves, (terms @ waves).real, np.inf)
            # A chance this small is lost in rounding, which could pass for a gain.
            chances[~(chances > 1e-9)] = np.inf
            logs += np.where(serves, np.log(chances) + top - np.outer(radii, sizes), 0)
            parts.append((terms, waves, chances))

        def pull_back(weights: FloatArray) -> NDArray[Any]:
            return np.hstack([(weights / p) @ waves.T * terms for terms, waves, p in parts])

        return Normalisers(logs, pull_back)

    def independent_chances(self, frequencies: FloatArray, sizes: FloatArray) -> FloatArray:
        """Each item's odds are corrected in turn (Chen, Dempster and Liu, 1994)."""
        is_free = (frequencies > 0) & (frequencies < 1)
        seen = np.flatnonzero(sizes)
        shares, free_sizes = sizes[None, seen], seen - np.count_nonzero(frequencies == 1)
        wanted = _logit(frequencies[is_free])
        log_odds = wanted.copy()
        for _ in range(200 if len(wanted) > 1 else 0):
            ensembles = FeatureEnsembles(np.empty((len(wanted), 0)), np.exp(log_odds))
            marginals = ensembles.gradient(self.normalisers(ensembles, free_sizes)[1](shares))[2][0]
            variances, step = marginals * (1 - marginals), wanted - _logit(marginals)
            # A prior may ask for a mean size that is not quite the data's.
            step -= step @ variances / variances.sum()
            log_odds += step / (1 + variances.max() / variances.sum())
            if (np.abs(step) * variances).max() < 1e-11:
                break
        chances = frequencies.copy()
        chances[is_free] = 1 / (1 + np.exp(-log_odds))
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
        B, d, vectors = _features_of(model)
        seen = np.flatnonzero(sizes)
        ensembles = FeatureEnsembles(B, d)
        weights = self.normalisers(ensembles, seen).pull_back(sizes[None, seen])[0]
        chances = np.zeros((len(rows), len(rows)))
        for weight, K in zip(weights, ensembles.marginal_kernels(rows, vectors), strict=True):
            chances += (weight * (np.outer(K.diagonal(), K.diagonal()) - K * K)).real
        return chances.clip(0)

    def pair_variances(self, chances: FloatArray, rows: Positions, sizes: FloatArray) -> FloatArray:
        """Within each size, less what the two items' own counts explain."""
        ensembles = FeatureEnsembles(np.empty((len(chances), 0)), _odds(chances))
        seen = np.flatnonzero(sizes)
        pull_back = self.normalisers(ensembles, seen).pull_back
        marginals = ensembles.own_chances(rows)
        of_both, with_own, between = np.zeros((3, len(rows), len(rows)))
        of_own = np.full(len(rows), 1e-300)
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


def _logit(chances: FloatArray) -> FloatArray:
    return np.log(_odds(chances.clip(1e-300)))


def _odds(chances: FloatArray) -> FloatArray:
    return chances / np.maximum(1 - chances, 1 / LARGEST_ODDS)


def _features_of(model: DPP) -> tuple[FloatArray, FloatArray, FloatArray | None]:
    """B and d; if d holds L's eigenvalues, also its eigenvectors."""
    if model._has_features:
        return model.features, model.diagonal, None
    no_features = np.empty((model.n_items, 0))
    if len(model.blocks()) == model.n_items:
        return no_features, _odds(model.marginals), None
    chances, vectors = np.linalg.eigh(model.K)
    return no_features, _odds(chances.clip(0)), vectors


@functools.cache
def _interpolation() -> FloatArray:
    from scipy.interpolate import CubicSpline

    return np.asarray(CubicSpline(COARSE, np.eye(len(COARSE)))(FINE).T, np.float64)


def _circles(
    ensembles: Ensembles, sizes: Positions
) -> Iterator[tuple[FloatArray, NDArray[np.bool_], FloatArray, int]]:
    """For each circle: each kernel's log radius and sizes; the angles needed, and of how many.

    Chernoff's bound, from log det(I + cL) along the real axis, tells how unlikely a size is.
    """
    coarse = ensembles.log_dets(np.exp(COARSE)[None])
    cumulants = np.exp(np.log(coarse.clip(1e-300)) @ _interpolation())
    losses = cumulants[:, :, None] - np.outer(FINE, sizes)
    losses -= losses.min(axis=1, keepdims=True)
    kernels, waiting = np.arange(len(losses)), np.ones((len(losses), len(sizes)), bool)
    while waiting.any():
        # Of the radii that serve the least size still waiting, the one that serves the most.
        is_served = (losses <= LARGEST_LOSS) & waiting[:, None]
        worst = np.where(is_served, losses, 0).max(axis=2)
        merit = is_served.sum(axis=2) - worst / (2 * LARGEST_LOSS)
        places = np.where(is_served[kernels, :, waiting.argmax(axis=1)], merit, -1).argmax(axis=1)
        serves = is_served[kernels, places]
        # Sizes a whole number of points apart are confused, so those must have no chance.
        rises, runs = cumulants - cumulants[kernels, places, None], FINE - FINE[places, None]
        bounds = (rises + NEGLIGIBLE) / np.where(runs == 0, 1, runs)
        most = np.where(runs > 0, bounds, np.inf).min(axis=1).clip(max=ensembles.n_items)
        fewest = np.where(runs < 0, bounds, 0).max(axis=1)
        reach = np.maximum(most[:, None] - sizes, sizes - fewest[:, None])[serves].max()
        n_points = 2 * (int(reach) // 2 + 1)
        angles = 2 * np.pi * (np.arange(n_points // 2) + 0.5) / n_points
        near = places.clip(2, len(FINE) - 3)[:, None] + [-2, 0, 2]
        variance = (np.take_along_axis(cumulants, near, 1) @ [16, -32, 16])[serves.any(1)].min()
        is_needed = 0.8 * variance * (1 - np.cos(angles)) < NEGLIGIBLE
        yield FINE[places], serves, angles[is_needed], n_points
        waiting &= ~serves
