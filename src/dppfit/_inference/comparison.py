"""The likelihood-ratio test of one family within another.

A link of zero is an irregular point, where the statistic is not χ². So its law is simulated from
the smaller fit, with both families fitted again to each data set.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dppfit._data import Samples
from dppfit._estimation import FitOptions, estimate, family_of
from dppfit._inference import covariate_comparison
from dppfit._inference.bootstrap import Bootstrap
from dppfit._inference.deviance import LARGEST_TABLE, MOST_DRAWS
from dppfit._inference.fitted import Fitted
from dppfit._models import Distribution
from dppfit._typing import FloatArray, Positions

REPLICATES = 999
# The bootstrap stops once this many replicates reach the statistic (Besag and Clifford, 1991),
ENOUGH_EXCEEDANCES = 20
# or once those so far put it this far out in their tail.
CLEAR_PVALUE = 1e-4
# Above this many items, a table is drawn only if it has about as few cells as there are sets.
ALWAYS_A_TABLE = 12
# The precision of a fit, in the statistic.
ROUNDING = 1e-3


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    statistic : float
        Twice the gain in total log-likelihood.
    pvalue : float
        Small values speak against the smaller model.
    method : str
        ``"bootstrap"``; or ``"extrapolated bootstrap"`` if the statistic lies so far beyond the
        simulated ones that `pvalue` comes from a curve fitted to them.
    n_replicates : int
        How many data sets were simulated.
    """

    statistic: float
    pvalue: float
    method: str
    n_replicates: int


def compare_fits(null: Fitted, full: Fitted, bootstrap: Bootstrap) -> Comparison:
    _check_comparable(null, full)
    n_samples = null.samples.n_samples
    if n_samples < 2:
        raise ValueError(f"weights count as samples, and these data weigh only {n_samples:g}")
    statistic = 2 * n_samples * max(full.estimate.outcome.value - null.estimate.outcome.value, 0)
    if statistic < ROUNDING:
        return Comparison(statistic, 1.0, "bootstrap", 0)
    arguments: tuple[Any, ...] = null.distribution, round(n_samples), null.options, full.options
    run: Callable[..., FloatArray] = simulate
    if full.options.covariates:
        run, arguments = covariate_comparison.simulate, (null, full)
    replicates = bootstrap.replicates or REPLICATES
    seconds = 1e-6 * null.samples.n_items**4 + 5e-4
    simulated = np.empty(0)
    while len(simulated) < replicates:
        wave = range(len(simulated), min(max(2 * len(simulated), ENOUGH_EXCEEDANCES), replicates))
        simulated = np.append(simulated, bootstrap.run(run, arguments, wave, seconds))
        reached = np.flatnonzero(simulated >= statistic - ROUNDING)
        if bootstrap.replicates is not None:
            continue
        if len(reached) >= ENOUGH_EXCEEDANCES:
            used = int(reached[ENOUGH_EXCEEDANCES - 1]) + 1
            return Comparison(statistic, ENOUGH_EXCEEDANCES / used, "bootstrap", used)
        if not len(reached) and (pvalue := _tail(simulated, statistic)) < CLEAR_PVALUE:
            return Comparison(statistic, pvalue, "extrapolated bootstrap", len(simulated))
    return Comparison(statistic, (1 + len(reached)) / (1 + replicates), "bootstrap", replicates)


def _tail(simulated: FloatArray, statistic: float) -> float:
    """Cube roots of such statistics are nearly normal (Wilson and Hilferty, 1931), and Student's
    law allows for the few replicates. No spread is taken as less than that of one link."""
    from scipy.special import stdtr

    roots, count = np.cbrt(simulated), len(simulated)
    spread = max(float(roots.std(ddof=1)), 0.5 * (1 + simulated.mean()) ** (-1 / 6))
    score = (np.cbrt(statistic) - roots.mean()) / (spread * math.sqrt(1 + 1 / count))
    return float(stdtr(count - 1, -score))


def simulate(
    law: Distribution,
    n_samples: int,
    null: FitOptions,
    full: FitOptions,
    count: int,
    seed: tuple[int, int],
) -> FloatArray:
    rng, gains = np.random.default_rng(seed), []
    n_samples = min(n_samples, MOST_DRAWS)
    largest = max(ALWAYS_A_TABLE, min(n_samples.bit_length(), LARGEST_TABLE))
    chances = law.probabilities() if law.n_items <= largest else None
    for _ in range(count):
        if chances is None:
            samples = law.sample(n_samples, rng=rng, threads=1)
        else:
            table = rng.multinomial(n_samples, chances / chances.sum())
            samples = Samples.from_table(table, law._items)
        smaller, larger = (estimate(samples, one, threads=1).outcome.value for one in (null, full))
        gains.append(max(larger - smaller, 0))
    return np.multiply(2 * n_samples, gains, dtype=float)


def _check_comparable(null: Fitted, full: Fitted) -> None:
    for name, fitted in ("null", null), ("full", full):
        if fitted.options.shrinkage or not fitted.is_maximum:
            raise ValueError(
                f"a likelihood ratio needs two maxima of the plain likelihood, and {name} is not "
                "one; fit it with method='mle' and no shrinkage, and see that it converged"
            )
    pieces: Iterable[tuple[Any, Any]] = zip(
        null.samples._distinct(), full.samples._distinct(), strict=True
    )
    if null.samples._items != full.samples._items or not all(
        np.array_equal(*two) for two in pieces
    ):
        raise ValueError("null and full must be fitted to the same data, with the same items")
    if null.options.condition is not full.options.condition:
        raise ValueError("null and full must have the same nonempty and given_size")
    if not _is_within(null, full) or _is_within(full, null):
        hint = "; swap them" if _is_within(full, null) and not _is_within(null, full) else ""
        raise ValueError(
            f"null must be a smaller family within full, with a lower rank, finer blocks, fewer "
            f"classes or covariates, or symmetric where full is not{hint}. "
            "For other pairs, compare their aic or their scores on held-out sets"
        )


def _is_within(inner: Fitted, outer: Fitted) -> bool:
    (inner_groups, inner_rank), (outer_groups, outer_rank) = _shape(inner), _shape(outer)
    n_meetings = len(np.unique(np.column_stack([inner_groups, outer_groups]), axis=0))
    has_fewer = (inner.estimate.classes or 1) <= (outer.estimate.classes or 1)
    has_fewer &= inner.options.symmetric >= outer.options.symmetric or not inner_rank
    has_fewer &= covariate_comparison.are_within(inner.samples, outer.samples)
    return has_fewer and n_meetings == len(np.unique(inner_groups)) and inner_rank <= outer_rank


def _shape(fitted: Fitted) -> tuple[Positions, float]:
    """Each item's group, and the rank off the diagonal."""
    n_items, rank = fitted.samples.n_items, fitted.options.rank
    numbers = np.arange(n_items) if rank == 0 else np.zeros(n_items, np.intp)
    for rows in family_of(fitted.options).groups(fitted.samples, fitted.options) or ():
        numbers[rows] = rows[0]
    if len(np.unique(numbers)) == n_items:
        return numbers, 0
    return numbers, math.inf if rank is None else rank
