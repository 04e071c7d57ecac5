"""A DPP whose qualities depend on covariates."""

from __future__ import annotations

from typing import Any

import numpy as np

from dppfit._data.covariates import read_row
from dppfit._kernels.covariates import CovariateKernel
from dppfit._models.dpp import DPP
from dppfit._typing import FloatArray


class CovariateDPP(DPP, law=CovariateKernel):
    """The `model` of a fit with covariates: the `DPP` at their mean, which also knows the others.

    At the covariates z, item i has log qᵢ² = aᵢ + bᵢ·z, and L = diag(q) S diag(q). A saved file
    keeps all of that.
    """

    _law: CovariateKernel

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("a CovariateDPP is made by dppfit.fit(data, covariates=...)")

    @property
    def covariate_names(self) -> list[str]:
        """With a name such as "soil[peat]" for each level of a category but the first."""
        return self._law.encoding.names

    @property
    def coefficients(self) -> FloatArray:
        """b, with a row for each item and a column for each of `covariate_names`."""
        return self._law.slopes

    @property
    def intercepts(self) -> FloatArray:
        """a, the log q² where every covariate is zero; −inf for an item that is never drawn."""
        return self._law.log_odds(np.zeros(len(self._law.centre)))

    def model_at(self, z: Any) -> DPP:
        """The `DPP` at one row of covariates: numbers in order, or a Series or mapping by label."""
        return DPP._from_kernel(self._law.at(read_row(z, self._law.encoding, "z")), self._items)
