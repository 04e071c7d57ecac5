"""The two halves of the likelihood of a nonsymmetric matrix: its minors, and its normalisers.

Every gradient is a tuple of arrays that are shaped like the matrix's own `arrays`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_ext.likelihood.observations import ORDERS, Prepared
from dpp_ext.nonsymmetric import blocks
from dpp_ext.nonsymmetric.normalisers import log_normalisers
from dppfit._data import Samples
from dppfit._likelihood.engines import count_chunks
from dppfit._likelihood.minors import Factored, Matrix, Square
from dppfit._likelihood.validity import real_square, valid_ensemble
from dppfit._runtime.lazy import lazy
from dppfit._runtime.threads import map_chunks, raise_if_abandoned, thread_count
from dppfit._typing import FloatArray, Positions

Gradient: TypeAlias = tuple[FloatArray, ...]

# Past this entry of L, rounding could cost a normaliser half its digits.
LARGEST_UNPIVOTED = 1e4


class MinorSums:
    """The mean of log det M_A over observed sets. `width` is that of M's factors, if it has any.

    Sets of more than `largest` items go to LAPACK, one by one.
    """

    def __init__(
        self,
        samples: Samples,
        width: int = 0,
        threads: int | None = None,
        largest: int = blocks.LARGEST_SET,
    ) -> None:
        indptr, indices, weights = samples._distinct()
        sizes, shares = np.diff(indptr), weights / samples.n_samples
        cut = int(sizes.searchsorted(largest, "right"))
        self._sets = Prepared(samples.n_items, 1, None, (indptr[: cut + 1], indices, shares[:cut]))
        self._large = [
            (shares[s], indices[indptr[s] : indptr[s + 1]]) for s in range(cut, len(sizes))
        ]
        self.seconds = 1e-10 * float(sizes**2 @ (15 + sizes + 2.5 * width))
        n_chunks = count_chunks(self.seconds, samples.n_items * (2 * width or samples.n_items))
        self._bounds = self._sets.cut(ORDERS["gradient"], n_chunks)
        self._n_threads = thread_count(threads, self.seconds)

    def value_and_gradient(self, matrix: Matrix) -> tuple[float, Gradient]:
        """The value is −inf unless each set's leading minors are positive."""

        def add(chunk: int) -> tuple[float, Gradient]:
            first, stop = self._bounds[chunk : chunk + 2]
            part = tuple(np.zeros(array.shape) for array in matrix.arrays)
            return blocks.add_sums(self._sets, matrix.arrays, first, stop, part), part

        (value, gradient), *others = map_chunks(add, len(self._bounds) - 1, self._n_threads)
        for own, part in others:
            value += own
            for total, array in zip(gradient, part, strict=True):
                total += array
        for share, rows in self._large:
            raise_if_abandoned()
            sign, log_det = np.linalg.slogdet(block := matrix.block(rows))
            if sign <= 0:
                return -math.inf, gradient
            value += share * log_det
            matrix.add_gradient(gradient, rows, share * np.linalg.inv(block).T)
        return value if math.isfinite(value) else -math.inf, gradient


def _normalisers(S: FloatArray, roots: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Those of `log_normalisers`. It exchanges no rows, so its error grows as the square of L."""
    logs, slopes, marginals = log_normalisers(S, roots)
    for c in np.flatnonzero(roots.max(axis=1) ** 2 * abs(S).max() > LARGEST_UNPIVOTED):
        scales = np.outer(roots[c], roots[c])
        sign, log_det = np.linalg.slogdet(shifted := np.eye(len(S)) + scales * S)
        logs[c] = log_det if sign > 0 else math.nan
        if sign > 0:
            inverse = np.linalg.inv(shifted)
            slopes[c], rest = inverse * scales, 1 - inverse.diagonal()
            marginals[c] = np.where(rest < 1e-4, np.vecdot(slopes[c], S.T), rest)
    return logs, slopes, marginals


class SquareEnsembles:
    """det(I + zL), for L = diag(q) S diag(q) with each row q² of `odds`.

    Any z but 1 goes by the eigenvalues.
    """

    def __init__(self, S: Square, odds: FloatArray) -> None:
        self.n_items, self._S, self._roots = S.n_rows, S.entries, np.sqrt(odds)
        self._nodes: NDArray[Any] | None = None

    @lazy
    def _spectra(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        values, vectors = np.linalg.eig(self._roots[:, :, None] * self._S * self._roots[:, None])
        return values[:, None].astype(complex), vectors, np.linalg.inv(vectors)

    def log_dets(self, nodes: NDArray[Any]) -> NDArray[Any]:
        if nodes.size == 1 and nodes.item() == 1:
            logs, self._slopes, self._marginals = _normalisers(self._S, self._roots)
            self._nodes = None
            return logs[:, None]
        self._nodes = nodes[:, :, None]
        terms = np.log(1 + self._nodes * self._spectra[0]).sum(axis=2)
        return np.asarray(terms if np.iscomplexobj(nodes) else terms.real)

    def gradient(self, weights: NDArray[Any]) -> tuple[Gradient, FloatArray]:
        """Of the real part of the weighted sum of the last `log_dets`: in S and in log q²."""
        if self._nodes is None:
            in_S = weights[:, 0] @ self._slopes.reshape(len(weights), -1)
            return (in_S.reshape(self._S.shape).T,), weights * self._marginals
        values, vectors, inverses = self._spectra
        slopes = weights[:, None, :] @ (self._nodes / (1 + self._nodes * values))
        in_L = (vectors * slopes @ inverses).real.mT
        each = in_L * self._roots[:, :, None] * self._roots[:, None]
        return (each.sum(axis=0),), np.vecdot(each, self._S)

    def marginal_kernels(self, rows: Positions) -> Iterator[NDArray[Any]]:
        """I − (I + zL)⁻¹ on these rows, for the first kernel at each of the last nodes."""
        assert self._nodes is not None
        values, vectors, inverses = (part[0] for part in self._spectra)
        for scaled in self._nodes[0] * values:
            yield vectors[rows] * (scaled / (1 + scaled)) @ inverses[:, rows]


class FactoredEnsembles:
    """The same for S = diag(d) + PQᵀ, by Woodbury's identity.

    With w = zq² / (1 + zq²d), the determinant is Π (1 + zq²d) times that of I + Qᵀ diag(w) P.
    """

    def __init__(self, S: Factored, odds: FloatArray) -> None:
        self.n_items, (self._P, self._Q, self._d), self._odds = S.n_rows, S.arrays, odds

    def _weights(self, place: tuple[int, ...]) -> NDArray[Any]:
        scales = self._nodes[place] * self._odds[place[0]]
        return np.asarray(scales / (1 + scales * self._d))

    def log_dets(self, nodes: NDArray[Any]) -> NDArray[Any]:
        self._nodes = np.broadcast_to(nodes, (len(self._odds), nodes.shape[1]))
        rank = self._P.shape[1]
        logs = np.empty(self._nodes.shape, nodes.dtype)
        self._cores = np.empty((*logs.shape, rank, rank), nodes.dtype)
        for place in np.ndindex(logs.shape):
            scaled = self._weights(place)[:, None] * self._P
            # Real and imaginary parts lie side by side, so one real product serves both.
            self._cores[place] = (self._Q.T @ scaled.view(float)).view(nodes.dtype)
            logs[place] = np.log1p(self._nodes[place] * self._odds[place[0]] * self._d).sum()
        self._cores += np.eye(rank)
        phases, sizes = np.linalg.slogdet(self._cores)
        return np.asarray(logs + sizes + (np.log(phases) if np.iscomplexobj(nodes) else 0))

    def gradient(self, weights: NDArray[Any]) -> tuple[Gradient, FloatArray]:
        P, Q, d = self._P, self._Q, self._d
        in_P, in_Q, in_d, in_odds = (np.zeros(array.shape) for array in (P, Q, d, self._odds))
        for place in map(tuple, np.argwhere(weights)):
            w, inverse = self._weights(place), np.linalg.inv(self._cores[place])
            left = (P @ inverse.view(float)).view(inverse.dtype)
            right = (Q @ inverse.T.copy().view(float)).view(inverse.dtype)
            forms, weighted = np.vecdot(Q, left), weights[place] * w
            in_P += (weighted[:, None] * right).real
            in_Q += (weighted[:, None] * left).real
            in_d += (weighted * (1 - w * forms)).real
            in_odds[place[0]] += (weighted * (d + forms * (1 - w * d))).real
        return (in_P, in_Q, in_d), in_odds

    def marginal_kernels(self, rows: Positions) -> Iterator[NDArray[Any]]:
        for node, core in enumerate(self._cores[0]):
            w = self._weights((0, node))[rows]
            own = w * self._d[rows]
            roots = np.sqrt(w * (1 - own))[:, None]
            P, Q = roots * self._P[rows], roots * self._Q[rows]
            yield np.diag(own) + P @ np.linalg.solve(core, Q.T)


def ensembles_of(S: Matrix, odds: FloatArray) -> SquareEnsembles | FactoredEnsembles:
    if isinstance(S, Factored):
        return FactoredEnsembles(S, odds)
    assert isinstance(S, Square)
    return SquareEnsembles(S, odds)


class NonsymmetricLikelihood:
    """What `Likelihood` does without symmetry."""

    def __init__(self, samples: Samples, threads: int | None) -> None:
        self._samples, self._threads = samples, threads
        self._sums, self._qualities = MinorSums(samples, 0, threads), np.ones((1, samples.n_items))

    def evaluate(self, value: ArrayLike, with_gradient: bool) -> tuple[float, FloatArray]:
        """The array means nothing unless it was asked for, and the value is finite."""
        L = Square(valid_ensemble(*real_square(value, "L", self._samples.n_items)))
        (log_normaliser,), (inverse,), _ = _normalisers(L.entries, self._qualities)
        if not math.isfinite(log_normaliser):
            raise ValueError("L + I is singular to rounding: L has entries above 1e15")
        mean, gradient = -math.inf, inverse
        if with_gradient:
            mean, (gradient,) = self._sums.value_and_gradient(L)
        if mean == -math.inf:
            # Row exchanges tell whether a set is impossible, or only its first few items are.
            indptr, indices, weights = self._samples._distinct()
            logs, is_negative = L.log_minors(indptr, indices, self._threads)
            mean = float(np.where(is_negative, -np.inf, logs) @ weights) / self._samples.n_samples
            if with_gradient and mean > -math.inf:
                gradient = MinorSums(self._samples, largest=0).value_and_gradient(L)[1][0]
        gradient -= inverse.T
        return mean - float(log_normaliser), gradient
