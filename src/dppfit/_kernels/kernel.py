"""A DPP on range(N). Everything here works from the spectrum; subclasses add quicker ways."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from dpp_ext.linalg import symmetric
from dpp_ext.sampling import counts
from dpp_ext.sampling.samplers import CoinRow, Eigenvectors, SequentialSampler, SpectralSampler
from dppfit._kernels.conditioning import Factors
from dppfit._kernels.eigenvalues import Coins
from dppfit._kernels.law import Law, subset_sizes
from dppfit._kernels.limits import check_dense_size
from dppfit._kernels.spectrum import Spectrum
from dppfit._likelihood import probability_table, set_log_dets
from dppfit._linalg import cholesky
from dppfit._linalg.largest import Links
from dppfit._runtime.lazy import lazy
from dppfit._sampling import Method, methods
from dppfit._typing import Ends, FloatArray, Members, Positions

# An eigenvalue of L this far above the least would swamp it in a sum, so it is kept apart.
WIDEST_SUMMED_ODDS = 1e5

Arrays = dict[str, NDArray[Any]]


def raise_no_ensemble() -> NoReturn:
    raise ValueError(
        "this DPP has no L: its K has an eigenvalue 1, so no draw is ever empty; use .K"
    )


class Kernel(Law):
    @abstractmethod
    def decompose(self) -> Spectrum: ...

    @abstractmethod
    def arrays(self) -> Arrays:
        """What a saved file holds."""

    @lazy
    def spectrum(self) -> Spectrum:
        return self.decompose()

    @lazy
    def eigenvectors(self) -> Eigenvectors:
        return Eigenvectors(self.spectrum.vectors)

    @lazy
    def factors(self) -> Factors:
        return Factors.from_spectrum(self.spectrum)

    @lazy
    def K(self) -> FloatArray:
        check_dense_size(self.n_items, "K")
        return self.find_K()

    @lazy
    def L(self) -> FloatArray:
        check_dense_size(self.n_items, "L")
        return self.find_L()

    def coins(self) -> Coins:
        """K's eigenvalues, in any order; zeros may be missing."""
        return self.spectrum.coins

    def size_range(self) -> tuple[int, int]:
        """The fewest and the most items in a draw."""
        return self.coins().n_certain, self.coins().n_possible

    def size_distribution(self) -> FloatArray:
        chances = np.zeros(self.n_items + 1)
        possible = counts.distribution(*self.coins())
        chances[: len(possible)] = possible
        return chances

    def find_K(self) -> FloatArray:
        return self.spectrum.weighted(self.spectrum.coins.chances)

    def find_L(self) -> FloatArray:
        if self.spectrum.coins.n_certain:
            raise_no_ensemble()
        return self.spectrum.weighted(self.spectrum.coins.odds())

    def find_marginals(self) -> FloatArray:
        return self.spectrum.weighted_diagonal(self.spectrum.coins.chances)

    def log_empty(self) -> float:
        """log P(Y = ∅), accurate also when it is nearly zero."""
        return float(self.coins().log_complements().sum())

    def has_ensemble(self) -> bool:
        return not self.size_range()[0]

    def inclusion(self, items: Positions) -> float:
        """P(items ⊆ Y)."""
        return min(cholesky.determinant(self.K[items[:, None], items]), 1.0)

    def K_on(self, rows: Positions) -> FloatArray:
        """For distinct rows; this and `L_on` form nothing N by N unless the kernel is so held."""
        return cholesky.submatrix(self.K, rows)

    def L_on(self, rows: Positions) -> FloatArray:
        return cholesky.submatrix(self.L, rows)

    def strong_links(self, scales: FloatArray, count: int) -> Links:
        """Entries K_ij scales_i scales_j, among which are the `count` largest in size."""
        first, second = np.triu_indices(self.n_items, 1)
        return first, second, self.K[first, second] * scales[first] * scales[second]

    def log_probs(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        matrix, log_factor = self._bordered
        logs = set_log_dets(matrix, indptr, indices, len(matrix) - self.n_items, threads)
        return self.without_impossible(logs + log_factor, np.diff(indptr), -np.inf)

    @lazy
    def _bordered(self) -> tuple[FloatArray, float]:
        """M and log c, such that P(A) = c |det M| on A and the rows past the Nth.

        For V the eigenvectors with huge or infinite eigenvalues Λ, and L₀ the rest of L,
        det (L₀ + VΛVᵀ)_A = det(Λ − s) |det [[L₀ + sVVᵀ, V], [Vᵀ, −(Λ − s)⁻¹]]_A| for any s.
        """
        (chances, complements), vectors = self.spectrum
        if not complements.any():
            return self.K, 0.0
        odds = self.spectrum.coins.odds()
        ceiling = WIDEST_SUMMED_ODDS * max(1.0, float(odds[complements > 0].min()))
        apart = (complements == 0) | (odds > ceiling)
        shift = float(odds[~apart].max()) / 2
        matrix = self.spectrum.weighted(np.where(apart, shift, odds))
        excess = chances[apart] - shift * complements[apart]
        # The border is scaled by the shift, so that every block of M is of one size.
        border = shift * vectors[:, apart]
        corner = np.diag(-shift * (shift * complements[apart] / excess))
        log_factor = np.log(excess).sum() - 2 * len(excess) * np.log(shift)
        log_factor += self.spectrum.coins.log_complements()[~apart].sum()
        return np.block([[matrix, border], [border.T, corner]]), float(log_factor)

    def table(self) -> FloatArray:
        table = probability_table(self.K)
        if self.size_range() == (0, self.n_items):
            return table
        return self.without_impossible(table, subset_sizes(self.n_items), 0)

    def without_impossible(
        self, values: FloatArray, sizes: NDArray[Any], fill: float
    ) -> FloatArray:
        """Rounding leaves a trace of probability on sets of a size that cannot be drawn."""
        fewest, most = self.size_range()
        values[(sizes < fewest) | (sizes > most)] = fill
        return values

    def given(self, include: Positions, free: Positions) -> Kernel:
        """The DPP on the `free` items, given that of the others just `include` is drawn."""
        return SpectralKernel(self.factors.given(include, free).spectrum())

    def gains(self, include: Positions) -> FloatArray:
        """In proportion to P(Y = include + i), for each other item i."""
        return self.factors.gains(include)

    def greedy(self, k: int | None) -> list[int]:
        """Items in the order chosen; fewer than k if no larger set is possible."""
        return self.factors.greedy(k)

    def log_scale_for(self, mean_size: float) -> float:
        return self.coins().log_scale_for(mean_size)

    def scaled(self, log_scale: float) -> Kernel:
        """The DPP of cL."""
        coins = self.spectrum.coins.scaled(log_scale)
        return SpectralKernel(Spectrum.trimmed(coins, self.spectrum.vectors))

    def components(self, tolerance: float) -> NDArray[Any]:
        """A number for each item, shared by the items that K's entries join."""
        return symmetric.components(self.K, np.sqrt(self.marginals), tolerance)

    def methods(self, nonempty: bool = False) -> list[Method]:
        """With `nonempty`, the ways to sample given Y ≠ ∅, but for the table."""
        rank, setup_seconds = self.decomposition_estimate()
        mean_size = self.mean_size()

        def spectral() -> SpectralSampler:
            return SpectralSampler(
                self.eigenvectors, CoinRow(self.spectrum.coins.chances, nonempty)
            )

        found = [methods.by_spectrum(self.n_items, rank, mean_size, setup_seconds, spectral)]
        return found + self.dense_methods(nonempty)

    def dense_methods(self, nonempty: bool) -> list[Method]:
        found = [] if nonempty else methods.by_table(self.n_items, self.table)
        share_kept = -np.expm1(-self.mean_size()) if nonempty else 1
        if self.n_items and share_kept > 0.1:
            found.append(
                methods.by_pivots(
                    self.n_items, share_kept, lambda: SequentialSampler(self.K, nonempty)
                )
            )
        return found

    def decomposition_estimate(self) -> tuple[int, float]:
        """A bound on the rank, and the seconds that finding the spectrum takes."""
        return self.spectrum.vectors.shape[1], 0


class SpectralKernel(Kernel):
    def __init__(self, spectrum: Spectrum) -> None:
        self.n_items = len(spectrum.vectors)
        self._spectrum = spectrum

    def decompose(self) -> Spectrum:
        return Spectrum.trimmed(*self._spectrum)

    def arrays(self) -> Arrays:
        return {**self.spectrum.coins._asdict(), "eigenvectors": self.spectrum.vectors}
