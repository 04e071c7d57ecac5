"""A file's cells, each held as the number of its text, so that a text is examined only once."""

from __future__ import annotations

import csv
import itertools
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dpp_ext.data.labels import encode_rows
from dpp_ext.data.packed import count_items, count_marks
from dpp_ext.data.split import split_unquoted
from dppfit._data import packed
from dppfit._data.files.text import lines_of
from dppfit._data.items import Items
from dppfit._data.packed import PackedSets
from dppfit._typing import BoolArray

BLANK = 0
EMPTY_SET = "{}"
MISSING = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "NULL", "None", "<NA>", "#N/A"})
# How far down a file its title and header may reach.
MAX_HEADING_ROWS = 10


def is_number(text: str) -> bool:
    return text.isdecimal() or bool(re.fullmatch(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?", text))


def _tidy(text: str) -> str:
    text = text.strip()
    if text.isascii():
        return text
    form: Literal["NFC", "NFKC"] = "NFKC" if text.isdecimal() else "NFC"
    return unicodedata.normalize(form, text.replace("\xa0", " ").replace("\ufeff", ""))


@dataclass(frozen=True)
class Source:
    text: str
    separator: str
    lines_skipped: int

    def rows(self) -> Any:
        return csv.reader(
            lines_of(self.text), delimiter=self.separator, skipinitialspace=True, strict=True
        )

    def cells(self) -> tuple[NDArray[np.int64], NDArray[np.int32], list[str]]:
        """Packed rows of numbers, and the text that each number stands for."""
        if '"' not in self.text and self.separator.isascii():
            return split_unquoted(self.text.encode(), ord(self.separator))
        rows = self.rows()
        try:
            return encode_rows(rows)
        except csv.Error as error:
            raise ValueError(
                f"line {self.lines_skipped + rows.line_num} is not valid CSV ({error}); check "
                "that every opening quote up to there is closed, and that separator= is right"
            ) from None

    def line_of(self, row: int) -> int:
        """Where a row starts; quoted cells may span lines."""
        if '"' not in self.text:
            return self.lines_skipped + row + 1
        rows = self.rows()
        for _ in itertools.islice(rows, row):
            pass
        return int(self.lines_skipped + rows.line_num + 1)


@dataclass(frozen=True)
class Grid:
    """Row i holds the texts numbered `codes[indptr[i]:indptr[i + 1]]`; text 0 is blank."""

    indptr: NDArray[np.int64]
    codes: NDArray[np.int32]
    texts: list[str]
    source: Source
    source_rows: NDArray[np.intp]

    @staticmethod
    def parse(source: Source, tidy: Callable[[str], str] = _tidy) -> Grid:
        indptr, codes, texts = source.cells()
        return Grid(indptr, codes, texts, source, np.arange(len(indptr) - 1)).respelled(tidy)

    def respelled(self, spell: Callable[[str], str]) -> Grid:
        """With each text changed, and texts that become equal merged."""
        _, new_codes, texts = encode_rows([["", *map(spell, self.texts)]])
        if texts == self.texts:
            return self
        return replace(self, codes=new_codes[1:].take(self.codes), texts=texts)

    def __len__(self) -> int:
        return len(self.source_rows)

    @cached_property
    def widths(self) -> NDArray[np.int64]:
        return np.diff(self.indptr)

    @cached_property
    def filled(self) -> NDArray[np.int64]:
        """The number of cells in each row that are not blank."""
        return self.widths - self.per_row(self.codes == BLANK)

    @cached_property
    def uses(self) -> NDArray[np.int64]:
        """The number of cells that hold each text."""
        return count_items(self.codes, len(self.texts))

    @cached_property
    def numeric(self) -> BoolArray:
        return self.texts_that(is_number)

    def texts_that(self, test: Callable[[str], object]) -> BoolArray:
        return np.fromiter(map(test, self.texts), dtype=bool, count=len(self.texts))

    def per_row(self, cells: BoolArray) -> NDArray[np.int64]:
        """How many of each row's cells are marked."""
        return count_marks(self.indptr, cells.view(np.uint8))

    def row(self, index: int) -> NDArray[np.int32]:
        return self.codes[self.indptr[index] : self.indptr[index + 1]]

    def words(self, index: int) -> list[str]:
        """The texts of a row that are not blank."""
        return [self.texts[code] for code in self.row(index).tolist() if code != BLANK]

    def column(self, index: int) -> NDArray[np.int32]:
        """A column's codes, blank where a row is too short."""
        if not len(self.codes):
            return np.zeros(len(self), dtype=np.int32)
        codes = self.codes.take(self.indptr[:-1] + index, mode="clip")
        codes[self.widths <= index] = BLANK
        return codes

    def is_unique(self, index: int) -> bool:
        """Whether nothing in a row is found anywhere else."""
        codes = self.row(index)
        return bool((self.uses[codes[codes != BLANK]] == 1).all())

    def from_row(self, first: int) -> Grid:
        if not first:
            return self
        start = self.indptr[first]
        indptr, rows = self.indptr[first:] - start, self.source_rows[first:]
        return replace(self, indptr=indptr, codes=self.codes[start:], source_rows=rows)

    def keep_rows(self, keep: BoolArray) -> Grid:
        return self if keep.all() else self.take_rows(np.flatnonzero(keep))

    def take_rows(self, rows: NDArray[np.intp]) -> Grid:
        indptr, codes, _ = packed.take(PackedSets(self.indptr, self.codes), rows)
        return replace(self, indptr=indptr, codes=codes, source_rows=self.source_rows[rows])

    def drop_cells(self, drop: BoolArray) -> Grid:
        if not drop.any():
            return self
        indptr = self.indptr.copy()
        indptr[1:] -= self.per_row(drop).cumsum()
        return replace(self, indptr=indptr, codes=self.codes[~drop])

    def without_first_column(self) -> Grid:
        drop = np.zeros(len(self.codes), dtype=bool)
        drop[self.indptr[:-1][self.widths > 0]] = True
        return self.drop_cells(drop)

    def row_of_cell(self, cell: int | np.integer[Any]) -> int:
        return int(self.indptr.searchsorted(cell, side="right")) - 1

    def line(self, row: int | np.integer[Any]) -> int:
        return self.source.line_of(int(self.source_rows[row]))

    def error(self, row: int | np.integer[Any], problem: str) -> ValueError:
        return ValueError(f"line {self.line(row)} {problem}")

    def without_blank_rows(self, blank: str | None) -> Grid:
        """Blank rows before the first set and after the last are never ambiguous."""
        if blank == "empty":
            return self
        keep = self.filled > 0
        if blank is None and not keep.all():
            rows = np.flatnonzero(keep)
            for row in rows[:-1][np.diff(rows) > 1][:1] + 1:
                title = f", or skip={self.line(row)} if it ends a title"
                raise self.error(
                    row,
                    'is blank; pass blank="empty" if a blank line is the empty set, or '
                    f'blank="skip" to ignore it{title if row < MAX_HEADING_ROWS else ""}',
                )
        return self.keep_rows(keep)

    def as_sets(self) -> tuple[PackedSets, Items]:
        """Each row as the set of its texts, with the labels in natural order."""
        is_label = ~self.texts_that({"", EMPTY_SET}.__contains__)
        grid = self.drop_cells(~is_label.take(self.codes)) if self.uses[~is_label].any() else self
        used = np.flatnonzero(is_label & (self.uses > 0)).tolist()
        labels = _whole_numbers_plainly([self.texts[code] for code in used])
        items = Items(_in_natural_order(set(labels)))
        rows = np.zeros(len(self.texts), dtype=np.int32)
        rows[used] = items.positions(labels, "the file")
        return packed.renumbered(PackedSets(grid.indptr, grid.codes), rows), items


def _whole_numbers_plainly(labels: list[str]) -> list[str]:
    """Tools that pad columns with NaN write the id 12 as 12.0, in some columns only."""
    decimal = [label for label in labels if not label.isdecimal()]
    plain = {}
    for label in decimal:
        is_float = is_number(label) and ("." in label or "+" in label[1:])
        if not (is_float and float(label).is_integer() and abs(float(label)) < 2**53):
            return labels
        plain[label] = str(int(float(label)))
    return [plain.get(label, label) for label in labels] if plain else labels


def _in_natural_order(labels: set[str]) -> list[str]:
    if all(label.isdecimal() and (label[0] != "0" or label == "0") for label in labels):
        return sorted(sorted(labels), key=len)
    return sorted(labels, key=_natural_key)


def _natural_key(label: str) -> tuple[list[Any], str]:
    parts: list[Any] = re.split(r"([0-9]+)", label)
    parts[1::2] = [(len(digits := part.lstrip("0")), digits) for part in parts[1::2]]
    return parts, label
