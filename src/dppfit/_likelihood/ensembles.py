"""Kernels L = diag(d) + BBᵀ as a condition sees them: through det(I + zL) at chosen nodes z."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_ext.low_rank.ensembles import Ensembles
from dppfit._typing import FloatArray, Positions


class FeatureEnsembles(Ensembles):
    """Adds to `log_dets` and `gradient` the marginals at the last nodes, for one kernel."""

    # With a basis, there is no B, and d holds the eigenvalues that go with its columns.
    basis: FloatArray | None = None

    def _weights(self) -> NDArray[Any]:
        """w = zq² / (1 + zq²d), with a row for each node."""
        scales = self._nodes[0, :, None] * (1 if self._odds is None else self._odds[0])
        return np.asarray(scales / (1 + scales * self._d))

    def own_chances(self, rows: Positions) -> NDArray[Any]:
        """The diagonal of the K that d alone would give."""
        return np.asarray(self._weights()[:, rows] * self._d[rows])

    def marginal_kernels(self, rows: Positions) -> Iterator[NDArray[Any]]:
        """I − (I + zL)⁻¹ on these rows."""
        for w in self._weights():
            if (basis := self.basis) is not None:
                yield basis[rows] * (w * self._d) @ basis[rows].T
                continue
            core = np.eye(self._B.shape[1]) + self._B.T * w @ self._B
            own, B = w[rows] * self._d[rows], self._B[rows]
            scaled = B * np.sqrt(w[rows] * (1 - own))[:, None]
            yield np.diag(own) + scaled @ np.linalg.solve(core, scaled.T)
