"""What the caller says about a file. None leaves the matter to be inferred."""

from __future__ import annotations

from typing import NamedTuple

from dppfit import _checks

LAYOUTS = ("sets", "indicator", "long")


class Options(NamedTuple):
    layout: str | None
    blank: str | None
    header: bool | None
    separator: str | None
    row_names: bool | None
    skip: int

    def check(self) -> None:
        for name, choices in (("layout", LAYOUTS), ("blank", ("empty", "skip"))):
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise ValueError(f"{name} must be one of {choices} or None; got {value!r}")
        for name in ("header", "row_names"):
            value = getattr(self, name)
            if not isinstance(value, bool | None):
                raise TypeError(f"{name} must be True, False or None, not {value!r}")
        if not isinstance(self.separator, str | None):
            raise TypeError(f"separator must be a string, not {self.separator!r}")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                "separator must be one character, and not a quote or a line end; "
                f"got {self.separator!r}"
            )
        _checks.integer(self.skip, "skip")
