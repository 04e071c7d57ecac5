"""A start for a low-rank fit that matches the moments of pairs and triples of items.

Where items repel strongly, some observed block is singular between any two patterns of signs, so
the likelihood has walls that a climb cannot cross. Least squares on the moments has none; see
dpp_ext/low_rank/misfit.pyx.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dpp_ext.fitting import ascent
from dpp_ext.likelihood.observations import Prepared
from dpp_ext.low_rank.misfit import Misfit, Moments
from dppfit._diagnostics import on_rows
from dppfit._diagnostics.counts import commonest, pair_counts
from dppfit._families.sizes import Sizes
from dppfit._fitting.problem import Problem
from dppfit._runtime.threads import raise_if_abandoned
from dppfit._typing import FloatArray

# Only the commonest items take part; their triples fill 23 MB.
MOST_ITEMS = 320
# The evidence is the triples' total of (signal / noise)², for each unknown. Fits begin to find the
# truth near 1. Less than this is not worth a try, and beyond so many items more is needed.
LEAST_EVIDENCE = 0.4
USUAL_ITEMS = 160
# The triples carry the signs, and count for more until those are found, unless they are faint.
SEARCH_WEIGHTS = 1.5, 5
MOST_STEPS = 600
# A triple of rare items that is seen once would outweigh all the signal, so no item's variance
# counts as less than this share of a usual one.
LEAST_VARIANCE = 0.5
# A search ends once its best fit has come twice, or after this many fits or this much work.
MOST_FITS = 12
MOST_SECONDS, MOST_SECONDS_WITH_MOVES = 3, 10
# If this many differ, each later one goes on by moves, until so many for each column gain nothing.
PLAIN_FITS = 3
PATIENCE = 3
# With less evidence, moves only follow the noise.
EVIDENCE_FOR_MOVES = 2.5
# A move redraws between these shares of the items, at this share of their lengths.
MOVED_SHARES = 0.05, 0.35
MOVED_LENGTH = 0.3
# As shares of the signal: the gain at which a fit ends, and the gap between equal fits.
TOLERANCE = 3e-5
SAME_FIT = 1e-3
# A start's K keeps this far inside its bounds, for the climb to move it freely.
MARGIN = 0.1


def moment_start(problem: Problem, sizes: Sizes, rank: int) -> MomentStart | None:
    """None if the triples hold too little. Idle columns would only fit noise, and are left out."""
    if not sizes.show_repulsion:
        return None
    pairs, rank = Pairs(problem, sizes), rank if rank <= sizes.highest_rank else sizes.rank
    needed = LEAST_EVIDENCE * max(1, len(pairs.rows) / USUAL_ITEMS)
    return MomentStart(problem, pairs, rank) if pairs.evidence(rank) > needed else None


class Pairs:
    """The second moments of the items that vary most, of those that were seen."""

    def __init__(self, problem: Problem, sizes: Sizes) -> None:
        frequencies = problem.frequencies[problem.seen]
        self.rows = commonest(frequencies * (1 - frequencies), MOST_ITEMS)
        self.total = problem.samples.n_samples * sizes.total
        self.chances = pair_counts(problem.seen_samples, self.rows) / self.total
        p = self.chances.diagonal()
        variances = np.maximum(p * (1 - p), 1e-12)
        usual = variances @ variances / variances.sum()
        self.deviations = np.sqrt(np.maximum(variances, LEAST_VARIANCE * usual))
        # Two of these multiply to the variance of an entry of `squares`, in one set.
        self.noises = variances / self.deviations**2
        squares = (np.outer(p, p) - self.chances) / np.outer(self.deviations, self.deviations)
        np.fill_diagonal(squares, 0)
        self.squares = squares
        # The squared third moments add up to 2/3 of the trace of the cube of these squares of R.
        # Noise pulls that trace far down, but hardly moves their mean, which bounds it below.
        mean = self.deviations @ squares @ self.deviations / (self.deviations @ self.deviations)
        trace = max(float(np.vdot(squares @ squares, squares)), float(mean) ** 3)
        self.signal = trace * 2 / 3 if mean > 0 and len(p) > 2 else 0

    def evidence(self, rank: int) -> float:
        return self.total * self.signal / (len(self.rows) * rank)


class _Fit(NamedTuple):
    value: float
    B: FloatArray


class MomentStart:
    def __init__(self, problem: Problem, pairs: Pairs, rank: int) -> None:
        self._weight = float(np.clip(pairs.evidence(rank) / 2, *SEARCH_WEIGHTS))
        self.rows, self._rank, self._signal = pairs.rows, rank, self._weight * pairs.signal
        self._chances, self._deviations = pairs.chances.diagonal(), pairs.deviations
        self._squares, self._noises, self._total = pairs.squares, pairs.noises, pairs.total
        samples, count = problem.seen_samples, len(self.rows)
        own = samples if count == samples.n_items else on_rows(samples, self.rows)
        sets = Prepared(count, pairs.total, None, own._distinct())
        self._moments = Moments(sets, pairs.chances, 1 / pairs.deviations)
        # Where pairs attract, no kernel fits them, and moves would only follow that misfit.
        attract = self._are_beyond_chance(np.sqrt(pairs.squares.clip(0)))
        has_moves = pairs.evidence(rank) > EVIDENCE_FOR_MOVES and not attract
        self._patience = PATIENCE * rank if has_moves else 0
        self._steps = 0
        # Of one step.
        self.seconds = 5e-6 + 1e-9 * count**2 * ((0.02 + count / 5000) * count + 0.05 * rank + 1)

    def search(self, rng: np.random.Generator, effort: float) -> FloatArray:
        """B and the root of d, side by side, for the items `rows`; from one fit at least."""
        best, count, self._steps = _Fit(-math.inf, np.empty(0)), 0, 0
        while not count or (count < effort * MOST_FITS and self._has_time(effort)):
            B = self._random(rng)
            fit = self._fit(self._with_positive_links(0.05 * B) if count == 1 else B)
            if count >= PLAIN_FITS:
                fit = self._after_moves(fit, best, rng, effort)
            is_repeat, count = self._are_same(fit, best), count + 1
            best = fit if fit.value > best.value else best
            if is_repeat:
                break
        return self._as_ensemble(self._fit(best.B, is_final=True).B)

    def _after_moves(self, fit: _Fit, best: _Fit, rng: np.random.Generator, effort: float) -> _Fit:
        idle = 0
        while idle < self._patience and self._has_time(effort) and not self._are_same(fit, best):
            moved = self._fit(self._moved(fit.B, rng))
            idle = 0 if moved.value > fit.value + SAME_FIT * self._signal else idle + 1
            fit = moved if moved.value > fit.value else fit
        return fit

    def _has_time(self, effort: float) -> bool:
        allowed = MOST_SECONDS_WITH_MOVES if self._patience else MOST_SECONDS
        return self._steps * self.seconds < effort * allowed

    def _random(self, rng: np.random.Generator) -> FloatArray:
        lengths = np.sqrt(self._chances / self._deviations / self._rank)[:, None]
        return np.asarray(0.7 * lengths * rng.standard_normal((len(lengths), self._rank)))

    def _are_same(self, one: _Fit, other: _Fit) -> bool:
        if not abs(one.value - other.value) < SAME_FIT * self._signal:
            return False
        # Among many fits, two values are often close by chance.
        gaps = (one.B @ one.B.T) ** 2 - (other.B @ other.B.T) ** 2
        np.fill_diagonal(gaps, 0)
        return bool(np.vdot(gaps, gaps) < SAME_FIT * self._signal)

    def _moved(self, B: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Where features are sparse, items hold each other's wrong signs, and must move together.

        So either those that fit their pairs worst start afresh, or all lose their signs in the
        main feature of one of them.
        """
        strains = self._strains(B @ B.T).sum(axis=1)
        if rng.random() < 0.5:
            strains += 0.7 * strains.std() * rng.standard_normal(len(B))
            is_moved = strains >= np.quantile(strains, 1 - rng.uniform(*MOVED_SHARES))
            return np.where(is_moved[:, None], MOVED_LENGTH * rng.random() * self._random(rng), B)
        weights = strains.clip(0) + 1e-9
        axis = _main_axis(B, rng.choice(len(B), p=weights / weights.sum()))
        factors = rng.choice([-MOVED_LENGTH, MOVED_LENGTH], len(B))
        return np.asarray(B + np.outer((factors - 1) * (B @ axis), axis))

    def _strains(self, R: FloatArray) -> FloatArray:
        """Each pair's squared error beyond what chance gives, where chance gives about 1."""
        strains = self._total * (self._squares - R * R) ** 2 - np.outer(self._noises, self._noises)
        np.fill_diagonal(strains, 0)
        return np.asarray(strains)

    def contradicts(self, K: FloatArray) -> bool:
        """Whether the pairs are further from this K, on the items `rows`, than chance allows."""
        return self._are_beyond_chance(K / np.sqrt(np.outer(self._deviations, self._deviations)))

    def _are_beyond_chance(self, R: FloatArray) -> bool:
        # Over both triangles, the standard deviation is twice this sum of squares.
        return bool(self._strains(R).sum() > 4 * 2 * (self._noises @ self._noises))

    def _with_positive_links(self, B: FloatArray) -> FloatArray:
        """B plus the leading factor of the links' sizes.

        On a lattice, or with features of one sign, the strong links are all positive. From a
        random start, each region then finds its own signs, and they seldom join up.
        """
        links = np.sqrt(self._squares.clip(0)) + np.diag(self._chances / self._deviations)
        values, vectors = np.linalg.eigh(links)
        factor = (vectors * np.sqrt(values.clip(0)))[:, -self._rank :]
        B[:, : factor.shape[1]] += factor
        return B

    def _fit(self, B: FloatArray, is_final: bool = False) -> _Fit:
        """In place."""
        misfit = Misfit(self._moments, self._rank, 1 if is_final else self._weight)
        squares = self._chances / self._deviations
        scaling = ascent.Scaling((0.05 * squares / squares.mean()).repeat(self._rank))

        def evaluate(flat: FloatArray) -> float:
            raise_if_abandoned()
            return misfit.evaluate(flat.reshape(B.shape))

        most, tolerance = MOST_STEPS // (16 if is_final else 1), TOLERANCE * self._signal
        value, steps, *_ = ascent.climb(evaluate, scaling, B.reshape(-1), most, tolerance)
        self._steps += steps
        return _Fit(value, B)

    def _as_ensemble(self, B: FloatArray) -> FloatArray:
        """From R = BBᵀ to K = diag(rest) + UUᵀ, and from that to L."""
        U, p = B * np.sqrt(self._deviations)[:, None], np.minimum(self._chances, 0.99)
        U *= np.sqrt(np.minimum(1, (1 - MARGIN) * p / (np.vecdot(U, U) + 1e-300)))[:, None]
        rest = p - np.vecdot(U, U)
        scales = 1 / np.sqrt(1 - rest)[:, None]
        U *= scales
        chances, axes = np.linalg.eigh(U.T @ U)
        features = scales * (U @ axes) / np.sqrt(1 - chances.clip(0, 1 - MARGIN))
        return np.column_stack([features, np.sqrt(rest / (1 - rest))])


def _main_axis(B: FloatArray, row: int) -> FloatArray:
    """The direction near this row's around which rows cluster, by their cosines' fourth powers."""
    units = B / (np.linalg.norm(B, axis=1, keepdims=True) + 1e-300)
    axis: FloatArray = units[row]
    for _ in range(10):
        axis = (units @ axis) ** 3 @ units
        axis /= np.linalg.norm(axis) + 1e-300
    return axis
