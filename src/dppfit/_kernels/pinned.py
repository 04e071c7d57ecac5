"""A distribution on some free items, with every other item always in or always out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from dpp_ext.sampling.drawing import PinnedSampler
from dppfit._kernels.conditioning import raise_impossible
from dppfit._kernels.kernel import Arrays, Kernel, raise_no_ensemble
from dppfit._kernels.law import Law
from dppfit._kernels.spectrum import Spectrum
from dppfit._linalg.largest import Links
from dppfit._sampling import Method
from dppfit._typing import Ends, FloatArray, Members, Positions

Inner = TypeVar("Inner", bound=Law)

FREE, FORCED, BARRED = 0, 1, 2


class Pins:
    """`states` has FREE, FORCED or BARRED for each item."""

    def __init__(self, states: NDArray[np.int8]) -> None:
        self.states = states
        self.free = np.flatnonzero(states == FREE)
        self.forced = np.flatnonzero(states == FORCED)

    def among_free(self, items: NDArray[Any]) -> Positions:
        """The places among the free items of those of `items` that are free."""
        return np.asarray(self.free.searchsorted(items[self.states[items] == FREE]))


class PinnedLaw(Law, Generic[Inner]):
    def __init__(self, inner: Inner, pins: Pins) -> None:
        self.n_items = len(pins.states)
        self.inner, self.pins = inner, pins

    def log_probs(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        states = self.pins.states[indices]
        free_ends, forced_ends = (
            np.concatenate([[0], np.cumsum(states == state)])[indptr] for state in (FREE, FORCED)
        )
        places = np.cumsum(self.pins.states == FREE, dtype=np.int32) - np.int32(1)
        logs = np.zeros(len(indptr) - 1)
        if self.inner.n_items:
            logs = self.inner.log_probs(free_ends, places[indices[states == FREE]], threads)
        n_forced = len(self.pins.forced)
        is_possible = (np.diff(forced_ends) == n_forced) & (np.diff(indptr - free_ends) == n_forced)
        return np.where(is_possible, logs, -np.inf)

    def table(self) -> FloatArray:
        table = np.zeros((2,) * self.n_items)
        axes = {FREE: slice(None), FORCED: 1, BARRED: 0}
        where: tuple[Any, ...] = tuple(axes[state] for state in self.pins.states[::-1].tolist())
        table[where] = self.inner.table().reshape((2,) * self.inner.n_items)
        return table.ravel()

    def find_marginals(self) -> FloatArray:
        marginals = np.where(self.pins.states == FORCED, 1.0, 0.0)
        marginals[self.pins.free] = self.inner.marginals
        return marginals

    def mean_size(self) -> float:
        return self.inner.mean_size() + len(self.pins.forced)

    def methods(self) -> list[Method]:
        return [self._pinned(method) for method in self.inner.methods()]

    def _pinned(self, method: Method) -> Method:
        return method._replace(
            draw_seconds=method.draw_seconds + 2e-9 * self.mean_size(),
            build=lambda: PinnedSampler(method.build(), self.pins.free, self.pins.forced),
        )


class PinnedKernel(PinnedLaw[Kernel], Kernel):
    """A conditional DPP. The inner kernel is never itself pinned."""

    @staticmethod
    def of(kernel: Kernel, include: Positions, exclude: Positions) -> PinnedKernel:
        states = np.full(kernel.n_items, FREE, np.int8)
        if isinstance(kernel, PinnedKernel):
            earlier, kernel = kernel.pins, kernel.inner
            states = earlier.states.copy()
            if (states[include] == BARRED).any() or (states[exclude] == FORCED).any():
                raise_impossible()
            inner_include = earlier.among_free(include)
            states[include], states[exclude] = FORCED, BARRED
            free = np.flatnonzero(states[earlier.free] == FREE)
        else:
            states[include], states[exclude] = FORCED, BARRED
            inner_include, free = include, np.flatnonzero(states == FREE)
        inner = kernel if len(free) == kernel.n_items else kernel.given(inner_include, free)
        return PinnedKernel(inner, Pins(states))

    def arrays(self) -> Arrays:
        return {**self.inner.arrays(), "pins": self.pins.states}

    def size_distribution(self) -> FloatArray:
        chances, first = np.zeros(self.n_items + 1), len(self.pins.forced)
        chances[first : first + self.inner.n_items + 1] = self.inner.size_distribution()
        return chances

    def decompose(self) -> Spectrum:
        raise NotImplementedError("a pinned kernel passes every question to its inner kernel")

    def size_range(self) -> tuple[int, int]:
        fewest, most = self.inner.size_range()
        return fewest + len(self.pins.forced), most + len(self.pins.forced)

    def _spread(self, rows: Positions, block_on: Callable[[Positions], FloatArray]) -> FloatArray:
        states = self.pins.states[rows]
        matrix, is_free = np.diag(np.where(states == FORCED, 1.0, 0.0)), states == FREE
        matrix[np.ix_(is_free, is_free)] = block_on(self.pins.among_free(rows))
        return matrix

    def K_on(self, rows: Positions) -> FloatArray:
        return self._spread(rows, self.inner.K_on)

    def L_on(self, rows: Positions) -> FloatArray:
        if len(self.pins.forced):
            raise_no_ensemble()
        return self._spread(rows, self.inner.L_on)

    def strong_links(self, scales: FloatArray, count: int) -> Links:
        first, second, links = self.inner.strong_links(scales[self.pins.free], count)
        return self.pins.free[first], self.pins.free[second], links

    def find_K(self) -> FloatArray:
        return self.K_on(np.arange(self.n_items))

    def find_L(self) -> FloatArray:
        return self.L_on(np.arange(self.n_items))

    def inclusion(self, items: Positions) -> float:
        if (self.pins.states[items] == BARRED).any():
            return 0.0
        return self.inner.inclusion(self.pins.among_free(items))

    def log_empty(self) -> float:
        return -np.inf if len(self.pins.forced) else self.inner.log_empty()

    def gains(self, include: Positions) -> FloatArray:
        if (self.pins.states[include] == BARRED).any():
            raise_impossible()
        gains = np.zeros(self.n_items)
        places, missing = self.pins.among_free(include), np.setdiff1d(self.pins.forced, include)
        if not len(missing):
            gains[self.pins.free] = self.inner.gains(places)
        elif len(missing) == 1:
            packed = np.array([0, len(places)]), np.sort(places).astype(np.int32)
            gains[missing] = self.inner.log_probs(*packed, 1)[0] > -np.inf
        return gains

    def greedy(self, k: int | None) -> list[int]:
        forced: list[int] = self.pins.forced.tolist()
        count = None if k is None else min(max(k - len(forced), 0), self.inner.n_items)
        rest = self.inner.greedy(count)
        return [*forced, *self.pins.free[rest].tolist()][:k]

    def log_scale_for(self, mean_size: float) -> float:
        return self.inner.log_scale_for(mean_size - len(self.pins.forced))

    def scaled(self, log_scale: float) -> Kernel:
        return PinnedKernel(self.inner.scaled(log_scale), self.pins)

    def components(self, tolerance: float) -> NDArray[Any]:
        numbers = np.arange(self.n_items)
        numbers[self.pins.free] = self.pins.free[self.inner.components(tolerance)]
        return numbers

    def methods(self, nonempty: bool = False) -> list[Method]:
        inner_methods = self.inner.methods(nonempty and not len(self.pins.forced))
        return [self._pinned(method) for method in inner_methods]
