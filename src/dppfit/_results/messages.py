"""Says in words how a fit ended."""

from __future__ import annotations

import math

from dppfit._fitting.estimate import Outcome, Stop
from dppfit._inference.fitted import Fitted
from dppfit._results.report import counted
from dppfit._runtime.wording import option

_ENDINGS = {
    Stop.LOCAL_MAXIMUM: "A local maximum: the first- and second-order conditions hold.",
    Stop.STATIONARY: "A stationary point: the first-order conditions for a maximum hold.",
    Stop.BELOW_NOISE: (
        "Converged in effect: further steps gain far less than the noise of the data, though the "
        "slopes are not quite zero."
    ),
    Stop.STEP_LIMIT: "Not converged: it reached the limit on steps; raise {max_iter}.",
    Stop.STALLED: "Not converged: no step gains, yet the optimality conditions do not hold.",
    Stop.BAD_DATA: (
        "Not fitted: a table needs finite weights, none negative and some positive, and with "
        "{nonempty} none on the empty set."
    ),
    Stop.COMPUTED: "The formula gave a valid kernel.",
    Stop.SADDLE: "Not converged: it ended on a saddle point, not on a maximum.",
    Stop.DIVERGED: "Not converged: it diverged; raw_estimate holds its last matrix.",
    Stop.INVALID: (
        "Not converged: the estimate is not a valid kernel. raw_estimate holds it, and the "
        "model and its log-likelihood are those of the nearest valid one."
    ),
}
_METHODS_OWN_ENDINGS = {
    ("sgd", Stop.STEP_LIMIT): (
        "Not converged: it took all its steps and ended on a valid kernel, but steps of a fixed "
        "size never settle on a maximum."
    ),
    ("frequency", Stop.DIVERGED): (
        "Not fitted: the formula divides by the frequency of the empty set, which is 0."
    ),
}


def ending(stop: Stop, method: str = "mle") -> str:
    text = _METHODS_OWN_ENDINGS.get((method, stop), _ENDINGS[stop])
    return text.format(max_iter=option("max_iter"), nonempty=option("nonempty", True))


def describe(fitted: Fitted) -> str:
    outcome, options, n_items = fitted.estimate.outcome, fitted.options, fitted.samples.n_items
    stop = Stop(outcome.stop)
    sentences = [ending(stop, options.method)]
    boundary = []
    if outcome.n_zeros:
        boundary.append(f"rank {n_items - outcome.n_zeros} of {n_items}")
    if outcome.n_ones:
        ones = "an eigenvalue" if outcome.n_ones == 1 else f"{outcome.n_ones} eigenvalues"
        boundary.append(f"{ones} 1, so no L exists")
    if boundary:
        sentences.append(f"It lies on the boundary: K has {' and '.join(boundary)}.")
    if options.method == "mle" and outcome.n_fits:
        # There are no signs to search with two items, or where K or I − K has rank one.
        largest = max(map(len, fitted.groups or ()), default=n_items)
        has_signs = largest > 2 and n_items - max(outcome.n_zeros, outcome.n_ones) > 1
        sentences.append(_search(outcome, options.effort, has_signs))
    return " ".join(sentences)


def _search(outcome: Outcome, effort: float, has_signs: bool) -> str:
    if outcome.n_best > 1 or not has_signs:
        return (
            f"It is the best of {counted(outcome.n_fits, 'local fit')}, {outcome.n_best} of which "
            "ended there; no search can prove a maximum global."
        )
    how = "It comes from one local fit"
    if outcome.n_fits > 1:
        how = f"Its value came only once in {outcome.n_fits:,} local fits"
    return (
        f"{how}, so the search has not settled, and a better maximum may well exist; "
        f"{option('effort', math.ceil(10 * effort))} searches longer."
    )
