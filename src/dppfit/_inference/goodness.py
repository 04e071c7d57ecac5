"""Tests whether the data could have come from a DPP of the fitted family."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dppfit._checks import integer, seed_from
from dppfit._estimation import FitOptions, estimate
from dppfit._inference import deviance, pair_test
from dppfit._inference.bootstrap import Bootstrap
from dppfit._inference.fitted import Fitted
from dppfit._runtime.distribute import check_executor
from dppfit._runtime.threads import check_threads
from dppfit._typing import Seed

if TYPE_CHECKING:
    from concurrent.futures import Executor

MAX_REPLICATES = 10**6
# Slight attraction among all items hides in a table, but not in the variance of the size. That
# test gets this share of the false alarms, and speaks only when it is clear.
ATTRACTION_SHARE = 0.05
LARGEST_ALARM = 0.01


@dataclass(frozen=True)
class GoodnessOfFit:
    """The result of `FitResult.goodness_of_fit`.

    Attributes
    ----------
    statistic : float
        The deviance G² of the table of counts, or for the test of pairs the worst of four
        measures of misfit, in standard deviations.
    pvalue : float
        Small values speak against the model.
    method : str
        What gave `pvalue`: ``"chi-squared"``, ``"bootstrap"``, ``"pairs"``, or ``"attraction"``
        if the sets' sizes vary more than any DPP allows.
    n_replicates : int
        How many data sets were simulated.

    Examples
    --------
    >>> attracting = dppfit.Samples.from_table([400, 100, 100, 400])
    >>> test = dppfit.fit(attracting).goodness_of_fit()
    >>> round(test.statistic), test.pvalue < 1e-6
    (385, True)
    """

    statistic: float
    pvalue: float
    method: str
    n_replicates: int


def goodness_of_fit(
    fitted: Fitted,
    replicates: int | None,
    rng: Seed,
    threads: int | None,
    executor: Executor | None,
) -> GoodnessOfFit:
    if replicates is not None and integer(replicates, "replicates", 19) > MAX_REPLICATES:
        raise ValueError(f"replicates is limited to {MAX_REPLICATES:,}; got {replicates:,}")
    check_executor(executor)
    seed = 0 if rng is None else seed_from(rng)
    bootstrap = Bootstrap(replicates, seed, check_threads(threads), executor)
    fitted = _at_maximum(fitted, threads)
    model = fitted.estimate.to_model(fitted.samples._items)
    assert model is not None
    law = model.given_nonempty() if fitted.options.nonempty else model
    found = deviance.run(fitted, law, bootstrap) or pair_test.run(fitted.samples, law, bootstrap)
    test = GoodnessOfFit(*found)
    alarm = pair_test.attraction_pvalue(fitted.samples) / ATTRACTION_SHARE
    if alarm < min(test.pvalue, LARGEST_ALARM):
        return replace(test, pvalue=alarm, method="attraction")
    return test


def _at_maximum(fitted: Fitted, threads: int | None) -> Fitted:
    """The family is on trial, not the estimator, so a poor or shrunken estimate is replaced."""
    samples, options, _ = fitted
    if fitted.has_blocks:
        return fitted
    plain = FitOptions(rank=options.rank, nonempty=options.nonempty, seed=options.seed)
    if options.method == "mle" and fitted.is_maximum:
        return fitted._replace(options=plain)
    return Fitted(samples, plain, estimate(samples, plain, threads))
