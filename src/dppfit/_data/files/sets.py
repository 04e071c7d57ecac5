"""The sets layout: one set a line."""

from __future__ import annotations

import itertools

import numpy as np

from dppfit._data.files import headings
from dppfit._data.files.grid import BLANK, EMPTY_SET, MAX_HEADING_ROWS, MISSING, Grid
from dppfit._data.files.options import Options
from dppfit._data.items import Items
from dppfit._data.packed import PackedSets

# With fewer rows than this, a row or column of unique texts may well be chance.
_FEWEST_ROWS_TO_SUSPECT = 10


def read(grid: Grid, options: Options) -> tuple[PackedSets, Items]:
    grid = _without_padding(grid)
    last = _last_heading_row(grid, options.header)
    body = grid if last is None else grid.from_row(last + 1)
    if last is not None and options.blank is None:
        body = body.from_row(int((body.filled > 0).argmax()) if len(body) else 0)
    body = body.without_blank_rows(options.blank)
    if not len(body):
        raise ValueError("there is a header with no sets below it")
    has_names = options.row_names
    if has_names is None:
        corner = None if last is None else grid.texts[grid.row(last)[0]]
        has_names = _has_row_names(body, corner)
    body = body.without_first_column() if has_names else body
    if options.layout is None:
        _refuse_missing_numbers(body)
    return body.as_sets()


def _without_padding(grid: Grid) -> Grid:
    """R and pandas fill short rows with NA, which elsewhere may be an item."""
    if grid.widths.max() < 2 or MISSING.isdisjoint(grid.texts):
        return grid
    missing = grid.texts_that(MISSING.__contains__).take(grid.codes)
    rows = grid.widths > 0
    is_last = np.zeros(len(missing), dtype=bool)
    is_last[grid.indptr[1:][rows] - 1] = True
    only_trails = (is_last | np.roll(missing, -1))[missing].all()
    is_even = np.ptp(grid.widths[rows][-max(2, rows.sum() - MAX_HEADING_ROWS) :]) == 0
    is_plain = grid.per_row(missing).max() > 1 or grid.numeric[grid.codes[~missing]].mean() > 0.5
    return grid.drop_cells(missing) if only_trails and is_even and is_plain else grid


def _refuse_missing_numbers(grid: Grid) -> None:
    words = np.flatnonzero((grid.uses > 0) & ~grid.numeric).tolist()
    words = [code for code in words if grid.texts[code] not in ("", EMPTY_SET)]
    are_missing = all(grid.texts[code] in MISSING or grid.texts[code][-1] == "!" for code in words)
    if words and are_missing and grid.numeric[grid.codes].any():
        raise grid.error(
            grid.row_of_cell((grid.codes == words[0]).argmax()),
            f"has {grid.texts[words[0]]!r} among numbers; remove it, or pass "
            'layout="sets" if it is an item',
        )


def _last_heading_row(grid: Grid, header: bool | None) -> int | None:
    """The row of the header, or of the end of the title, if there is either."""
    if header is False:
        return None
    rows = np.flatnonzero(grid.filled)
    top = rows[:MAX_HEADING_ROWS].tolist()
    found = next((row for row in reversed(top) if _is_header(grid, row, top)), None)
    if found is None:
        found = _last_row_of_words(grid, top, len(rows))
    if found is not None or not top:
        return found
    comments = list(itertools.takewhile(lambda row: _is_comment(grid.words(row)[0]), top))
    if comments and not header:
        return int(comments[-1])
    top = top[len(comments) :] or top
    if header:
        return int(top[0])
    if _may_count_columns(grid, top[0], len(rows)):
        raise grid.error(
            top[0],
            "may number the columns; pass header=True if so, or header=False if it is a set",
        )
    if _is_suspect(grid, top[0], len(rows)):
        raise grid.error(
            top[0],
            f"may be a title or header, for nothing in {grid.words(top[0])[:5]} is found "
            "again; pass header=True if so, or header=False if it is a set",
        )
    return None


def _is_comment(text: str) -> bool:
    return text == "#" or text.startswith("# ")


def _is_header(grid: Grid, row: int, top: list[int]) -> bool:
    """Whether a row has the wording of a header, and only a title can be above it."""
    if not all(grid.is_unique(above) for above in top if above < row):
        return False
    words = grid.words(row)
    names_ids = headings.names_ids(words[0])
    named = words[1:] if names_ids and len(words) > 1 else words
    if headings.is_numbering(named) or (names_ids and headings.stem(named[0]) is not None):
        below = grid.from_row(row + 1)
        # Row numbers may look like the header's own numbers.
        if grid.row(row)[0] == BLANK or names_ids:
            below = below.without_first_column()
        start = headings.stem(named[0])
        used = np.flatnonzero(below.uses).tolist()
        is_foreign = all(headings.stem(grid.texts[code]) != start for code in used)
        is_foreign |= bool(
            grid.row(row)[0] == BLANK and grid.column(0)[grid.filled > 0][row + 1 :].all()
        )
        return bool(used) and is_foreign and grid.widths[row] >= below.filled.max()
    return grid.is_unique(row) and all(map(headings.names_items, named)) and row < len(grid) - 1


def _last_row_of_words(grid: Grid, top: list[int], n_rows: int) -> int | None:
    """The last of a few rows of words, if all below them are numbers."""
    is_word = ~grid.numeric & ~grid.texts_that({"", EMPTY_SET, *MISSING}.__contains__)
    n_words = grid.uses[is_word].sum()
    for count, row in enumerate(top, start=1):
        codes = grid.row(row)
        n_words -= is_word[codes].sum()
        is_title = is_word[codes[0]] and grid.source.separator == " "
        is_set_off = not grid.filled[row : row + MAX_HEADING_ROWS].all()
        is_plain = is_title or is_set_off or not grid.numeric[codes].any()
        if not (is_word[codes].any() and is_plain and 2 * count < n_rows):
            return None
        if not n_words:
            return row
    return None


def _may_count_columns(grid: Grid, row: int, n_rows: int) -> bool:
    """Whether a row is the 0, 1, 2 that pandas writes above a table, here one of numbers."""
    words = grid.words(row)
    if n_rows < _FEWEST_ROWS_TO_SUSPECT or words[0] != "0" or not headings.is_numbering(words):
        return False
    is_table = (grid.widths[grid.filled > 0] == len(words)).all()
    return bool(is_table and (grid.uses[BLANK] or grid.uses[grid.row(row)[0]] == 1))


def _is_suspect(grid: Grid, row: int, n_rows: int) -> bool:
    """Whether a row of words is the only one, or nearly, that shares nothing with another."""
    words = grid.words(row)
    if n_rows < 3 or grid.numeric[grid.row(row)].all() or words == [EMPTY_SET]:
        return False
    is_shared = grid.uses > 1
    is_shared[BLANK] = False
    # Split at its spaces, a title may hold a number that is also an item.
    if is_shared[grid.row(row)].any() or all(map(headings.stem, words)):
        return False
    spaces = words[0].count(" ")
    if len(words) == 1 and spaces and sum(text.count(" ") >= spaces for text in grid.texts) == 1:
        return True
    n_apart = n_rows - np.count_nonzero(grid.per_row(is_shared.take(grid.codes)))
    return n_rows >= _FEWEST_ROWS_TO_SUSPECT and int(n_apart) - 1 <= n_rows // 100


def _has_row_names(grid: Grid, corner: str | None) -> bool:
    """`corner` is the first cell of the header."""
    grid = grid.keep_rows(grid.filled > 0)
    if not len(grid) or grid.filled.max() < 2:
        return False
    column = grid.column(0)
    if not column.all() or np.bincount(column).max() > 1:
        return False
    if corner is not None and (not corner or headings.names_ids(corner)):
        return True
    names = [grid.texts[code] for code in column.tolist()]
    rest = grid.without_first_column()
    others = [grid.texts[code] for code in np.flatnonzero(rest.uses).tolist() if code != BLANK]
    stems = set(map(headings.stem, names))
    is_series = len(names) > 2 and len(stems) == 1 and None not in stems
    if is_series and stems.isdisjoint(map(headings.stem, others)):
        return True
    is_apart = not rest.uses[column].any() and 2 * len(others) <= rest.filled.sum()
    is_counted = len(names) >= _FEWEST_ROWS_TO_SUSPECT and headings.is_numbering(names)
    if is_counted or (is_apart and 2 * len(names) >= _FEWEST_ROWS_TO_SUSPECT):
        raise grid.error(
            0,
            f"starts with {names[0]!r}, and no two lines start alike; pass row_names=True if "
            "the first cell names the set, or row_names=False if it is an item",
        )
    return False
