"""Kernels given as a matrix. Away from the boundary, Cholesky factors answer most questions."""

from __future__ import annotations

import dataclasses
import math
from abc import abstractmethod

import numpy as np

from dpp_ext.sampling import greedy
from dpp_ext.sampling.samplers import ThinningSampler
from dppfit._checks import check_matrices, most_items
from dppfit._kernels.completer import Completer
from dppfit._kernels.conditioning import Factors
from dppfit._kernels.decomposed import SINGULAR_GIVEN, DenseKernel
from dppfit._kernels.eigenvalues import Eigenvalues
from dppfit._kernels.kernel import Kernel
from dppfit._kernels.limits import MATRICES_TO_DECOMPOSE, MAX_DECOMPOSED_ITEMS
from dppfit._kernels.saved import Saved
from dppfit._kernels.spectrum import Spectrum
from dppfit._likelihood import principal_minors, set_log_dets
from dppfit._linalg import cholesky, decompose
from dppfit._runtime.lazy import lazy, read_only
from dppfit._sampling import Method, methods
from dppfit._typing import Ends, FloatArray, Members, Positions

# Up to this trace, the rounding in a singular L is far below the 1 that is added to it.
LARGEST_TAME_TRACE = 1e4
# With fewer rows, eigenvectors cost a loop of draws too little for thinning to pay.
FEWEST_ROWS_TO_THIN = 300


class MatrixKernel(DenseKernel):
    """What L and K share. `is_inside` spares a test, if the eigenvalues are known to be clear of
    their bounds. The resolvent is I + L, or its inverse I − K."""

    def __init__(self, matrix: FloatArray, sign: float, is_inside: bool) -> None:
        self.n_items = len(matrix)
        self._matrix = read_only(matrix)
        self._is_known_inside = is_inside
        self._resolvent = cholesky.Resolvent(matrix, sign)

    @abstractmethod
    def _thinning(self, nonempty: bool, parts: int) -> list[Method]: ...

    @lazy
    def _log_det(self) -> float:
        return self._resolvent.log_det()

    @lazy
    def _low_rank(self) -> FloatArray | None:
        return None if self._is_known_inside else decompose.low_rank_factor(self._matrix)

    @property
    def _matrices_to_decompose(self) -> float:
        if self._low_rank is not None:
            return decompose.matrices_at_rank(*self._low_rank.shape)
        diagonal = self._matrix.diagonal()
        if len(live := diagonal[diagonal > 0]) and decompose.is_graded(live):
            return decompose.matrices_at_rank(self.n_items, self.n_items)
        return MATRICES_TO_DECOMPOSE

    def _eigenpairs(self) -> tuple[FloatArray, FloatArray]:
        self._resolvent.drop_factor()
        what = "finding the eigenvectors of this kernel"
        check_matrices(self.n_items, self._matrices_to_decompose, what)
        if self._low_rank is not None:
            return decompose.of_low_rank(self._low_rank)
        return decompose.of_symmetric(self._matrix)

    def _plain_eigenvalues(self) -> FloatArray | None:
        return decompose.plain_eigenvalues(self._matrix) if self._is_known_inside else None

    def item_methods(self, nonempty: bool, share_kept: float, parts: int) -> list[Method]:
        found = super().item_methods(nonempty, share_kept, parts)
        if self.n_items < FEWEST_ROWS_TO_THIN:
            return found
        return found + self._thinning(nonempty, parts)

    def decomposition_estimate(self) -> tuple[int, float]:
        n = self.n_items
        if n < FEWEST_ROWS_TO_THIN:
            return n, methods.decomposition_seconds(n)
        rank = self._rank_bound()
        if n > most_items(self._matrices_to_decompose):
            return rank, math.inf
        return rank, methods.decomposition_seconds(rank) * (2 * n / rank if rank < n else 1)

    def _rank_bound(self) -> int:
        return self.n_items if self._low_rank is None else self._low_rank.shape[1]


class EnsembleKernel(MatrixKernel):
    def __init__(self, L: FloatArray, is_definite: bool = False) -> None:
        super().__init__(L, 1, is_definite)

    @lazy
    def _is_definite(self) -> bool:
        return self._is_known_inside or cholesky.is_above_zero(self._matrix)

    @lazy
    def _is_tame(self) -> bool:
        return (
            self._is_known_inside or self._matrix.trace() < LARGEST_TAME_TRACE or self._is_definite
        )

    @lazy
    def factors(self) -> Factors:
        return dataclasses.replace(Factors.from_spectrum(self.spectrum), is_rowwise=True)

    def saved(self) -> Saved:
        return Saved("L", {"L": self._matrix})

    def decompose(self) -> Spectrum:
        return Spectrum.from_odds(*self._eigenpairs())

    def decomposition_estimate(self) -> tuple[int, float]:
        """Unless it is tame, even the mean size needs the spectrum."""
        return (MatrixKernel if self._is_tame else DenseKernel).decomposition_estimate(self)

    def typical_size(self) -> float:
        """K would take three times as long."""
        if self.n_items < FEWEST_ROWS_TO_THIN or not self._is_tame:
            return self.mean_size()
        return self._estimated_size

    @lazy
    def _estimated_size(self) -> float:
        return self._resolvent.estimate_trace()

    def _thinning(self, nonempty: bool, parts: int) -> list[Method]:
        def build() -> ThinningSampler:
            return ThinningSampler(self._resolvent.take_factor(), nonempty, parts)

        if not self._is_tame:
            return []
        return [methods.by_thinning(self.n_items, self.typical_size(), 0, build)]

    @lazy
    def _eigenvalues(self) -> Eigenvalues:
        odds = self._plain_eigenvalues()
        return super().eigenvalues() if odds is None else Eigenvalues.from_odds(odds)

    def eigenvalues(self) -> Eigenvalues:
        return self._eigenvalues

    def size_range(self) -> tuple[int, int]:
        return (0, self.n_items) if self._is_definite else super().size_range()

    def has_ensemble(self) -> bool:
        return True

    def find_L(self) -> FloatArray:
        return self._matrix

    def find_K(self) -> FloatArray:
        return self._resolvent.ratio() if self._is_tame else super().find_K()

    def find_marginals(self) -> FloatArray:
        return self.K.diagonal()

    def log_empty(self) -> float:
        return -self._log_det if self._is_tame else super().log_empty()

    def log_probs(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        logs = set_log_dets(self._matrix, indptr, indices, 0, threads)
        logs += self.log_empty()
        if self._is_definite:
            return logs
        return self.without_impossible(logs, np.diff(indptr), -np.inf)

    def table(self) -> FloatArray:
        """L's minors keep small probabilities accurate, unless some are mere rounding."""
        if self.size_range()[1] < self.n_items:
            return super().table()
        diagonal = self._matrix.diagonal()
        if np.abs(np.log(diagonal)).sum() < 300:
            table = principal_minors(self._matrix)
        else:
            roots = np.sqrt(diagonal)
            table = principal_minors(self._matrix / roots / roots[:, None])
            for item, odds in enumerate(diagonal):
                table.reshape(-1, 2, 2**item)[...] *= [[1 / (1 + odds)], [odds / (1 + odds)]]
        np.maximum(table, 0, out=table)
        table /= table.sum()
        return table

    def conditioned(self, include: Positions, free: Positions) -> Kernel:
        if not len(include):
            return EnsembleKernel(cholesky.submatrix(self._matrix, free), self._is_known_inside)
        if self._is_definite:
            return EnsembleKernel(cholesky.schur(self._matrix, include, free), True)
        if self.n_items >= FEWEST_ROWS_TO_THIN:
            # Both kernels, the part that is not excluded, and that part's factors.
            share = self._rank_bound() / self.n_items
            check_matrices(self.n_items, 3.6 + 4.5 * share, SINGULAR_GIVEN)
        if len(include) + len(free) == self.n_items:
            # A Schur complement would leave rounding that looks like rank.
            columns = self.factors.given(include, free).columns
            return EnsembleKernel(decompose.product(columns, columns.T))
        order = np.arange(len(include) + len(free))
        remaining = self.conditioned(include[:0], np.concatenate([include, free]))
        return remaining.conditioned(order[: len(include)], order[len(include) :])

    def find_completer(self) -> Completer:
        return Completer.of(self._matrix, None, self.n_items)

    def gains(self, include: Positions) -> FloatArray:
        if not self._is_definite:
            return super().gains(include)
        rows = cholesky.leading_rows(self._matrix, include)
        return self._matrix.diagonal() - decompose.squared_rows(rows.T)

    def greedy(self, k: int | None, window: int | None) -> list[int]:
        most, floor = (self.n_items, 1) if k is None else (k, 0)
        chosen = greedy.choose(self._matrix, False, self._matrix.diagonal(), most, floor, window)
        return super().greedy(k, window) if chosen is None else chosen

    def scaled(self, log_scale: float) -> Kernel:
        if not self._is_definite:
            return super().scaled(log_scale)
        root = math.exp(log_scale / 2)
        L = self._matrix * root
        L *= root
        return EnsembleKernel(L, True)


class MarginalKernel(MatrixKernel):
    def __init__(self, K: FloatArray, is_interior: bool = False) -> None:
        super().__init__(K, -1, is_interior)

    @lazy
    def _is_interior(self) -> bool:
        return self._is_known_inside or (
            cholesky.is_above_zero(self._matrix) and self._is_below_one
        )

    @lazy
    def _is_below_one(self) -> bool:
        return self._is_known_inside or cholesky.is_below(self._matrix, 1)

    @lazy
    def _ensemble(self) -> EnsembleKernel:
        return EnsembleKernel(self.L, True)

    def saved(self) -> Saved:
        return Saved("K", {"K": self._matrix})

    def decompose(self) -> Spectrum:
        return Spectrum.from_chances(*self._eigenpairs())

    def _thinning(self, nonempty: bool, parts: int) -> list[Method]:
        def build() -> ThinningSampler:
            return ThinningSampler(cholesky.factor_of_inverse(self._matrix), nonempty, parts)

        if self.n_items > MAX_DECOMPOSED_ITEMS or not self._is_below_one:
            return []
        setup = 3 * methods.cholesky_seconds(self.n_items)
        return [methods.by_thinning(self.n_items, self.typical_size(), setup, build)]

    @lazy
    def _eigenvalues(self) -> Eigenvalues:
        chances = self._plain_eigenvalues()
        return super().eigenvalues() if chances is None else Eigenvalues(chances, 1 - chances)

    def eigenvalues(self) -> Eigenvalues:
        return self._eigenvalues

    def size_range(self) -> tuple[int, int]:
        return (0, self.n_items) if self._is_interior else super().size_range()

    def find_K(self) -> FloatArray:
        return self._matrix

    def find_L(self) -> FloatArray:
        return self._resolvent.ratio() if self._is_interior else super().find_L()

    def find_marginals(self) -> FloatArray:
        return self._matrix.diagonal()

    def log_empty(self) -> float:
        return self._log_det if self._is_interior else super().log_empty()

    def log_probs(self, indptr: Ends, indices: Members, threads: int | None) -> FloatArray:
        if self._is_interior:
            # First, so that L can take the place of the factor.
            log_empty = self.log_empty()
            if self.L.trace() < LARGEST_TAME_TRACE * self.n_items:
                return set_log_dets(self.L, indptr, indices, 0, threads) + log_empty
        return super().log_probs(indptr, indices, threads)

    def conditioned(self, include: Positions, free: Positions) -> Kernel:
        if not self._is_interior:
            return super().conditioned(include, free)
        is_excluded = np.ones(self.n_items, bool)
        is_excluded[include] = is_excluded[free] = False
        exclude = np.flatnonzero(is_excluded)
        return MarginalKernel(cholesky.marginal_given(self._matrix, include, exclude, free), True)

    def find_completer(self) -> Completer:
        return self._ensemble.find_completer() if self._is_interior else super().find_completer()

    def gains(self, include: Positions) -> FloatArray:
        return self._ensemble.gains(include) if self._is_interior else super().gains(include)

    def greedy(self, k: int | None, window: int | None) -> list[int]:
        return self._ensemble.greedy(k, window) if self._is_interior else super().greedy(k, window)
