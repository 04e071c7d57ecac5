"""Maximum likelihood for L = diagonal + rank r, with nothing N by N.

Item i has the unknowns (b, t), a row of an N by r + 1 array: b is its row of B, and its diagonal
entry is t², plus a trace of |b|² where Woodbury's identity needs that to stay accurate.
"""

from __future__ import annotations

import math

import numpy as np

from dpp_ext.fitting.ascent import LARGEST_SLOPE, RADIAL_DAMPING, climb
from dpp_ext.fitting.fitter import DEFAULT_MAX_ITER
from dppfit._data import Samples
from dppfit._diagnostics import item_frequencies
from dppfit._families.full import Report
from dppfit._fitting.estimate import Estimate, Outcome, Stop
from dppfit._fitting.options import FitOptions
from dppfit._likelihood import LowRankLikelihood
from dppfit._models import DPP
from dppfit._runtime.threads import raise_if_abandoned, single_blas_thread
from dppfit._typing import FloatArray

# About 30 arrays of this many doubles are held: 12 GB.
MAX_FEATURE_ENTRIES = 5 * 10**7
MAX_RANK = 1000

# The least diagonal, over |b|², of an item in a set that needs Woodbury's identity. The gradient
# of such a set loses the square of this in precision.
DIAGONAL_FLOOR = 1e-5
# A large problem would spend minutes on gains far below the noise. It may end once every slope is
# within this share of its standard error, and a full round gains under this much for each unknown.
LARGE_UNKNOWNS = 10_000
SHARE_OF_NOISE = 0.25
NATS_FOR_AN_UNKNOWN = 0.002
LONGEST_ROUND = 80
# Restarts go on until this many in a row, or this much work by a model of cost, gain nothing.
PATIENCE = 6
PATIENCE_SECONDS = 1.5
SAME_MAXIMUM = 1e-5


def check_size(n_items: int, rank: int) -> None:
    if min(rank, n_items) > MAX_RANK or n_items * min(rank, n_items) > MAX_FEATURE_ENTRIES:
        raise ValueError(
            f"rank {rank:,} on {n_items:,} items is past the limit of rank {MAX_RANK:,} and "
            f"{MAX_FEATURE_ENTRIES:,} entries; lower rank, or drop the rarest items"
        )


class LowRankProblem:
    """The penalised likelihood in the unknowns, and a local method for it."""

    def __init__(
        self, samples: Samples, options: FitOptions, threads: int | None, report: Report | None
    ) -> None:
        assert options.rank
        self.rank = min(options.rank, samples.n_items)
        self.likelihood = LowRankLikelihood(samples, self.rank, options.nonempty, threads)
        self.frequencies = item_frequencies(samples)
        self.floors = DIAGONAL_FLOOR * self.likelihood.in_large_set
        self.items, self.n_samples = samples._items, samples.n_samples
        # (z_i . z_j)^4 averages 3 |z_i|^4 |z_j|^4 / (r (r + 2)) over directions.
        pairs = 1.5 / (self.rank * (self.rank + 2))
        self.weight = float(options.shrinkage) * pairs / samples.n_samples
        self.max_iter = options.max_iter or DEFAULT_MAX_ITER
        self.report = report or raise_if_abandoned
        self.n_evaluations = 0
        self.best = -math.inf

    def random_rows(self, rng: np.random.Generator) -> FloatArray:
        """Nearly independent items, with about a quarter of each one's weight in B."""
        rows = rng.standard_normal((len(self.frequencies), self.rank + 1))
        rows *= 0.5 / math.sqrt(self.rank)
        rows[:, -1] = math.sqrt(0.75)
        return rows * np.sqrt(self.frequencies / np.maximum(1 - self.frequencies, 0.01))[:, None]

    def evaluate(self, flat: FloatArray) -> float:
        """Returns the value, and overwrites the unknowns with the gradient."""
        rows = flat.reshape(-1, self.rank + 1)
        B, squares, d = self.split(rows)
        value, in_B, in_d = self.likelihood.value_and_gradient(B, d)
        in_squares = np.zeros(1)
        if self.weight:
            inverse = 1 / (squares + d + 1e-300)
            shares = squares * inverse
            crowding = shares @ shares
            value -= float(self.weight * crowding**2)
            slopes = -4 * self.weight * crowding * shares * inverse
            in_squares, in_d = slopes * (1 - shares), in_d - slopes * shares
        B *= (2 * (in_squares + self.floors * in_d))[:, None]
        np.add(in_B, B, out=rows[:, :-1])
        rows[:, -1] *= 2 * in_d
        self.n_evaluations += 1
        self.best = max(self.best, value)
        self.report(self.n_evaluations, self.best)
        return value

    def rotate(self, rows: FloatArray) -> FloatArray:
        """Turn B's columns to the model's own axes, in place; returns the scale of each unknown."""
        B, _, d = self.split(rows)
        whitened = B / np.sqrt(1 + d)[:, None]
        odds, axes = np.linalg.eigh(whitened.T @ whitened)
        rows[:, :-1] = B @ axes[:, ::-1]
        return 0.25 * np.outer(1 + d, np.append((1 + odds[::-1].clip(0)) ** 1.25, 1))

    def climb(self, rows: FloatArray) -> tuple[Outcome, list[float]]:
        """A local fit, in place, in rounds between which the preconditioner is renewed."""
        steps, length, tolerance, trace = 0, 10, 1e-6, []
        while True:
            scales = self.rotate(rows)
            radial = scales * rows
            radial *= np.sqrt(RADIAL_DAMPING / (np.vecdot(radial, rows) + 1e-300))[:, None]

            def precondition(
                flat: FloatArray, scales: FloatArray = scales, radial: FloatArray = radial
            ) -> None:
                v = flat.reshape(scales.shape)
                along = np.vecdot(v, radial)
                v *= scales
                v -= along[:, None] * radial

            length = min(length, self.max_iter - steps)
            value, taken, levelled = climb(
                self.evaluate, precondition, rows.reshape(-1), length, tolerance
            )
            steps, length = steps + taken, min(2 * length, LONGEST_ROUND)
            trace.append(value)
            slopes = rows.copy()
            self.evaluate(slopes.reshape(-1))
            slope = np.abs(slopes * np.sqrt(4 * scales)).max()
            if slope < LARGEST_SLOPE or (
                taken == LONGEST_ROUND and self.is_below_noise(slope, value - trace[-2])
            ):
                return Outcome(value, Stop.STATIONARY, steps), trace
            if levelled:
                tolerance /= 10
            if steps >= self.max_iter or tolerance < 1e-14:
                stop = Stop.STEP_LIMIT if steps >= self.max_iter else Stop.STALLED
                return Outcome(value, stop, steps), trace

    def is_below_noise(self, slope: float, gain: float) -> bool:
        """The slope of a mean log-likelihood has a standard error of up to 2 / √n here."""
        n_unknowns = len(self.frequencies) * (self.rank + 1)
        return (
            n_unknowns > LARGE_UNKNOWNS
            and slope < SHARE_OF_NOISE * 2 / math.sqrt(self.n_samples)
            and gain * self.n_samples < NATS_FOR_AN_UNKNOWN * n_unknowns
        )

    def split(self, rows: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """B as a new array, the squared lengths of its rows, and the diagonal."""
        B = rows[:, :-1].copy()
        squares = np.vecdot(B, B)
        return B, squares, rows[:, -1] ** 2 + self.floors * squares

    def to_model(self, rows: FloatArray) -> DPP:
        B, _, d = self.split(rows)
        # The sign rule for features: each column's largest entry, then each row's, is positive.
        B *= np.where(B.max(axis=0) < -B.min(axis=0), -1, 1)
        B *= np.where(B.max(axis=1) < -B.min(axis=1), -1, 1)[:, None]
        return DPP(features=B, diagonal=d, items=self.items)


def estimate(
    samples: Samples, options: FitOptions, threads: int | None, report: Report | None
) -> Estimate:
    """The best of several local fits; of just one, if one takes long."""
    rng = np.random.default_rng(options.seed)
    with single_blas_thread:
        problem = LowRankProblem(samples, options, threads, report)
        rows = problem.random_rows(rng)
        best, trace = problem.climb(rows)
        seconds = best.n_iter * (problem.likelihood.seconds + 1e-4)
        patience = options.effort * min(PATIENCE, PATIENCE_SECONDS / (seconds + 1e-9))
        values, steps, idle = [best.value], best.n_iter, 0
        while idle + 1 <= patience:
            trial = problem.random_rows(rng)
            # In turn: a fresh start, and the best one with a fifth of its items redrawn.
            kept = rng.random(len(rows)) < (0 if len(values) % 2 else 0.8)
            trial[kept] = rows[kept]
            outcome, _ = problem.climb(trial)
            values.append(outcome.value)
            steps += outcome.n_iter
            idle = 0 if outcome.value > best.value + SAME_MAXIMUM else idle + 1
            if outcome.value > best.value:
                best, rows = outcome, trial
    n_best = sum(value >= best.value - SAME_MAXIMUM for value in values)
    return Estimate(
        best._replace(n_iter=steps, n_fits=len(values), n_best=n_best),
        model=problem.to_model(rows),
        trace=np.array(values if len(values) > 1 else trace),
    )
