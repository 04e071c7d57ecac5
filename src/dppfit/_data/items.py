"""The labels of the items, and their rows in a kernel."""

from __future__ import annotations

import numbers
import reprlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dppfit import _checks
from dppfit._data.limits import MAX_ITEMS

ItemsLike: TypeAlias = "int | Iterable[Hashable] | Items | None"

# NumPy pads every string of an array to the longest, so long labels are kept as objects.
_LONGEST_PADDED_LABEL = 64


class _ReadOnlyList(list[Any]):
    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("the items cannot be changed; list(items) gives a copy that can")

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _ReadOnlyList, (list(self),)


class Items:
    """N distinct labels in order. Build one with `Items.coerce`."""

    def __init__(self, labels: Sequence[Any]) -> None:
        self.labels: Sequence[Any] = labels if type(labels) is range else _ReadOnlyList(labels)

    @staticmethod
    def coerce(items: ItemsLike, n_items: int | None = None) -> Items:
        """From None, a number of items, or labels; there must be `n_items` if that is given."""
        if items is None:
            return _numbered(n_items or 0)
        if isinstance(items, Items):
            result = items
        elif isinstance(items, numbers.Number):
            result = _numbered(_checks.integer(items, "items"))
        elif isinstance(items, range) and items.start == 0 and items.step == 1:
            result = _numbered(max(items.stop, 0))
        else:
            result = Items(_distinct_labels(items))
        if n_items is not None and len(result) != n_items:
            raise ValueError(f"items names {len(result)} items, but there are {n_items}")
        return result

    @property
    def is_numbered(self) -> bool:
        """Whether no labels were given, so that they are `range(N)`."""
        return type(self.labels) is range

    def __len__(self) -> int:
        return len(self.labels)

    def __contains__(self, label: object) -> bool:
        return self._number(label) is not None if self.is_numbered else label in self._rows

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Items):
            return NotImplemented
        if self.is_numbered == other.is_numbered:
            return self is other or self.labels == other.labels
        return len(self) == len(other) and list(self.labels) == list(other.labels)

    def __hash__(self) -> int:
        return len(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Items, (self.labels,)

    def __repr__(self) -> str:
        return repr(self.labels) if self.is_numbered else reprlib.repr(list(self.labels[:7]))

    def positions(self, labels: Iterable[Any], name: str) -> NDArray[np.intp]:
        """The row of each label; `name` is the argument that an error should blame."""
        listed = plain_labels(labels, name)
        kinds = set(map(type, listed))
        if bool in kinds or np.bool_ in kinds:
            raise TypeError(f"{name} must list items by their labels, not as True and False")
        if kinds == {int} and self.is_numbered and 0 <= min(listed) <= max(listed) < len(self):
            return np.array(listed, dtype=np.intp)
        find = self._number if self.is_numbered else self._rows.get
        try:
            rows = list(map(find, listed))
        except TypeError as error:
            raise TypeError(f"{name} must be a flat list of items: {error}") from None
        if None in rows:
            raise ValueError(self._unknown(listed[rows.index(None)], name))
        return np.array(rows, dtype=np.intp)

    def positions_of_set(self, labels: Iterable[Any], name: str) -> NDArray[np.intp]:
        """`positions` for one set, which must not be a row of an indicator."""
        listed = plain_labels(labels, name)
        is_binary = len(listed) >= min(len(self), 4) and all(
            isinstance(label, int | float) and label in (0, 1) for label in listed
        )
        if is_binary and len(set(listed)) < len(listed):
            raise ValueError(
                f"{name} looks like an indicator row of 0 and 1, not a set of items; list the "
                "items themselves, or remove the repeated ones"
            )
        return self.positions(listed, name)

    def from_text(self, labels: list[Any]) -> list[Any]:
        """A file holds labels as text, so its "7" is the item 7 if no item is text."""
        if not all(isinstance(label, str) for label in labels):
            return labels
        if self.is_numbered:
            return [_number_or_text(label) for label in labels]
        if any(isinstance(label, str) for label in self.labels):
            return labels
        by_text = {str(label): label for label in self.labels}
        return [by_text.get(label, label) for label in labels]

    def take(self, positions: ArrayLike) -> NDArray[Any]:
        """A new array of the labels of these rows."""
        rows = np.array(positions, dtype=np.intp)
        return rows if type(self.labels) is range else self._array[rows]

    @cached_property
    def _rows(self) -> dict[Any, int]:
        return dict(zip(self.labels, range(len(self)), strict=True))

    @cached_property
    def _array(self) -> NDArray[Any]:
        kinds = set(map(type, self.labels))
        is_short_text = kinds == {str} and max(map(len, self.labels)) <= _LONGEST_PADDED_LABEL
        if is_short_text or kinds in ({int}, {float}):
            array = np.array(self.labels)
            if array.tolist() == self.labels:
                return array
        return np.fromiter(self.labels, dtype=object, count=len(self))

    def _number(self, label: Any) -> int | None:
        return int(label) if is_whole_number(label) and 0 <= label < len(self) else None

    def _unknown(self, label: Any, name: str) -> str:
        message = f"{name} contains the unknown item {reprlib.repr(label)}"
        if self.is_numbered:
            known = f"0 to {len(self) - 1}" if len(self) else "none"
            return f"{message}; the {len(self)} items have no labels, only numbers ({known})"
        if str(label) in self._rows:
            return f"{message}; the labels are strings, so write {str(label)!r}"
        return f"{message}; the {len(self)} items are {self!r}"


_FEW_NUMBERED = [Items(range(n)) for n in range(65)]


def _numbered(n_items: int) -> Items:
    if n_items < len(_FEW_NUMBERED):
        return _FEW_NUMBERED[n_items]
    if n_items > MAX_ITEMS:
        raise ValueError(
            f"items numbered up to {n_items - 1} are past the limit of {MAX_ITEMS:,} items; "
            "if the numbers are ids, list those in use as items=[...]"
        )
    return Items(range(n_items))


def is_whole_number(label: object) -> bool:
    if isinstance(label, int | np.integer):
        return True
    return isinstance(label, float | np.floating) and float(label).is_integer()


def _number_or_text(label: str) -> int | str:
    is_plain = label.isdecimal() and len(label) < 19 and str(int(label)) == label
    return int(label) if is_plain else label


def plain_labels(labels: Any, name: str) -> list[Any]:
    """A list of Python's own objects, whichever library holds the labels."""
    listed = labels
    if isinstance(labels, np.ndarray):
        if labels.dtype.kind not in "OMm" or labels.ndim != 1:
            listed = labels.tolist()
    elif type(labels) is not list:
        for method in ("tolist", "to_list", "to_pylist"):
            if hasattr(labels, method):
                listed = getattr(labels, method)()
                break
    if isinstance(listed, str | bytes) or not isinstance(listed, Iterable):
        raise TypeError(f"{name} must be a list of items, such as [{reprlib.repr(listed)}]")
    listed = list(listed)
    return listed if set(map(type, listed)) <= {str, int} else list(map(_plain, listed))


def _plain(label: Any) -> Any:
    if not isinstance(label, np.generic):
        return label
    value = label.item()
    if label.dtype.kind not in "Mm" or not isinstance(value, int):
        return value
    # Python's dates stop at microseconds, so NumPy gives finer ones as integers.
    if (coarse := label.astype(f"{label.dtype.kind}8[us]")) == label:
        return coarse.item()
    import pandas as pd

    return pd.Index([label])[0]


def _distinct_labels(items: Any) -> list[Any]:
    if isinstance(items, set | frozenset):
        raise TypeError("items must be in order, which a set is not; pass sorted(items)")
    if isinstance(items, range) and items[MAX_ITEMS:]:
        raise ValueError(f"items is past the limit of {MAX_ITEMS:,} items")
    labels = plain_labels(items, "items")
    if not set(map(type, labels)) <= {str, int}:
        require_present(labels, "items")
    try:
        is_distinct = len(set(labels)) == len(labels)
    except TypeError as error:
        raise TypeError(f"items must be a flat list of hashable labels: {error}") from None
    if not is_distinct:
        [(label, count)] = Counter(labels).most_common(1)
        raise ValueError(f"items must be distinct, but {label!r} appears {count} times")
    return labels


def is_missing(label: object) -> bool:
    is_nan = isinstance(label, float | np.floating | np.datetime64) and label != label
    return label is None or bool(is_nan) or type(label).__name__ in ("NAType", "NaTType")


def require_present(labels: list[Any], name: str) -> None:
    for label in filter(is_missing, labels):
        raise ValueError(f"{name} contains the missing value {label!r}; remove or name it")
