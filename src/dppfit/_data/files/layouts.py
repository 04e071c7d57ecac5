"""Chooses the layout of a file, and reads it."""

from __future__ import annotations

import warnings

from dppfit._data.files import indicator, joined, long, own_format, sets
from dppfit._data.files.grid import Grid, Source
from dppfit._data.files.options import Options
from dppfit._data.files.text import infer_separator, read_text, unwrapped, without_lines
from dppfit._data.items import Items
from dppfit._data.packed import PackedSets

_READERS = {"sets": sets.read, "indicator": indicator.read, "long": long.read}
_SHORTEST_WORD = 3


def read_file(path: str, encoding: str | None, options: Options) -> tuple[PackedSets, Items]:
    text = without_lines(read_text(path, encoding), options.skip)
    if separator := own_format.separator_of(text):
        return own_format.read(Source(text, separator, options.skip), options.blank)
    if "\0" in text:
        line = options.skip + text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(
            f"line {line} has a NUL character, so this is not plain text; save it as CSV, or "
            'name its encoding, such as encoding="utf-16-le"'
        )
    text, n_removed, named = unwrapped(text)
    separator = options.separator or named or infer_separator(text)
    grid = Grid.parse(Source(text, separator, options.skip + n_removed))
    if not grid.filled.any():
        if len(grid) and options.blank == "empty":
            return grid.as_sets()
        raise ValueError("there are no sets in the file")
    layout = options.layout or _inferred_layout(grid, options)
    found = _READERS[layout](grid, options)
    if layout == "indicator":
        return found
    found = found if options.layout else joined.split_cells(*found, grid)
    _warn_of_case(path, found[1])
    return found


def _warn_of_case(path: str, items: Items) -> None:
    """Only words are suspect: codes such as "m" and "M", or "17a" and "17A", do differ."""
    spellings: dict[str, str] = {}
    for label in items.labels:
        if len(label) >= _SHORTEST_WORD and label.replace(" ", "").isalpha():
            first = spellings.setdefault(label.casefold(), label)
            if first != label:
                message = (
                    f"{path}: {first!r} and {label!r} differ only in letter case, and are read as "
                    "two items; if they are one, spell them alike"
                )
                warnings.warn(message, stacklevel=4)
                return


def _inferred_layout(grid: Grid, options: Options) -> str:
    grid = grid.keep_rows(grid.filled > 0)
    if indicator.is_meant(grid, options):
        return "indicator"
    return "long" if long.is_meant(grid, options) else "sets"
