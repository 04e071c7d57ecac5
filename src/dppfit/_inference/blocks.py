"""Errors and intervals of the closed form, in which each block is a fit of its own.

Entries between blocks are assumed to be zero, not estimated, so they get NaN.
"""

from __future__ import annotations

import numpy as np

from dpp_ext.inference.covariance import covariance_root, table_variances
from dpp_ext.paper.pairs import count_in_tables
from dppfit._data import Samples
from dppfit._estimation import Estimate, FitOptions, Outcome, Stop
from dppfit._inference.fitted import Entries, Fitted, symmetric, upper_triangle, wald_ends
from dppfit._inference.profile import profile_intervals
from dppfit._kernels.blocks import BlockKernel
from dppfit._likelihood import prepare
from dppfit._paper.estimators.blocks import Blocks, as_lists, count_blocks, fit_blocks
from dppfit._paper.estimators.closed_form import choose_blocks, is_auto
from dppfit._typing import FloatArray

# An N by N answer of 200 MB.
MAX_DENSE_ITEMS = 5000


def _blocks_of(fitted: Fitted) -> Blocks:
    law = fitted.estimate.model and fitted.estimate.model._law
    if not isinstance(law, BlockKernel):
        return choose_blocks(fitted.samples, fitted.options.blocks)
    rows, partners = np.arange(law.n_items), law._partners
    return np.column_stack([rows, np.where(partners == rows, -1, partners)])[partners >= rows]


def by_row(fitted: Fitted) -> FitOptions:
    """The options, for tables whose items have no labels."""
    if is_auto(fitted.options.blocks):
        return fitted.options
    return fitted.options._replace(blocks=as_lists(_blocks_of(fitted)))


def _fit_alone(counts: FloatArray, size: int) -> Fitted:
    fit = fit_blocks(counts)
    K = np.array([[fit.first, fit.link], [fit.link, fit.second]])[:size, :size].copy()
    n_zeros = int(fit.n_zeros) - (2 - size)
    outcome = Outcome(float(fit.value), Stop.LOCAL_MAXIMUM, 0, n_zeros, int(fit.n_ones))
    return Fitted(Samples.from_table(counts[: 2 * size]), FitOptions(), Estimate(outcome, K))


def _kernels_and_errors(counts: FloatArray, kernel: str) -> tuple[FloatArray, FloatArray]:
    """Each k by 2 by 2, for 4 by k counts; a single item has a partner that is never seen."""
    fits = fit_blocks(counts)
    K = symmetric(np.column_stack([fits.first, fits.link, fits.second]), 2)
    on_boundary = fits.n_zeros.astype(np.intc), fits.n_ones.astype(np.intc)
    variances = table_variances(counts.T.copy(), K, *on_boundary, False, kernel == "L")
    return K, symmetric(np.sqrt(variances), 2)


def _check_dense(n_items: int) -> None:
    if n_items > MAX_DENSE_ITEMS:
        raise ValueError(
            f"an N by N answer is limited to {MAX_DENSE_ITEMS:,} items, and there are {n_items:,}; "
            "conf_int(entries=...) gives intervals for chosen pairs, with either method"
        )


def _scatter(values: FloatArray, blocks: Blocks, n_items: int) -> FloatArray:
    """From (..., k, 2, 2) to (..., N, N)."""
    dense = np.full((*values.shape[:-3], n_items, n_items), np.nan)
    for a, b in np.ndindex(2, 2):
        exists = blocks[:, max(a, b)] >= 0
        dense[..., blocks[exists, a], blocks[exists, b]] = values[..., exists, a, b]
    return dense


def std_errors(fitted: Fitted, kernel: str) -> FloatArray:
    _check_dense(fitted.samples.n_items)
    blocks = _blocks_of(fitted)
    errors = _kernels_and_errors(count_blocks(fitted.samples, blocks), kernel)[1]
    return _scatter(errors, blocks, fitted.samples.n_items)


def table_std_errors(tables: FloatArray, K: FloatArray, kernel: str) -> FloatArray:
    """The pairing may differ between tables, so each pair serves those in which it is linked."""
    errors = np.full(K.shape, np.nan)
    for i, j in upper_triangle(K.shape[1]).tolist():
        is_linked = K[:, i, j] != 0
        rows = np.flatnonzero(is_linked if i != j else np.count_nonzero(K[:, i], axis=1) <= 1)
        if len(rows):
            block = np.array([[i, j if j != i else -1]])
            own = _kernels_and_errors(count_in_tables(tables[rows], block)[:, :, 0], kernel)[1]
            errors[rows, j, j] = own[:, 1, 1]
            errors[rows, i, j] = errors[rows, j, i] = own[:, 0, 1]
            errors[rows, i, i] = own[:, 0, 0]
    return errors


def covariance(fitted: Fitted, kernel: str) -> FloatArray:
    n_items, blocks = fitted.samples.n_items, _blocks_of(fitted)
    p = n_items * (n_items + 1) // 2
    places = symmetric(np.arange(p, dtype=float), n_items).astype(np.intp)
    result = np.diag(np.full(p, np.nan))
    for block, counts in zip(blocks, count_blocks(fitted.samples, blocks).T, strict=True):
        rows = block[block >= 0]
        samples, _, (outcome, K, *_) = _fit_alone(counts, len(rows))
        assert K is not None
        root = covariance_root(
            prepare(samples), K, outcome.n_zeros, outcome.n_ones, False, kernel == "L"
        )
        own = places[*rows[upper_triangle(len(rows))].T]
        result[np.ix_(own, own)] = root.T @ root
    undetermined = np.isnan(result.diagonal())
    result[undetermined] = result[:, undetermined] = np.nan
    return result


def intervals(
    fitted: Fitted, z: float, kernel: str, entries: Entries | None, method: str
) -> FloatArray:
    n_items, blocks = fitted.samples.n_items, _blocks_of(fitted)
    if entries is None:
        _check_dense(n_items)
        ends = _block_ends(count_blocks(fitted.samples, blocks), blocks, z, kernel, method)
        return _scatter(ends, blocks, n_items)

    blocks = blocks[np.isin(blocks, entries).any(axis=1)]
    ends = _block_ends(count_blocks(fitted.samples, blocks), blocks, z, kernel, method)
    places = np.empty(n_items + 1, np.intp)
    places[blocks.ravel()] = np.arange(blocks.size)
    (block, other), (a, b) = np.divmod(places[entries.T], 2)
    return np.where(block == other, ends[:, block, a, b], np.nan)


def _block_ends(
    counts: FloatArray, blocks: Blocks, z: float, kernel: str, method: str
) -> FloatArray:
    """2 by k by 2 by 2."""
    if method == "wald":
        return wald_ends(*_kernels_and_errors(counts, kernel), z, kernel)
    ends = np.full((2, len(blocks), 2, 2), np.nan)
    for index, size in enumerate((blocks >= 0).sum(axis=1).tolist()):
        own = profile_intervals(_fit_alone(counts[:, index], size), z, kernel, upper_triangle(size))
        ends[:, index, :size, :size] = symmetric(own, size)
    return ends
