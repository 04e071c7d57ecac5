"""What the caller says about a file. None leaves the matter to be inferred."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from dppfit import _checks
from dppfit._runtime.wording import option

CHOICES = {
    "layout": ("sets", "indicator", "long"),
    "blank": ("empty", "skip"),
    "case": ("fold", "keep"),
}
_LAYOUT_OF = {
    "set_column": "long",
    "item_column": "long",
    "threshold": "indicator",
    "transpose": "indicator",
}


def either(name: str, otherwise: str) -> str:
    return f"; pass {option(name, True)} if so, or {option(name, False)} {otherwise}"


class Options(NamedTuple):
    layout: str | None
    blank: str | None
    header: bool | None
    separator: str | None
    encoding: str | None
    row_names: bool | None
    skip: int
    set_column: str | int | Sequence[str | int] | None
    item_column: str | int | None
    threshold: float | None
    transpose: bool
    case: str | None

    def check(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"{option(name)} must be one of {choices}; got {value!r}")
        for kind, what, names in (
            (bool, "True or False", ("header", "row_names", "transpose")),
            (str, "a string", ("separator", "encoding")),
            (numbers.Real, "a number", ("threshold",)),
        ):
            for name in names:
                if (value := getattr(self, name)) is not None and not isinstance(value, kind):
                    raise TypeError(f"{option(name)} must be {what}, not {value!r}")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                f"{option('separator')} must be one character, and not a quote or a line end; "
                f"got {self.separator!r}"
            )
        if not math.isfinite(self.threshold or 0):
            raise ValueError(f"{option('threshold')} must be finite; got {self.threshold}")
        _checks.integer(self.skip, option("skip"))
        both = f"{option('set_column')} and {option('item_column')}"
        if (self.set_column in (None, [], ())) != (self.item_column is None):
            raise ValueError(f"{both} go together; pass both")
        for column in self.columns:
            if not isinstance(column, str):
                _checks.integer(column, f"each of {both}, unless it is a name,")
        layout = self.stated_layout
        for name in self.table_options:
            if _LAYOUT_OF[name] != layout:
                other = option("layout", layout) if self.layout else option(self.table_options[0])
                raise ValueError(f"{option(name)} does not combine with {other}")

    @property
    def columns(self) -> list[str | int]:
        """The columns that name the set, and then that of the item."""
        if self.set_column is None or self.item_column is None:
            return []
        sets: Any = self.set_column
        return [*(sets if isinstance(sets, list | tuple) else [sets]), self.item_column]

    @property
    def table_options(self) -> list[str]:
        """The options given that belong to one layout."""
        values = {name: getattr(self, name) for name in _LAYOUT_OF}
        return [name for name, value in values.items() if value is not None and value is not False]

    @property
    def stated_layout(self) -> str | None:
        return self.layout or next(map(_LAYOUT_OF.get, self.table_options), None)
