"""The maximum likelihood among kernels with blocks of one or two items, (5.8) and (5.15)."""

from __future__ import annotations

from typing import Any

import numpy as np

from dpp_ext.fitting.fitter import OUTCOME
from dpp_ext.paper.pairs import count_in_tables
from dppfit._data import Items, Samples
from dppfit._fitting.estimate import Estimate, Estimates, Outcome, Stop
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem
from dppfit._models import DPP
from dppfit._paper.estimators.blocks import Blocks, count_blocks, fit_blocks, listed_blocks
from dppfit._paper.estimators.pairing import likeliest_blocks
from dppfit._typing import FloatArray, Positions


def accepts(options: FitOptions) -> bool:
    return options.method == "closed-form"


def count_parameters(samples: Samples, options: FitOptions) -> int:
    return samples.n_items + int((choose_blocks(samples, options.blocks)[:, 1] >= 0).sum())


def groups(samples: Samples, options: FitOptions) -> list[Positions]:
    return [block[block >= 0] for block in choose_blocks(samples, options.blocks)]


def is_auto(blocks: Any) -> bool:
    return isinstance(blocks, str) and blocks == "auto"


def choose_blocks(samples: Samples, blocks: Any) -> Blocks:
    return likeliest_blocks(samples) if is_auto(blocks) else listed_blocks(blocks, samples._items)


def check_size(n_items: int, options: FitOptions) -> None:
    """Time and memory are linear in N."""


def fit(problem: Problem) -> Estimate:
    samples = problem.samples
    rows = choose_blocks(samples, problem.options.blocks)
    fits = fit_blocks(count_blocks(samples, rows))
    n_zeros = int(fits.n_zeros.sum()) - (2 * len(rows) - samples.n_items)
    outcome = Outcome(float(fits.value.sum()), Stop.COMPUTED, 0, n_zeros, int(fits.n_ones.sum()))
    is_pair = rows[:, 1] >= 0
    entries = np.array([fits.first, fits.link, fits.link, fits.second]).T
    model = DPP._from_blocks(
        rows[is_pair],
        entries[is_pair].reshape(-1, 2, 2),
        rows[~is_pair, 0],
        fits.first[~is_pair],
        samples._items,
    )
    return Estimate(outcome, model=model)


def fit_tables(tables: FloatArray, options: FitOptions, first: int) -> Estimates:
    blocks, n_items = options.blocks, tables.shape[1].bit_length() - 1
    if not is_auto(blocks):
        return _estimate_alike(tables, n_items, listed_blocks(blocks, Items.coerce(n_items)))
    found = Estimates.empty(len(tables), n_items)
    rows_by_pairing: dict[bytes, list[int]] = {}
    for row, table in enumerate(tables):
        try:
            pairing = likeliest_blocks(Samples.from_table(table)) if table.any() else None
        except ValueError:
            pairing = None
        # A bad table is found out again under any pairing.
        pairing = listed_blocks(None, Items.coerce(n_items)) if pairing is None else pairing
        rows_by_pairing.setdefault(pairing.tobytes(), []).append(row)
    for key, rows in rows_by_pairing.items():
        part = _estimate_alike(tables[rows], n_items, np.frombuffer(key, np.intp).reshape(-1, 2))
        found.outcomes[rows], found.K[rows] = part.outcomes, part.K
    return found


def _estimate_alike(tables: FloatArray, n_items: int, blocks: Blocks) -> Estimates:
    with np.errstate(invalid="ignore", over="ignore"):
        counts = count_in_tables(tables, blocks)
        fits = fit_blocks(counts)
    K = np.zeros((len(tables), n_items, n_items))
    for block, (i, j) in enumerate(blocks.tolist()):
        K[:, i, i] = fits.first[:, block]
        if j >= 0:
            K[:, j, j] = fits.second[:, block]
            K[:, i, j] = K[:, j, i] = fits.link[:, block]
    outcomes = np.array(Outcome(0, Stop.COMPUTED), OUTCOME).repeat(len(tables))
    # Block by block, so that the order of the sum does not depend on the number of tables.
    outcomes["value"] = sum(fits.value.T)
    outcomes["n_zeros"] = sum(fits.n_zeros.T, n_items - 2 * len(blocks))
    outcomes["n_ones"] = sum(fits.n_ones.T)
    if (is_bad := np.isnan(fits.first[:, 0])).any():
        K[is_bad], outcomes[is_bad] = np.nan, (np.nan, Stop.BAD_DATA, 0, 0, 0, 0, 0)
    return Estimates(outcomes, K)
