"""Checks and packs the forms in which users hold their sets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpp_ext.data.labels import encode_rows
from dpp_ext.data.packed import are_whole, sum_weights
from dppfit import _checks
from dppfit._data import packed
from dppfit._data.items import Items, ItemsLike, is_whole_number, require_present
from dppfit._data.packed import PackedSets
from dppfit._typing import BoolArray, FloatArray

# From here on, a float64 has no room for a fraction.
_LARGEST_COUNT = 2**52


def is_frame(data: object) -> bool:
    return hasattr(data, "columns")


def is_sparse(data: object) -> bool:
    return hasattr(data, "tocsr")


def checked_weights(counts: ArrayLike, name: str = "counts") -> tuple[FloatArray, int | float]:
    """A read-only copy of the counts, and their total, which is an int if they are all whole."""
    are_integers = False
    if type(counts) is np.ndarray and counts.dtype.kind in "iuf":
        weights, are_integers = counts.astype(np.float64), counts.dtype.kind != "f"
    else:
        weights = _checks.real_array(counts, name)[0].copy()
    if weights.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {weights.shape}")
    total = total_of(weights, are_integers)
    if total != total:
        _checks.require_finite(weights, name)
        if weights.min() >= 0:
            raise ValueError(f"the sum of the {name} overflows; scale them down")
        where = weights.argmin()
        raise ValueError(f"{name} cannot be negative, but {name}[{where}] is {weights[where]}")
    weights.setflags(write=False)
    return weights, total


def total_of(weights: FloatArray, are_integers: bool = False) -> int | float:
    total = sum_weights(weights)
    if total < _LARGEST_COUNT:
        return int(total) if are_integers or are_whole(weights) else total
    is_countable = total < 2**63 and np.array_equal(np.floor(weights), weights)
    return int(weights.astype(np.int64).sum()) if is_countable else total


def pack_sets(sets: Iterable[Iterable[Any]], items: ItemsLike) -> tuple[PackedSets, Items]:
    if is_frame(sets) or is_sparse(sets):
        raise TypeError("a DataFrame or sparse matrix is read by Samples.from_indicator")
    if isinstance(sets, str | bytes | Mapping) or not isinstance(sets, Iterable):
        raise TypeError(
            f"sets must be a list of sets of items, such as [[0, 2], [1]], not a "
            f"{type(sets).__name__}; a file is read by read_samples"
        )
    indptr, codes, labels = encode_rows(sets.tolist() if isinstance(sets, np.ndarray) else sets)
    as_given = PackedSets(indptr, codes)
    _refuse_indicator_rows(as_given, labels)
    known = _implied_items(labels) if items is None else Items.coerce(items)
    return packed.renumbered(as_given, known.positions(labels, "a set")), known


def _refuse_indicator_rows(rows: PackedSets, labels: list[Any]) -> None:
    if not (0 < len(labels) <= 2 and set(labels) <= {0, 1}):
        return
    sizes = np.diff(rows.indptr)
    if (sizes != sizes[0]).any():
        return
    has_repeat = sizes[0] > 2 or (sizes[0] == 2 and (rows.indices[::2] == rows.indices[1::2]).any())
    if has_repeat or isinstance(labels[0], bool | np.bool_):
        raise ValueError(
            "these equal-length lists of 0 and 1 look like indicator rows, not sets of items; "
            "pass them to Samples.from_indicator, or remove the repeated items"
        )


def _implied_items(labels: list[Any]) -> Items:
    if all(map(is_whole_number, labels)):
        if min(labels, default=0) < 0:
            raise ValueError(
                f"a set contains the negative item {min(labels)}; integers count from 0, "
                "unless items=[...] lists them as labels"
            )
        return Items.coerce(int(max(labels, default=-1)) + 1)
    if all(type(label) is str for label in labels):
        return Items(sorted(labels))
    require_present(labels, "a set")
    try:
        return Items.coerce(sorted(labels))
    except TypeError as error:
        raise TypeError(f"the labels cannot be sorted ({error}); list them as items=") from None


def pack_indicator(X: Any, items: ItemsLike) -> tuple[PackedSets, Items]:
    if is_frame(X):
        return _pack_frame(X, items)
    if not is_sparse(X):
        is_numeric = type(X) is np.ndarray and X.dtype.kind in "biuf"
        X = X if is_numeric else _checks.real_array(_unmasked(X), "X")[0]
    if X.ndim != 2:
        raise ValueError(
            f"an indicator has one row for each set and one column for each item; got shape "
            f"{X.shape}. Counts of all 2^N subsets go to Samples.from_table, and one set is [items]"
        )
    known = Items.coerce(items, X.shape[1])
    return _pack_sparse(X, known) if is_sparse(X) else packed.from_mask(_mask(X, known)), known


def _unmasked(X: Any) -> Any:
    if hasattr(X, "mask") and hasattr(X, "filled") and np.any(X.mask):
        raise ValueError("X has masked entries; fill each with 0 or 1")
    return X


def _pack_frame(frame: Any, items: ItemsLike) -> tuple[PackedSets, Items]:
    labels = list(frame.columns)
    values = _frame_values(frame)
    if labels == list(range(len(labels))):
        return pack_indicator(values, items)
    sets, columns = pack_indicator(values, labels)
    if items is None:
        return sets, columns
    known = Items.coerce(items, len(columns))
    return packed.renumbered(sets, known.positions(labels, "the DataFrame")), known


def _frame_values(frame: Any) -> Any:
    values = np.asarray(frame)
    if values.dtype.kind in "biuf":
        return values
    mask = np.empty(values.shape, order="F")
    for j, label in enumerate(frame.columns):
        try:
            mask[:, j] = _checks.real_array(values[:, j], "it")[0]
        except TypeError as error:
            raise TypeError(
                f"column {label!r} must hold only 0 and 1 ({error}); "
                "drop it, or make it the index if it names the rows"
            ) from None
    return mask


def _mask(X: Any, items: Items) -> BoolArray:
    mask: BoolArray = X.astype(bool, copy=False)
    if mask is not X and np.count_nonzero(wrong := mask != X):
        row, column = np.unravel_index(wrong.argmax(), X.shape)
        raise _not_binary(X[row, column], int(row), items.labels[column])
    return mask


def _pack_sparse(X: Any, items: Items) -> PackedSets:
    if X.dtype.kind == "c":
        raise TypeError("X is complex, and an indicator holds only 0 and 1")
    rows = X.tocsr(copy=True)
    # Converting canonical columns gives rows that are canonical and in range.
    if not (X.format == "csc" and X.has_canonical_format):
        rows.check_format()
        rows.sum_duplicates()
    if (rows.data != 1).any():
        rows.eliminate_zeros()
        for entry in np.flatnonzero(rows.data != 1)[:1]:
            row = int(np.searchsorted(rows.indptr, entry, side="right")) - 1
            raise _not_binary(rows.data[entry], row, items.labels[rows.indices[entry]])
    return PackedSets(rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False))


def _not_binary(value: object, row: int, label: object) -> ValueError:
    return ValueError(
        f"an indicator holds only 0 and 1, but row {row} has {value} for item {label!r}. "
        "For quantities pass X > 0; for rows that list items use Samples.from_sets"
    )
