"""Turns whatever is passed as data into `Samples`, on a model's items if there is a model."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dppfit._data import frames, inputs, packed
from dppfit._data.items import Items
from dppfit._data.samples import Samples
from dppfit._typing import BoolArray

if TYPE_CHECKING:
    from scipy.sparse import sparray, spmatrix

Data: TypeAlias = "Samples | Iterable[Any] | sparray[Any, Any] | spmatrix[Any]"


def as_samples(data: Data, items: Items | None = None) -> Samples:
    """Labelled data is matched to `items` by label, and bare columns or bits by position."""
    if not isinstance(data, Samples):
        data = _converted(data, items)
    if items is None or data._items is items:
        return data
    if data._is_positional and data.n_items != len(items):
        raise ValueError(
            f"the data has {data.n_items} items, but the model has {len(items)}; "
            "give it one column for each of the model's items, or label its columns"
        )
    if data._is_positional or data._items == items:
        same = copy.copy(data)
        same._items, same._sets, same._merged = items, data._sets, data._merged
        same._is_positional = data._is_positional and items.is_numbered
        return same
    return _matched_by_label(data, items)


def _converted(data: Any, items: Items | None) -> Samples:
    if isinstance(data, str | bytes | os.PathLike):
        raise TypeError("data must hold the sets themselves; read a file with read_samples(path)")
    if (listed := frames.listed_sets(data)) is not None:
        return Samples.from_sets(listed, items)
    if frames.is_frame(data) or inputs.is_sparse(data):
        return Samples.from_indicator(data)
    if hasattr(data, "__array__"):
        array = np.asanyarray(data)
        # A column of lists, as from groupby, holds sets.
        if array.ndim != 1 or array.dtype != object:
            return Samples.from_indicator(array)
    elif isinstance(data, list | tuple) and data and isinstance(data[0], int | float | np.number):
        raise TypeError(
            "data is a flat list of numbers. Counts of all 2^N subsets go to Samples.from_table; "
            "a list of sets is nested, such as [[0, 2], [1]]"
        )
    return Samples.from_sets(data, items)


def _matched_by_label(data: Samples, items: Items) -> Samples:
    sets = data._packed()
    used = packed.used_items(sets, data.n_items)
    labels = data._items.take(used).tolist()
    rows = np.zeros(data.n_items, dtype=np.int32)
    rows[used] = items.positions(items.from_text(labels), "the data")
    return Samples._from_packed(packed.renumbered(sets, rows), items)


def unknown_items(data: Samples, items: Items) -> BoolArray:
    """Which of the items of data from a file occur in a set, but are not among `items`."""
    used = packed.used_items(data._packed(), data.n_items)
    labels = items.from_text(data._items.take(used).tolist())
    is_unknown = np.zeros(data.n_items, bool)
    is_unknown[used] = [label not in items for label in labels]
    return is_unknown
