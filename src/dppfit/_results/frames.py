"""Results as pandas tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dppfit._checks import check_kernel_name
from dppfit._inference import Fitted, intervals
from dppfit._inference.pairs import Pairs

if TYPE_CHECKING:
    from pandas import DataFrame


def frame(columns: Mapping[str, Any]) -> DataFrame:
    import pandas

    return pandas.DataFrame(dict(columns))


def pairs_frame(fitted: Fitted, pairs: Pairs) -> DataFrame:
    take = fitted.samples._items.take
    return frame(pairs._asdict() | {"first": take(pairs.first), "second": take(pairs.second)})


def estimates_frame(
    fitted: Fitted, level: float | None, kernel: str | None, threads: int | None
) -> DataFrame:
    model, groups, take = fitted.model, fitted.groups, fitted.samples._items.take
    if kernel is None and groups is None and model._has_features:
        values = np.column_stack([model.diagonal, model.features])
        names = ["diagonal", *(f"feature {j}" for j in range(values.shape[1] - 1))]
        rows = np.arange(model.n_items).repeat(len(names))
        columns = {"first": take(rows), "second": names * model.n_items, "estimate": values.ravel()}
        return frame({"kernel": "L", **columns, "low": np.nan, "high": np.nan})
    if kernel is None:
        kernel = "L" if model._law.has_ensemble() else "K"
    check_kernel_name(kernel)
    block_on = model._law.L_on if kernel == "L" else model._law.K_on
    pieces = []
    for rows in map(np.sort, groups or [np.arange(model.n_items)]):
        i, j = np.triu_indices(len(rows))
        pieces.append((rows[i], rows[j], block_on(rows)[i, j]))
    first, second, estimates = map(np.concatenate, zip(*pieces, strict=True))
    low = high = np.full(len(first), np.nan)
    if level is not None and fitted.has_error_bars:
        is_whole = groups is not None and len(groups) == 1
        entries = None if is_whole else list(zip(take(first), take(second), strict=True))
        ends = intervals(fitted, level, kernel, entries, "profile", threads)
        low, high = (end[first, second] if is_whole else end for end in ends)
    columns = {"first": take(first), "second": take(second), "estimate": estimates}
    return frame({"kernel": kernel, **columns, "low": low, "high": high})
