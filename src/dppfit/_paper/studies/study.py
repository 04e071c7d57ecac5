"""The result of `simulate`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dppfit._alignment import frobenius
from dppfit._checks import integer
from dppfit._data import Samples
from dppfit._fitting.conditions import ANY_SET
from dppfit._fitting.estimate import CONVERGED
from dppfit._models import DPP
from dppfit._paper.studies import normality
from dppfit._paper.studies.coverage import covered_entries, seconds_for_intervals
from dppfit._paper.studies.design import Design, Workers
from dppfit._results.report import Summary, Table
from dppfit._runtime.threads import check_threads
from dppfit._typing import BoolArray, FloatArray

if TYPE_CHECKING:
    from concurrent.futures import Executor

# Whitening takes the eigenvectors of a matrix with N(N + 1)/2 rows.
MAX_WHITENED_ITEMS = 50


class Study:
    """The estimates of a Monte Carlo study, and what they show. Made by `simulate`.

    The first axis of every array is the sample size. All but the estimates is computed on first
    use. A replicate with no estimate (no L exists, or the method diverged) is never dropped: it
    is counted in `n_missing`, and has an infinite error.

    Attributes
    ----------
    model : DPP
        The truth.
    sizes : ndarray
    estimates : ndarray, shape (len(sizes), replicates, N, N)
        Aligned to the truth as by `align` with ``exact=False``; NaN where there is none.

    Examples
    --------
    >>> study = dppfit.simulate(dppfit.DPP(L=np.diag([7, 5, 9])), [300, 30_000], 1000, rng=0)
    >>> (study.n_missing > 0).tolist()
    [True, False]
    """

    def __init__(
        self,
        model: DPP,
        designs: Sequence[Design],
        estimates: FloatArray,
        outcomes: NDArray[np.void],
        threads: int | None,
    ) -> None:
        self.model = model
        self.sizes = np.array([design.size for design in designs])
        self.estimates = estimates
        self._designs = designs
        self._outcomes = outcomes
        self._threads = threads
        estimates.flags.writeable = outcomes.flags.writeable = False

    def __repr__(self) -> str:
        return (
            f"<Study of {self._designs[0].options.method!r}: {self.replicates:,} replicates at "
            f"each of {len(self.sizes)} sizes, {self.n_missing.sum():,} with no estimate>"
        )

    @property
    def replicates(self) -> int:
        """The number of data sets of each size."""
        return int(self.estimates.shape[1])

    @property
    def log_likelihood(self) -> FloatArray:
        """Each fit's mean per sample, in nats."""
        return np.asarray(self._outcomes["value"])

    @property
    def converged(self) -> BoolArray:
        """For each fit, as `FitResult.converged`."""
        return np.isin(self._outcomes["stop"], CONVERGED)

    @property
    def n_missing(self) -> NDArray[np.intp]:
        """For each size, how many replicates have no estimate."""
        return np.asarray(np.isnan(self.estimates[:, :, 0, 0]).sum(axis=1))

    @cached_property
    def distances(self) -> FloatArray:
        """Each estimate's `distance` from the truth; infinite where there is none."""
        norms = np.array([frobenius(stack - self._designs[0].truth) for stack in self.estimates])
        return np.where(np.isnan(norms), np.inf, norms)

    @property
    def error(self) -> FloatArray:
        """For each size, the median of `distances`."""
        return np.asarray(np.median(self.distances, axis=1))

    @property
    def covariance(self) -> FloatArray:
        """For each size, the p by p covariance of √n(estimate − truth).

        Compare it with ``model.asymptotic_covariance()``. It is infinite at a size where some
        replicate has no estimate.
        """
        found = []
        for place in range(len(self.sizes)):
            errors = self._scaled_errors(place)
            errors -= errors.mean(axis=0)
            found.append(errors.T @ errors / max(self.replicates - 1, 1))
        return np.where(np.isnan(found), np.inf, found)

    def _scaled_errors(self, place: int) -> FloatArray:
        rows, columns = np.triu_indices(self.model.n_items)
        design = self._designs[place]
        errors = self.estimates[place][:, rows, columns] - design.truth[rows, columns]
        return np.asarray(errors * design.size**0.5)

    @cached_property
    def kolmogorov(self) -> FloatArray:
        """For each size, the distance of the estimates from the maximum likelihood's normal limit.

        It is the largest gap between two joint distribution functions, that of the whitened
        √n(estimate − truth) and the standard normal, over 4,096 points. It cannot be expected to
        fall below `kolmogorov_floor`. It is NaN if there is no such limit (the truth is reducible
        or on the boundary), under a condition, and for more than 50 items.
        """
        limit = self._limit_covariance()
        if limit is None:
            return np.full(len(self.sizes), np.nan)
        errors = map(self._scaled_errors, range(len(self.sizes)))
        return np.array(
            [normality.kolmogorov_distance(normality.whitened(e, limit)) for e in errors]
        )

    def _limit_covariance(self) -> FloatArray | None:
        n_items, design = self.model.n_items, self._designs[0]
        is_plain = self.model._law.has_ensemble() and design.options.condition is ANY_SET
        if n_items > MAX_WHITENED_ITEMS or not is_plain:
            return None
        limit = self.model.asymptotic_covariance()
        if design.kernel == "K":
            # dK = (I − K) dL (I − K).
            rest, (i, j) = np.eye(n_items) - design.truth, np.triu_indices(n_items)
            slopes = rest[i][:, i] * rest[j][:, j] + (i != j) * rest[i][:, j] * rest[j][:, i]
            limit = slopes @ limit @ slopes.T
        return limit if np.isfinite(limit).all() and np.linalg.eigvalsh(limit)[0] > 0 else None

    @cached_property
    def kolmogorov_floor(self) -> float:
        """The `kolmogorov` distance that as many exactly normal estimates typically have."""
        n_items = self.model.n_items
        if n_items > MAX_WHITENED_ITEMS:
            return np.nan
        return normality.monte_carlo_floor(self.replicates, n_items * (n_items + 1) // 2)

    @cached_property
    def coverage(self) -> FloatArray:
        """For each size and entry, how often the default 95% interval holds the truth.

        This costs far more than the study did; `interval_coverage` has the options.
        """
        return self.interval_coverage()

    def interval_coverage(
        self,
        level: float = 0.95,
        method: str = "profile",
        *,
        replicates: int | None = None,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> FloatArray:
        """The share of replicates whose `FitResult.conf_int` holds the truth.

        Parameters
        ----------
        level, method
            As for `FitResult.conf_int`.
        replicates : int, optional
            Use only the first so many.
        threads, executor, progress
            As for `simulate`.

        Returns
        -------
        ndarray, shape (len(sizes), N, N)
            A replicate with no interval counts as a miss. NaN where none has one.

        Examples
        --------
        >>> study = dppfit.simulate(dppfit.DPP(L=[[1, 1], [1, 2]]), 30_000, 2000, rng=0)
        >>> bool(abs(study.interval_coverage(0.9, "wald") - 0.9).max() < 0.03)
        True
        """
        count = self.replicates
        if replicates is not None:
            count = min(integer(replicates, "replicates", 1), count)
        exists, holds = np.empty((2, *self.estimates[:, :count].shape), bool)

        def collect(place: int, run: slice, found: tuple[BoolArray, BoolArray]) -> None:
            exists[place, run], holds[place, run] = found

        work = partial(covered_entries, true_K=self.model.K, level=level, method=method)
        workers = Workers(check_threads(threads) or self._threads, executor, progress)
        seconds = seconds_for_intervals(self.model.n_items, method)
        workers.run(work, self._designs, count, collect, seconds)
        return np.where(exists.any(axis=1), holds.mean(axis=1), np.nan)

    def data(self, size_index: int, replicate: int) -> Samples:
        """The data set behind ``estimates[size_index, replicate]``, drawn again.

        Examples
        --------
        >>> len(dppfit.simulate(dppfit.DPP(L=np.eye(2)), [10, 20], 5).data(1, 4))
        20
        """
        return self._designs[size_index].samples(
            range(self.replicates)[replicate], self.model._items
        )

    def summary(self, coverage: bool = False) -> Summary:
        """A row for each size; with `coverage`, also that of the entry covered least often.

        Examples
        --------
        >>> "median error" in dppfit.simulate(dppfit.DPP(L=[[1]]), 100, 10).summary()
        True
        """
        kernel = self._designs[0].kernel
        columns = {
            "n": [f"{size:,}" for size in self.sizes],
            "converged": [f"{count:,}" for count in self.converged.sum(axis=1)],
            f"no {kernel}": [f"{count:,}" for count in self.n_missing],
            "median error": [f"{error:.3g}" for error in self.error],
        }
        note = "There is no Kolmogorov distance, for want of a normal limit to compare with."
        if np.isfinite(self.kolmogorov).all():
            columns["Kolmogorov"] = [f"{gap:.3f}" for gap in self.kolmogorov]
            note = f"Exactly normal estimates would show about {self.kolmogorov_floor:.3f}."
        if coverage:
            columns["coverage"] = [f"{share:.3f}" for share in self.coverage.min(axis=(1, 2))]
        method = self._designs[0].options.method
        title = f"Estimates of {kernel} by {method!r}, from {self.replicates:,} data sets a size"
        rows = list(zip(*columns.values(), strict=True))
        return Summary._of([Table(title, list(columns), rows, 0), note])
