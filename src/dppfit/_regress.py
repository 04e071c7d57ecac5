"""`regress`: choice among candidates that change."""

from __future__ import annotations

import warnings
from typing import Any

from dppfit._data import Items
from dppfit._data.candidates import Candidates
from dppfit._data.covariates import read_covariates
from dppfit._families import choice
from dppfit._families.choice_data import ChoiceData
from dppfit._fit import ConvergenceWarning
from dppfit._fitting.options import check_options
from dppfit._results.choice import RegressResult
from dppfit._runtime.threads import check_threads, single_blas_thread


def regress(
    chosen: Any,
    covariates: Any,
    groups: Any,
    *,
    points: Any = None,
    given_size: bool = False,
    nonempty: bool = False,
    max_iter: int | None = None,
    threads: int | None = None,
) -> RegressResult:
    """Fit how sets are chosen from groups of candidates, each group with candidates of its own.

    A candidate with the covariates x has log q² = x·β, and a group has the DPP of
    L = diag(q) S diag(q). Without `points`, S is the identity: this is then logistic regression,
    or with `given_size` conditional logistic regression.

    Every argument has a row for each candidate, in any order. pandas' rows are matched by index.

    Parameters
    ----------
    chosen : array_like of bool, or of 0 and 1
    covariates : array_like or DataFrame, shape (n, d)
        On any scale. No intercept is added. A column of categories becomes a column of 0 and 1
        for each level but the first, which is kept only if nothing else can be the intercept.
    groups : array_like or DataFrame
        The label of each candidate's group; a frame names it by several columns.
    points : array_like or DataFrame, shape (n, m), optional
        Places, so that near candidates repel: S = (1 − w) I + w exp(−distance² / 2s²).
    given_size : bool
        Take the number chosen from each group as given.
    nonempty : bool
        For data in which a group with nothing chosen cannot be seen.
    max_iter : int, optional
        The steps allowed to one local fit.
    threads : int, optional
        At most this many threads. Results do not depend on it.

    Returns
    -------
    RegressResult

    Warns
    -----
    ConvergenceWarning
        If an estimate is infinite, as under perfect separation. It names the column.

    Examples
    --------
    >>> cheaper = [1, 0] * 4
    >>> chosen = [1, 0, 1, 0, 1, 0, 0, 1]
    >>> result = dppfit.regress(chosen, cheaper, [1, 1, 2, 2, 3, 3, 4, 4], given_size=True)
    >>> np.exp(result.coefficients).round(6)
    array([3.])
    """
    arguments = {"given_size": given_size, "nonempty": nonempty, "max_iter": max_iter}
    options, threads = check_options(Items.coerce(0), "mle", arguments), check_threads(threads)
    if groups is None:
        raise TypeError("groups must name the group of each row, not be None")
    read = read_covariates(covariates, has_intercept=options.given_size)
    candidates = Candidates(covariates, read, groups, points)
    with single_blas_thread:
        is_chosen = candidates.read_chosen(chosen)
        data = ChoiceData(candidates, is_chosen, options.condition.code, threads)
        found = choice.fit(data, points is not None, options)
    result = RegressResult(candidates, data, options, found)
    if not result.converged:
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result
