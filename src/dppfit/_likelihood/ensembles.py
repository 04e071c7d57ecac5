"""det(I + zL) and its gradient for L = diag(d) + BBᵀ, at O(N r²) for each z."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dppfit._typing import FloatArray, Positions

ENTRIES_AT_ONCE = 2**16


class FeatureEnsembles:
    """The kernels diag(q) L diag(q), for each row q² of `odds`; without it, L alone.

    With w = zq² / (1 + zq²d), the determinant is det(I + Bᵀ diag(w) B) times that of 1 + zq²d.
    """

    def __init__(self, B: FloatArray, d: FloatArray, odds: FloatArray | None = None) -> None:
        self.n_items = len(d)
        self._B, self._d = B, d
        self._odds = np.ones((1, 1)) if odds is None else odds

    def _chunks(self) -> list[slice]:
        height = max(ENTRIES_AT_ONCE // max(self._w[..., 0].size * self._B.shape[1], 1), 64)
        return [slice(first, first + height) for first in range(0, self.n_items, height)]

    def log_dets(self, nodes: NDArray[Any]) -> NDArray[Any]:
        scales = nodes[:, :, None] * self._odds[:, None, :]
        own = scales * self._d
        self._w = scales / (1 + own)
        rank, w = self._B.shape[1], self._w.reshape(-1, self.n_items).T
        grams = np.zeros((rank, w.shape[1] * rank), w.dtype)
        for rows in self._chunks():
            weighted = np.multiply(w[rows, :, None], self._B[rows, None, :], order="C")
            grams += _real_times(self._B[rows].T, weighted.reshape(len(weighted), -1))
        self._cores = grams.reshape(rank, w.shape[1], rank).swapaxes(0, 1) + np.eye(rank)
        phases, logs = np.linalg.slogdet(self._cores)
        totals: NDArray[Any] = _log1p(own).sum(axis=2)
        totals += (logs + np.log(phases)).reshape(totals.shape)
        return totals

    def gradient(self, weights: NDArray[Any]) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Of the real part of the weighted sum of the last `log_dets`: in B, d and log q²."""
        rank, w = self._B.shape[1], self._w.reshape(-1, self.n_items).T
        inverses = np.linalg.inv(self._cores).swapaxes(0, 1).reshape(rank, w.shape[1] * rank)
        weighted = w * weights.ravel()
        in_B, forms = np.empty(self._B.shape), np.empty(w.shape, w.dtype)
        for rows in self._chunks():
            B = self._B[rows]
            solved = _real_times(B, np.ascontiguousarray(inverses))
            solved = solved.reshape(len(B), w.shape[1], rank)
            forms[rows] = np.einsum("inr,ir->in", solved, B)
            in_B[rows] = 2 * np.einsum("in,inr->ir", weighted[rows], solved).real
        unexplained = 1 - w * forms
        in_odds = (weighted * (forms + self._d[:, None] * unexplained)).real
        in_d = (weighted * unexplained).real.sum(axis=1)
        return in_B, in_d, in_odds.T.reshape(self._w.shape).sum(axis=1)

    def own_chances(self, rows: Positions) -> NDArray[Any]:
        """At each of the last nodes, the diagonal of the K that d alone would give."""
        return np.asarray(self._w.reshape(-1, self.n_items)[:, rows] * self._d[rows])

    def marginal_kernels(self, rows: Positions, basis: FloatArray | None) -> Iterator[NDArray[Any]]:
        """I − (I + zL)⁻¹ on these rows, at each of the last nodes, for one kernel.

        With a `basis`, there is no B, and d holds the eigenvalues that go with its columns.
        """
        for w, core in zip(self._w[0], self._cores, strict=True):
            if basis is not None:
                yield basis[rows] * (w * self._d) @ basis[rows].T
                continue
            own, B = w[rows] * self._d[rows], self._B[rows]
            scaled = B * np.sqrt(w[rows] * (1 - own))[:, None]
            yield np.diag(own) + scaled @ np.linalg.solve(core, scaled.T)


def _real_times(real: FloatArray, other: NDArray[Any]) -> NDArray[Any]:
    """Half the work of a complex product."""
    product: NDArray[Any] = real @ other.view(np.float64)
    return product.view(other.dtype) if product.size else product.astype(other.dtype)


def _log1p(x: NDArray[Any]) -> NDArray[Any]:
    """NumPy's complex logarithm is several times slower than its two real parts."""
    if not np.iscomplexobj(x):
        return np.asarray(np.log1p(x))
    return np.asarray(np.log(np.abs(1 + x)) + 1j * np.arctan2(x.imag, 1 + x.real))
