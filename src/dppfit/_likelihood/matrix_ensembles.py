"""det(I + zL) and its gradient for the kernels L = diag(q) S diag(q) of one matrix S."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dppfit._typing import FloatArray


class MatrixEnsembles:
    """One kernel for each row q² of `odds`."""

    def __init__(self, S: FloatArray, odds: FloatArray) -> None:
        self.n_items = len(S)
        self._roots = np.sqrt(odds)
        eigenvalues, self._vectors = np.linalg.eigh(
            self._roots[:, :, None] * S * self._roots[:, None, :]
        )
        self._eigenvalues = eigenvalues.clip(0)[:, None, :]

    def log_dets(self, nodes: NDArray[Any]) -> NDArray[Any]:
        self._nodes = nodes[:, :, None]
        return np.asarray(np.log1p(self._nodes * self._eigenvalues).sum(axis=2))

    def gradient(self, weights: NDArray[Any]) -> tuple[FloatArray, FloatArray]:
        """Of the real part of the weighted sum of the last `log_dets`: in S and in log q²."""
        slopes = weights[:, None, :] @ (self._nodes / (1 + self._nodes * self._eigenvalues))
        in_odds = np.vecdot(self._vectors**2, slopes.real * self._eigenvalues)
        scaled = self._vectors * self._roots[:, :, None]
        return np.tensordot(scaled * slopes.real, scaled, ((0, 2), (0, 2))), in_odds
