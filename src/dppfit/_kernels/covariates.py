"""L = diag(q) S diag(q), where log q² is linear in covariates. As a kernel, it is that at their
mean."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from dppfit._data.covariates import Encoding
from dppfit._kernels.features import FeatureKernel
from dppfit._kernels.law import Law
from dppfit._kernels.saved import Saved, is_small, loader, require
from dppfit._runtime.lazy import read_only
from dppfit._typing import FloatArray

# Beyond these log odds an item is certain, to rounding.
LARGEST_LOG_ODDS = 36


class CovariateKernel(FeatureKernel):
    """`levels` are the log odds at `centre`; −inf for an item that is never drawn."""

    def __init__(
        self,
        similarity: FeatureKernel,
        levels: FloatArray,
        slopes: FloatArray,
        centre: FloatArray,
        encoding: Encoding,
    ) -> None:
        self.similarity, self.levels, self.slopes = similarity, levels, read_only(slopes)
        self.centre, self.encoding = read_only(centre), encoding
        super().__init__(*self.at(centre).as_features())

    def log_odds(self, rows: FloatArray) -> FloatArray:
        """For one row of covariates, or a stack."""
        return np.asarray(self.levels + (rows - self.centre) @ self.slopes.T)

    def at(self, row: FloatArray) -> FeatureKernel:
        return self.with_log_odds(self.log_odds(row))

    def with_log_odds(self, log_odds: FloatArray) -> FeatureKernel:
        return self.similarity.with_quality(np.exp(log_odds.clip(max=LARGEST_LOG_ODDS) / 2))

    def scaled(self, log_scale: float) -> CovariateKernel:
        levels = self.levels + log_scale
        return CovariateKernel(self.similarity, levels, self.slopes, self.centre, self.encoding)

    def saved(self) -> Saved:
        arrays = {"levels": self.levels, "slopes": self.slopes, "centre": self.centre}
        return Saved(
            "covariates", {**arrays, "encoding": self.encoding.to_array()}, [self.similarity]
        )


@loader("covariates", encoding="u1")
def _load(
    similarity: Law,
    /,
    levels: FloatArray,
    slopes: FloatArray,
    centre: FloatArray,
    encoding: NDArray[np.uint8],
) -> Law:
    if not isinstance(similarity, FeatureKernel):
        raise ValueError("its similarity is not held as features")
    B, d = similarity.as_features()
    known, n_items = Encoding.from_array(encoding), similarity.n_items
    shapes = (n_items,), (n_items, len(known.names)), (len(known.names),)
    require((levels.shape, slopes.shape, centre.shape) == shapes, "its arrays do not fit together")
    require(is_small(np.vecdot(B, B) + d - 1), "its similarity does not have a unit diagonal")
    is_finite = np.isfinite(slopes).all() and np.isfinite(centre).all() and (levels < np.inf).all()
    require(is_finite, "its coefficients are not finite")
    return CovariateKernel(similarity, levels, slopes, centre, known)
