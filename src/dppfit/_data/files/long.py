"""The long layout: one (set id, item) pair a line."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dppfit._data.files import headings
from dppfit._data.files.grid import BLANK, MAX_HEADING_ROWS, MISSING, Grid
from dppfit._data.files.options import Options
from dppfit._data.items import Items
from dppfit._data.packed import PackedSets

_FEWEST_SUSPECT_PAIRS = 4
_WHICH = (
    'pass layout="long" if each line is a set id and then an item, '
    'or layout="sets" if each line is a set'
)


def _runs(ids: NDArray[np.int32]) -> tuple[int, int]:
    """The number of runs of equal ids, and of different ids."""
    return int(np.count_nonzero(np.diff(ids))) + 1, int(np.count_nonzero(np.bincount(ids)))


def _table(grid: Grid, options: Options) -> Grid:
    """Without the title and a column of row numbers. No row is blank."""
    if options.row_names:
        return grid.without_first_column()
    top = range(min(len(grid) - 1, MAX_HEADING_ROWS))
    first = next((row for row in top if grid.filled[row] > 1 or not grid.is_unique(row)), 0)
    # Export details, such as "Date,2024-01-31", are set off by a blank line.
    for row in top[first + 1 :]:
        if not grid.is_unique(row - 1):
            break
        if grid.source_rows[row] > grid.source_rows[row - 1] + 1 and _is_named_header(grid, row):
            first = row
    grid = grid.from_row(first)
    has_index = options.row_names is None and grid.row(0)[0] == BLANK and grid.filled[0] == 2
    return grid.without_first_column() if has_index else grid


def _is_named_header(grid: Grid, row: int) -> bool:
    """Whether a row is a header by its wording, or as words above a column of numbers."""
    words = grid.words(row)
    if len(words) < 2 or grid.numeric[grid.row(row)].any():
        return False
    if headings.names_ids(words[0]) or (len(words) == 2 and headings.names_items(words[1])):
        return True
    return any(grid.numeric[grid.column(j)[row + 1 :]].mean() > 0.9 for j in (0, 1))


def _could_be_header(grid: Grid) -> bool:
    """Whether the first row holds words found nowhere else, and unlike the id below them."""
    if not grid.filled[0] or grid.numeric[grid.row(0)].any() or not grid.is_unique(0):
        return False
    start = headings.stem(grid.words(0)[0])
    return start is None or start != headings.stem(grid.texts[grid.column(0)[1]])


def is_meant(grid: Grid, options: Options) -> bool:
    """Whether rows, none of them blank, are plainly pairs of an id and an item."""
    grid = _table(grid, options)
    width = int(grid.filled[0])
    if len(grid) < 2 or width < 2 or (grid.filled == width).mean() <= 0.6:
        return False
    if (grid.filled > width).mean() > 0.01 or headings.is_numbering(grid.words(0)):
        return False
    is_named = options.header is not False and _is_named_header(grid, 0)
    has_header = options.header
    if has_header is None:
        has_header = is_named or _could_be_header(grid)
    ids, members = grid.column(0)[int(has_header) :], grid.column(1)[int(has_header) :]
    n_runs, n_ids = _runs(ids)
    is_grouped = n_runs == n_ids < len(ids) and (n_ids > 1 or is_named)
    are_apart = not np.isin(members, ids).any()
    if width > 2:
        if has_header and is_grouped and (is_named or are_apart) and (grid.filled == width).all():
            raise grid.error(
                0,
                f"heads {width} columns of which the first looks like a set id; keep only the id "
                'and the item, or pass layout="sets" if each line is a set',
            )
        return False
    if has_header and is_grouped and (is_named or are_apart or options.header):
        return True
    if has_header and n_ids == len(ids) and (not is_named or headings.names_ids(grid.words(0)[0])):
        return is_named
    is_swapped = has_header and are_apart and len(set(_runs(members))) == 1
    if is_named or is_swapped or _could_be_pairs(grid, ids, members, are_apart):
        raise grid.error(0, f"starts a table of two columns; {_WHICH}")
    return False


def _could_be_pairs(
    grid: Grid, ids: NDArray[np.int32], members: NDArray[np.int32], are_apart: bool
) -> bool:
    """Whether two columns with no header look like ids and items all the same."""
    n_runs, n_ids = _runs(ids)
    if not members.all() or not 1 < n_ids < len(ids):
        return False
    are_numbers = grid.numeric[ids].all()
    if n_runs == n_ids:
        return bool(are_apart or (are_numbers and len(ids) >= _FEWEST_SUSPECT_PAIRS))
    return bool(are_numbers and not grid.numeric[members].any())


def read(grid: Grid, options: Options) -> tuple[PackedSets, Items]:
    grid = _table(grid.keep_rows(grid.filled > 0), options)
    has_header = options.header
    if has_header is None:
        # The layout is only ever inferred from a header.
        has_header = options.layout is None or _has_header(grid)
    grid = grid.from_row(int(has_header))
    if not len(grid):
        raise ValueError("there is a header with no rows below it")
    ids, members = grid.column(0), grid.column(1)
    lacks_id = grid.texts_that({"", *MISSING}.__contains__).take(ids)
    for row in np.flatnonzero(lacks_id | (grid.filled > 1 + (members != BLANK)))[:1]:
        raise grid.error(
            row, f"must hold a set id and then one item, but holds {grid.words(row)[:5]}"
        )
    # Sets come in the order in which their ids first appear.
    first_rows = np.zeros(len(grid.texts), dtype=np.intp)
    np.minimum.at(first_rows, ids, np.arange(-len(ids), 0))
    keys = first_rows[ids]
    order = keys.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=1))
    indptr = np.append(starts, len(ids)).astype(np.int64)
    rows = grid.source_rows[order[starts]]
    return replace(grid, indptr=indptr, codes=members[order], source_rows=rows).as_sets()


def _has_header(grid: Grid) -> bool:
    if len(grid) < 2:
        return False
    if _is_named_header(grid, 0):
        return True
    if not _could_be_header(grid):
        return False
    if headings.stem(grid.texts[grid.column(0)[1]]) is not None:
        return True
    raise grid.error(0, f"may be a header, {grid.words(0)[:2]}; pass header=True or header=False")
