"""Kernels that are small enough to keep K and L whole."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_ext.linalg import symmetric
from dppfit._checks import check_matrices
from dppfit._data import packed
from dppfit._kernels.completer import Completer
from dppfit._kernels.conditioning import COMPUTED_NOISE
from dppfit._kernels.eigenvalues import Eigenvalues
from dppfit._kernels.kernel import Kernel, raise_no_ensemble
from dppfit._kernels.law import Law
from dppfit._kernels.limits import check_dense_size
from dppfit._kernels.saved import Saved, are_bounded, is_small, loader, require
from dppfit._kernels.spectral import HasSpectrum
from dppfit._kernels.spectrum import Spectrum
from dppfit._likelihood import set_log_dets
from dppfit._linalg import cholesky, decompose
from dppfit._linalg.largest import Links
from dppfit._runtime.lazy import lazy
from dppfit._typing import Ends, FloatArray, Members, Positions

# An eigenvalue of L this far above the least would swamp it in a sum, so it is kept apart.
WIDEST_SUMMED_ODDS = 1e5
# A determinant that is mere rounding is at least this far below its neighbours.
NATS_OF_ROUNDING = 22
SINGULAR_GIVEN = "conditioning this singular kernel"


class DenseKernel(HasSpectrum):
    """Everything here works from the spectrum; subclasses add quicker ways."""

    @lazy
    def K(self) -> FloatArray:
        return self.find_K()

    @lazy
    def L(self) -> FloatArray:
        return self.find_L()

    def find_K(self) -> FloatArray:
        return self.spectrum.weighted(self.spectrum.eigenvalues.chances)

    def find_L(self) -> FloatArray:
        if self.spectrum.eigenvalues.n_certain:
            raise_no_ensemble()
        return self.spectrum.weighted(self.spectrum.eigenvalues.odds())

    def find_marginals(self) -> FloatArray:
        return self.spectrum.weighted_diagonal(self.spectrum.eigenvalues.chances)

    def inclusion(self, items: Positions) -> float:
        return min(cholesky.determinant(self.K[items[:, None], items]), 1.0)

    def K_on(self, rows: Positions) -> FloatArray:
        return cholesky.submatrix(self.K, rows)

    def L_on(self, rows: Positions) -> FloatArray:
        return cholesky.submatrix(self.L, rows)

    def strong_links(self, scales: FloatArray, count: int) -> Links:
        first, second = np.triu_indices(self.n_items, 1)
        return first, second, self.K[first, second] * scales[first] * scales[second]

    def log_probs(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        matrix, log_factor = self._bordered
        logs = set_log_dets(matrix, indptr, indices, len(matrix) - self.n_items, threads)
        logs = self.without_impossible(logs + log_factor, np.diff(indptr), -np.inf)
        return self.without_dependent(logs, indptr, indices)

    def without_dependent(self, logs: FloatArray, indptr: Ends, indices: Members) -> FloatArray:
        """Rounding can outgrow a pivot's floor. Suspect are the sets far less likely than a usual
        draw, and than they would be if items were independent."""
        chances = np.clip(self.marginals, 1e-300, 1 - 1e-16)
        log_odds, log_floor = np.log(chances / (1 - chances)), np.log1p(-chances).sum()
        log_floor -= NATS_OF_ROUNDING
        rare = np.flatnonzero((logs < log_floor + chances @ log_odds) & (logs > -np.inf))
        ends, members, _ = packed.take(packed.PackedSets(indptr, indices), rare)
        for i in rare[logs[rare] < log_floor + packed.sum_over_sets(ends, log_odds[members])]:
            if not self.spectrum.allows(indices[indptr[i] : indptr[i + 1]]):
                logs[i] = -np.inf
        return logs

    @lazy
    def _bordered(self) -> tuple[FloatArray, float]:
        """M and log c, such that P(A) = c |det M| on A and the rows past the Nth.

        For V the eigenvectors with huge or infinite eigenvalues Λ, and L₀ the rest of L,
        det (L₀ + VΛVᵀ)_A = det(Λ − s) |det [[L₀ + sVVᵀ, V], [Vᵀ, −(Λ − s)⁻¹]]_A| for any s.
        """
        (chances, complements), vectors = self.spectrum
        if not complements.any():
            return self.K, 0.0
        odds = self.spectrum.eigenvalues.odds()
        ceiling = WIDEST_SUMMED_ODDS * max(1.0, float(odds[complements > 0].min()))
        apart = (complements == 0) | (odds > ceiling)
        shift = float(odds[~apart].max()) / 2
        matrix = self.spectrum.weighted(np.where(apart, shift, odds))
        excess = chances[apart] - shift * complements[apart]
        # The border is scaled by the shift, so that every block of M is of one size.
        border = shift * vectors[:, apart]
        # A set that misses a certain eigenvector is impossible, whatever rounding has left there.
        noise = shift * COMPUTED_NOISE * np.abs(vectors).max(axis=1, keepdims=True)
        border[(np.abs(border) < noise) & (complements[apart] == 0)] = 0
        corner = np.diag(-shift * (shift * complements[apart] / excess))
        log_factor = np.log(excess).sum() - 2 * len(excess) * np.log(shift)
        log_factor += self.spectrum.eigenvalues.log_complements()[~apart].sum()
        return np.block([[matrix, border], [border.T, corner]]), float(log_factor)

    def find_completer(self) -> Completer:
        return Completer.of(self._bordered[0], None, self.n_items)

    def conditioned(self, include: Positions, free: Positions) -> Kernel:
        share = self._rank_bound() / max(self.n_items, 1)
        check_matrices(self.n_items, 1.5 + 14.5 * share, SINGULAR_GIVEN)
        return SpectralKernel(self.factors.given(include, free).spectrum())

    def _rank_bound(self) -> int:
        return len(self.spectrum.eigenvalues.chances)

    def scaled(self, log_scale: float) -> Kernel:
        eigenvalues = self.spectrum.eigenvalues.scaled(log_scale)
        return SpectralKernel(Spectrum.trimmed(eigenvalues, self.spectrum.vectors))

    def components(self, tolerance: float) -> NDArray[Any]:
        return symmetric.components(self.K, np.sqrt(self.marginals), tolerance)


class SpectralKernel(DenseKernel):
    def __init__(self, spectrum: Spectrum) -> None:
        self.n_items = len(spectrum.vectors)
        self._spectrum = spectrum

    def decompose(self) -> Spectrum:
        return Spectrum.trimmed(*self._spectrum)

    def saved(self) -> Saved:
        eigenvalues, vectors = self.spectrum
        return Saved("spectrum", {**eigenvalues._asdict(), "eigenvectors": vectors})


@loader("spectrum")
def _load(*, chances: FloatArray, complements: FloatArray, eigenvectors: FloatArray) -> Law:
    eigenvalues, V = Eigenvalues.checked(chances, complements), eigenvectors
    fits = V.ndim == 2 and len(V) >= V.shape[1] == len(chances)
    require(fits, "its eigenvectors have the wrong shape")
    check_dense_size(len(V), "its kernel")
    is_orthonormal = are_bounded(V) and is_small(decompose.product(V.T, V) - np.eye(len(chances)))
    require(is_orthonormal, "its eigenvectors are not orthonormal")
    return SpectralKernel(Spectrum(eigenvalues, V))
