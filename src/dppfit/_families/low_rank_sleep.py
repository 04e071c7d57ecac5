"""Leaves out of the sets the items that a low-rank fit has made independent of the rest.

Where items attract, most of the frequent ones end with b = 0, and so drop out of every determinant.
Without them a catalogue's sets are far smaller. So an item whose b has nearly gone is put to sleep,
and is woken if some direction of b would gain.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from dppfit._diagnostics import on_rows
from dppfit._fitting.problem import Problem
from dppfit._likelihood.low_rank import FeatureSums
from dppfit._typing import BoolArray, FloatArray, Positions

Likelihood: TypeAlias = Callable[[FloatArray, FloatArray], tuple[float, FloatArray, FloatArray]]

# Shares of an item's weight that are in B: below which it sleeps, and with which it is woken.
DROWSY_SHARE = 0.01
WOKEN_SHARE = 0.2
# Sorting the sets again takes a few evaluations, so it must save this share of a slow one.
LEAST_SAVING = 0.1
LEAST_SECONDS = 1e-3


def is_drowsy(rows: FloatArray) -> BoolArray:
    return np.asarray(np.vecdot(rows[:, :-1], rows[:, :-1]) < DROWSY_SHARE * rows[:, -1] ** 2)


class AwakeSums:
    """The mean of log det L_A, for a B whose sleeping rows are zero."""

    def __init__(self, problem: Problem, rank: int) -> None:
        self._problem, self._rank = problem, rank
        self._frequencies = problem.frequencies[problem.seen]
        self.whole = FeatureSums(problem.seen_samples, rank, problem.threads)
        self.seconds = self.whole.seconds
        self.wake_all()

    def wake_all(self) -> None:
        self._part: FeatureSums | None = None
        self._asleep = np.zeros(len(self._frequencies), bool)
        # For each sleeper, the best guess at the direction in which it would gain most.
        self._directions = np.zeros((len(self._asleep), self._rank))

    def fork(self) -> AwakeSums:
        other = copy.copy(self)
        other.whole = self.whole.fork()
        other.wake_all()
        return other

    def add(self, B: FloatArray, d: FloatArray, in_B: FloatArray, in_d: FloatArray) -> float:
        """Returns the value, and adds its derivatives to `in_B` and `in_d`."""
        if self._part is None:
            value, own_in_B, own_in_d = self.whole.value_and_gradient(B, d)
            in_B += own_in_B
            in_d += own_in_d
            return value
        rows, frequencies = self._awake, self._frequencies * self._asleep
        value, own_in_B, own_in_d = self._part.value_and_gradient(B.take(rows, 0), d[rows])
        own_in_B += in_B.take(rows, 0)
        in_B[rows] = own_in_B
        in_d[rows] += own_in_d
        d = np.where(self._asleep, d, 1)
        in_d += frequencies / d
        return value + float(frequencies @ np.log(d))

    def screen(self, rows: FloatArray, likelihood: Likelihood) -> None:
        """Put items to sleep and wake others, in place. `likelihood` must call `add`."""
        if self.seconds < LEAST_SECONDS:
            return
        B, t = rows[:, :-1], rows[:, -1]
        asleep = self._asleep.copy()
        drowsy = is_drowsy(rows) & ~asleep
        if self._frequencies[drowsy].sum() > LEAST_SAVING * self._frequencies[~asleep].sum():
            self._directions[drowsy] = B[drowsy] + 1e-100
            B[drowsy], t[drowsy] = 0, np.linalg.norm(rows[drowsy], axis=1)
            asleep |= drowsy
        if asleep.any():
            sleepers = np.flatnonzero(asleep)
            woken = sleepers[self._best_gains(rows, sleepers, likelihood) > 0]
            B[woken] = self._directions[woken] * (math.sqrt(WOKEN_SHARE) * t[woken, None])
            t[woken] *= math.sqrt(1 - WOKEN_SHARE)
            asleep[woken] = False
        if (asleep != self._asleep).any():
            self._asleep, self._awake, self._part = asleep, np.flatnonzero(~asleep), None
            if 0 < len(self._awake) < len(asleep):
                samples = on_rows(self._problem.seen_samples, self._awake)
                self._part = FeatureSums(samples, self._rank, self._problem.threads)

    def _best_gains(
        self, rows: FloatArray, sleepers: Positions, likelihood: Likelihood
    ) -> FloatArray:
        """At b = 0 the gain is a quadratic form in b. Two steps of Lanczos estimate its top."""
        B, d, u = rows[:, :-1].copy(), rows[:, -1] ** 2, self._directions[sleepers]
        # Woodbury's identity needs some diagonal.
        d += 1e-5 * np.vecdot(B, B)
        tiny = 1e-4 * np.abs(rows[sleepers, -1:])
        part, self._part = self._part, None

        def times_hessian(v: FloatArray) -> FloatArray:
            v /= np.linalg.norm(v, axis=1, keepdims=True) + 1e-300
            B[sleepers] = tiny * v
            return likelihood(B, d)[1][sleepers] / tiny

        Hu = times_hessian(u)
        a = np.vecdot(u, Hu)
        v = Hu - a[:, None] * u
        Hv = times_hessian(v)
        self._part = part
        b, c = np.vecdot(v, Hu), np.vecdot(v, Hv)
        angles = np.arctan2(2 * b, a - c)[:, None] / 2
        self._directions[sleepers] = np.cos(angles) * u + np.sin(angles) * v
        return np.asarray((a + c) / 2 + np.hypot((a - c) / 2, b))
