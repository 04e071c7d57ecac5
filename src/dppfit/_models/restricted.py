"""A DPP given that its draw is not empty, or has a certain size."""

from __future__ import annotations

import math

import numpy as np

from dpp_ext.sampling import counts
from dpp_ext.sampling.samplers import FixedSizeSampler
from dppfit._kernels.eigenvalues import Coins
from dppfit._kernels.features import FeatureKernel
from dppfit._kernels.kernel import Kernel, SpectralKernel
from dppfit._kernels.law import Law, subset_sizes
from dppfit._kernels.pinned import PinnedKernel, PinnedLaw
from dppfit._kernels.spectrum import Spectrum
from dppfit._runtime.lazy import lazy
from dppfit._sampling import Method, methods
from dppfit._typing import Ends, FloatArray, Members


class Nonempty(Law):
    def __init__(self, kernel: Kernel) -> None:
        self.n_items = kernel.n_items
        self._kernel = kernel
        self._chance = -math.expm1(kernel.log_empty())
        if not self._chance > 0:
            raise ValueError("this DPP always draws the empty set, so it has no nonempty part")

    def log_probs(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        logs = self._kernel.log_probs(indptr, indices, threads) - math.log(self._chance)
        logs[indptr[1:] == indptr[:-1]] = -np.inf
        return logs

    def table(self) -> FloatArray:
        table = self._kernel.table()
        table[0] = 0
        table /= self._chance
        return table

    def find_marginals(self) -> FloatArray:
        return self._kernel.marginals / self._chance

    def methods(self) -> list[Method]:
        return self._kernel.methods(nonempty=True) + methods.by_table(self.n_items, self.table)


def given_size(kernel: Kernel, size: int) -> Law:
    if isinstance(kernel, PinnedKernel):
        return PinnedLaw(_given_size(kernel.inner, size, len(kernel.pins.forced)), kernel.pins)
    return _given_size(kernel, size, 0)


def _given_size(kernel: Kernel, total: int, n_forced: int) -> Law:
    size = total - n_forced
    if isinstance(kernel, FeatureKernel) and kernel.avoids_spectrum:
        rank = kernel.size_range()[1]
        check_size(total, n_forced, n_forced + rank)
        if size == 0:
            return PinnedKernel.of(kernel, np.arange(0), np.arange(kernel.n_items))
        if size < rank:
            return FilteredSize(kernel, size)
    coins = kernel.spectrum.coins
    check_size(total, n_forced + coins.n_certain, n_forced + coins.n_possible)
    return FixedSize(kernel, size)


def check_size(k: int, fewest: int, most: int) -> None:
    if k > most:
        raise ValueError(f"k is {k}, but the kernel has rank {most}, so no draw has more items")
    if k < fewest:
        raise ValueError(
            f"k is {k}, but every draw has at least {fewest} items: "
            "that many eigenvalues of K are 1"
        )


class FixedSize(Law):
    """The law is that of cL for every c. At the c that makes k the mean size, every chance that
    matters is of ordinary size, so the elementary symmetric polynomials cannot overflow."""

    def __init__(self, kernel: Kernel, size: int) -> None:
        self.n_items = kernel.n_items
        self._kernel, self._size = kernel, size
        coins = kernel.spectrum.coins
        self._is_projection = size in (coins.n_certain, coins.n_possible)
        if self._is_projection:
            kept = (coins.complements == 0) | (size == coins.n_possible)
            self._coins = Coins(kept.astype(float), (~kept).astype(float))
        else:
            self._log_scale = coins.log_scale_for(size)
            self._coins = coins.scaled(self._log_scale)

    @lazy
    def _later_counts(self) -> FloatArray:
        """Entry (i, j) is the chance of j heads from coin i on."""
        chances, complements = self._coins
        return counts.partial(chances[::-1], complements[::-1], self._size)[::-1]

    @lazy
    def _log_chance(self) -> float:
        """log P(|Y| = k), from the same chance at the other scale."""
        coins = self._kernel.spectrum.coins
        if self._is_projection:
            return float(np.log(np.where(self._coins.chances, *coins)).sum())
        finite = coins.complements > 0
        log_odds = coins.log_odds()[finite]
        shift = np.logaddexp(0, log_odds + self._log_scale) - np.logaddexp(0, log_odds)
        n_chosen = self._size - coins.n_certain
        return float(math.log(self._later_counts[0, -1]) + shift.sum() - n_chosen * self._log_scale)

    def log_probs(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        logs = self._kernel.log_probs(indptr, indices, threads) - self._log_chance
        logs[np.diff(indptr) != self._size] = -np.inf
        return logs

    def table(self) -> FloatArray:
        if self._is_projection:
            table = SpectralKernel(Spectrum(self._coins, self._kernel.spectrum.vectors)).table()
        else:
            table = self._kernel.scaled(self._log_scale).table()
        table[subset_sizes(self.n_items) != self._size] = 0
        table /= table.sum()
        return table

    def find_marginals(self) -> FloatArray:
        chances = self._coins.chances
        if not self._is_projection:
            earlier, later = counts.partial(*self._coins, self._size - 1), self._later_counts
            others = np.einsum("ij,ij->i", earlier[:-1], later[1:, -2::-1])
            chances = chances * others / later[0, -1]
        return self._kernel.spectrum.weighted_diagonal(chances)

    def mean_size(self) -> float:
        return self._size

    def methods(self) -> list[Method]:
        def build() -> FixedSizeSampler:
            later = self._later_counts
            heads = self._coins.chances[:, None] * later[1:, :-1]
            either = heads + self._coins.complements[:, None] * later[1:, 1:]
            chances = heads / np.where(either > 0, either, 1)
            return FixedSizeSampler(self._kernel.eigenvectors, chances)

        rank = len(self._coins.chances)
        spectral = methods.by_spectrum(
            self.n_items, rank, self._size, 2e-5 + 6e-9 * rank * self._size, build
        )
        return [spectral, *methods.by_table(self.n_items, self.table)]


class FilteredSize(Law):
    """A fixed size without eigenvectors. At the scale that makes k the mean size, about one draw
    in √(2πk) or more has that size, and the others are thrown away."""

    def __init__(self, kernel: FeatureKernel, size: int) -> None:
        self.n_items = kernel.n_items
        self._kernel, self._size = kernel.scaled(kernel.log_scale_for(size)), size

    @lazy
    def _chance(self) -> float:
        return float(self._kernel.size_distribution()[self._size])

    def log_probs(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        logs = self._kernel.log_probs(indptr, indices, threads) - math.log(self._chance)
        return np.where(np.diff(indptr) == self._size, logs, -np.inf)

    def table(self) -> FloatArray:
        is_kept = subset_sizes(self.n_items) == self._size
        return np.where(is_kept, self._kernel.table() / self._chance, 0)

    def find_marginals(self) -> FloatArray:
        joint = self._kernel.size_transform().joint_marginals(self._size)
        return joint * (self._size / float(joint.sum()))

    def mean_size(self) -> float:
        return self._size

    def methods(self) -> list[Method]:
        return [methods.filtered(method, self._size) for method in self._kernel.methods()]
