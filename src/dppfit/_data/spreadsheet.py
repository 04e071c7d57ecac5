"""Labels as cells that a spreadsheet leaves as they are."""

from __future__ import annotations

import re
from urllib.parse import quote, unquote

# Where semicolons or tabs separate, quotes do not hold, and part of a label could be a formula.
HIDDEN_FORMULA = re.compile(r'[;\t\r\n][\s"]*[-=+@]')
# Marks a label that is percent-encoded. No other label is written with this start.
_ENCODED = "%:"


def as_text(label: object) -> str:
    """A cell that no spreadsheet takes for a formula, a date or another number.

    Quoting is left to the CSV writer.
    """
    text = str(label)
    if HIDDEN_FORMULA.search(text):
        return _ENCODED + re.sub(r"[%;\t\r\n]", lambda found: quote(found[0]), text)
    is_integer = re.fullmatch(r"0|[1-9][0-9]{0,10}", text)
    is_value = re.fullmatch(
        r"(?i)true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ .]*\d.*", text
    )
    return f"'{text}" if is_value or not (is_integer or text[:1].isalpha()) else text


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    if cell.startswith(_ENCODED):
        return unquote(cell.removeprefix(_ENCODED))
    return cell.removeprefix("'")
