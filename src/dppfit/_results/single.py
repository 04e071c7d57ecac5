"""The result of one fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from dppfit._data import Samples
from dppfit._estimation import Estimate, FitOptions
from dppfit._estimation.estimate import CONVERGED
from dppfit._models import DPP
from dppfit._results.messages import describe
from dppfit._typing import FloatArray


class FitResult:
    """A fitted DPP, how it was found, and what the data say about its uncertainty.

    Made by `fit`. Everything beyond the estimate itself is computed on first use.

    Kernels D K D, for D a diagonal of signs, are one and the same process. The one reported has
    its strongest links positive: those of the maximum spanning tree of abs(K).

    Examples
    --------
    >>> result = dppfit.fit(dppfit.Samples.from_table([4, 3, 2, 1]))
    >>> result.converged, result.n_samples, round(float(result.L[0, 0]), 6)
    (True, 10, 0.75)
    """

    def __init__(
        self, samples: Samples, options: FitOptions, estimate: Estimate, problem: str = ""
    ) -> None:
        self._samples = samples
        self._options = options
        self._estimate = estimate
        self._problem = problem

    def __repr__(self) -> str:
        return (
            f"<FitResult: {self.n_items:,} items, log_likelihood={self.log_likelihood:.6g}, "
            f"converged={self.converged}>"
        )

    @cached_property
    def model(self) -> DPP:
        """The fitted `DPP`. With ``nonempty=True`` the data follow its `given_nonempty()`."""
        model = self._estimate.to_model(self._samples._items)
        if model is None:
            raise ValueError(f"this fit has no model. {self.message}")
        return model

    @property
    def L(self) -> FloatArray:
        """The fitted L. Raises `ValueError` if K has an eigenvalue 1, so that none exists."""
        return self.model.L

    @property
    def K(self) -> FloatArray:
        """The fitted marginal kernel."""
        if self._estimate.K is None:
            return self.model.K
        K = self._estimate.K.view()
        K.flags.writeable = False
        return K

    @property
    def raw_estimate(self) -> FloatArray | None:
        """The matrix an unguarded method ended on, valid or not: K for "moments", otherwise L."""
        return self._estimate.raw

    @property
    def items(self) -> Sequence[Any]:
        """The labels, in the order of the kernels' rows."""
        return self._samples.items

    @property
    def n_items(self) -> int:
        """N, the number of items."""
        return self._samples.n_items

    @property
    def n_samples(self) -> int | float:
        """The number of sets fitted, or their total weight."""
        return self._samples.n_samples

    @property
    def method(self) -> str:
        """The method that made the estimate."""
        return self._options.method

    @property
    def nonempty(self) -> bool:
        """Whether the likelihood is that given a set that is not empty."""
        return self._options.nonempty

    @property
    def shrinkage(self) -> float:
        """The shrinkage used; with ``shrinkage="cv"``, the one chosen."""
        return self._estimate.shrinkage

    @property
    def log_likelihood(self) -> float:
        """The mean per sample, in nats, without any penalty."""
        return self._estimate.outcome.value

    @property
    def n_iter(self) -> int:
        """The steps taken, over all local fits."""
        return self._estimate.outcome.n_iter

    @property
    def n_local_fits(self) -> int:
        """How many local fits the search made."""
        return self._estimate.outcome.n_fits

    @property
    def n_recurrences(self) -> int:
        """How many of the local fits ended at the best value."""
        return self._estimate.outcome.n_best

    @property
    def converged(self) -> bool:
        """Whether the optimality conditions were checked and hold, or a formula was valid."""
        return self._estimate.outcome.stop in CONVERGED

    @property
    def message(self) -> str:
        """How the fit ended, whether on the boundary, and what was searched."""
        if self._problem:
            return f"Not fitted: {self._problem}"
        return describe(self._estimate, self._options, self.n_items)
