"""Covariances and standard errors, from the observed information."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from dpp_ext.inference.covariance import covariance_root, table_variances
from dppfit._checks import check_kernel_name
from dppfit._estimation import Estimates, FitOptions
from dppfit._inference import blocks
from dppfit._inference.fitted import (
    Fitted,
    are_maxima,
    require_ensemble,
    require_maximum,
    symmetric,
    upper_triangle,
)
from dppfit._likelihood import MAX_HESSIAN_ITEMS, prepare
from dppfit._likelihood.engines import cheaper_engine
from dppfit._runtime.threads import blas_for, interruptible
from dppfit._typing import FloatArray

T = TypeVar("T")

# Up to here a covariance takes under a second, unless there are very many distinct sets.
LARGEST_BRIEF = 16


def check_request(fitted: Fitted, kernel: str) -> None:
    check_kernel_name(kernel)
    require_maximum(fitted)
    if kernel == "L":
        require_ensemble(fitted)


def covariance(fitted: Fitted, kernel: str) -> FloatArray:
    check_request(fitted, kernel)
    _check_size(fitted)
    if fitted.has_blocks:
        return blocks.covariance(fitted, kernel)
    root = _root(fitted, kernel)
    return _interruptibly(lambda: root.T @ root, fitted)


def std_errors(fitted: Fitted, kernel: str) -> FloatArray:
    check_request(fitted, kernel)
    if fitted.has_blocks:
        return blocks.std_errors(fitted, kernel)
    _check_size(fitted)
    root = _root(fitted, kernel)
    return symmetric(np.sqrt(np.einsum("ij,ij->j", root, root)), fitted.samples.n_items)


def _check_size(fitted: Fitted) -> None:
    if fitted.samples.n_items > MAX_HESSIAN_ITEMS:
        raise ValueError(
            f"a covariance matrix is limited to {MAX_HESSIAN_ITEMS} items, and there are "
            f"{fitted.samples.n_items:,}; conf_int(entries=...) gives intervals without one"
        )


def _root(fitted: Fitted, kernel: str) -> FloatArray:
    samples, outcome = fitted.samples, fitted.estimate.outcome
    prepared = prepare(samples, cheaper_engine(samples, "hessian"))
    arguments = (
        fitted.K,
        outcome.n_zeros,
        outcome.n_ones,
        fitted.options.condition.code,
        kernel == "L",
    )
    return _interruptibly(lambda: covariance_root(prepared, *arguments), fitted)


def _interruptibly(work: Callable[[], T], fitted: Fitted) -> T:
    n_items = fitted.samples.n_items
    with blas_for(n_items * (n_items + 1) // 2):
        return interruptible(math.inf if n_items > LARGEST_BRIEF else 0, work)


def table_std_errors(
    tables: FloatArray, estimates: Estimates, options: FitOptions, kernel: str = "L"
) -> FloatArray:
    """m by N by N; NaN for a table whose estimate has none."""
    check_kernel_name(kernel)
    outcomes, n_items = estimates.outcomes, estimates.K.shape[1]
    usable = are_maxima(outcomes["stop"], options)
    if options.method == "closed-form":
        usable &= (outcomes["n_ones"] == 0) | (kernel == "K")
        errors = np.full(estimates.K.shape, np.nan)
        errors[usable] = blocks.table_std_errors(tables[usable], estimates.K[usable], kernel)
        return errors
    n_zeros = np.where(usable, outcomes["n_zeros"], np.intc(-1))
    with blas_for(len(upper_triangle(n_items))):
        variances = table_variances(
            tables, estimates.K, n_zeros, outcomes["n_ones"], options.condition.code, kernel == "L"
        )
    return symmetric(np.sqrt(variances, out=variances), n_items)
