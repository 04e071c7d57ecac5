"""The indicator layout: one row for each set, one column of 0 and 1 for each item."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from dppfit._data import packed
from dppfit._data.files import headings
from dppfit._data.files.grid import BLANK, MAX_HEADING_ROWS, Grid, is_number
from dppfit._data.files.options import Options
from dppfit._data.items import Items
from dppfit._data.packed import PackedSets

_NO, _YES, _NOTHING, _OTHER = range(4)
_WORDS = {"": _NOTHING, "false": _NO, "no": _NO, "true": _YES, "yes": _YES}
# Single letters are common labels too, so they count only once the layout is known.
_LETTERS = {"f": _NO, "n": _NO, "t": _YES, "y": _YES, "x": _YES}
_COUNT_COLUMNS = ("count", "counts", "n", "weight", "freq", "frequency")
_ROWS_EXAMINED = 1000
_OTHERWISE = 'if the lines list items instead, pass layout="sets"'


def _meaning(text: str) -> int:
    number = text.replace(",", ".")
    if is_number(number) and not (number[0] == "0" and number[1:2].isdecimal()):
        return {0.0: _NO, 1.0: _YES}.get(float(number), _OTHER)
    return _WORDS.get(text.lower(), _OTHER)


def _meanings(grid: Grid) -> NDArray[np.uint8]:
    meanings = np.zeros(len(grid.texts), dtype=np.uint8)
    used = np.flatnonzero(grid.uses)
    meanings[used] = [_meaning(grid.texts[code]) for code in used.tolist()]
    meanings[BLANK] = _NOTHING
    return meanings


def is_meant(grid: Grid, options: Options) -> bool:
    """Whether rows, none of them blank, are plainly a table of 0 and 1."""
    grid = grid.keep_rows(np.arange(len(grid)) % (len(grid) // _ROWS_EXAMINED + 1) == 0)
    cells = _meanings(grid).take(grid.codes)
    noes, yeses = grid.per_row(cells == _NO), grid.per_row(cells == _YES)
    answers = noes + yeses
    if not answers.any():
        return False
    first = int((answers > 0).argmax())
    has_header = options.header or 0 < first <= MAX_HEADING_ROWS
    n_rows, others = len(grid) - first, (grid.filled - answers)[first:]
    is_even = (grid.widths == headings.usual(grid.widths))[first:].mean() > 0.7
    if is_even and (noes > 1).sum() > max(1, n_rows / 2):
        return True
    # One cell of a row may name it, and a few may be spoiled.
    if (others > 1).sum() > max(n_rows / 10, n_rows > 2) or answers.sum() < n_rows / 2:
        return False
    repeats = ((noes > 1) | (yeses > 1)).sum()
    if grid.widths[first:].max() > 2 and has_header and is_even and answers.sum() >= others.sum():
        return bool(
            repeats or (answers[first:] > 1).all() or not noes.any() and _names(grid, first)
        )
    if answers.sum() < 2 * others.sum() - n_rows // 2 - 1:
        return False
    if repeats:
        return bool(noes.any() and is_even or not others.any())
    if not is_even or others.any() or not (has_header or noes.any() and answers.max() > 1):
        return False
    if has_header and grid.filled[first - 1] > 1:
        return True
    raise grid.error(
        first,
        'and the rest hold only 0 and 1; pass layout="indicator" if each column is an item, '
        'or layout="sets" if 0 and 1 are the items',
    )


def _names(grid: Grid, first: int) -> bool:
    return not grid.numeric[grid.column(0)[first:]].any()


def read(whole: Grid, options: Options) -> tuple[PackedSets, Items]:
    grid = _without_title(whole.keep_rows(whole.filled > 0))
    has_header = _has_header(grid) if options.header is None else options.header
    header = [grid.texts[code] for code in grid.row(0)] if has_header else None
    first = int(grid.source_rows[0]) + has_header
    body = whole.from_row(first)
    meanings = _meanings(body)
    for code in np.flatnonzero(body.texts_that(lambda text: text.lower() in _LETTERS)):
        meanings[code] = _LETTERS[body.texts[code].lower()]
    # Where absence is written as nothing, a blank row may be the empty set.
    has_noes = bool((meanings[body.uses > 0] == _NO).any())
    body = body.without_blank_rows(options.blank or ("skip" if has_noes else None))
    if not body.filled.any():
        raise grid.error(0, "is a header with no rows below it")
    codes = _rectangle(body, len(header or ()))
    columns, labels = _item_columns(body, codes, meanings, header, options)
    cells = meanings.take(codes)[:, columns]
    wrong = (cells >= (_NOTHING if has_noes else _OTHER)) & (body.filled > 0)[:, None]
    if wrong.any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        found = body.texts[codes[row, columns[column]]]
        raise body.error(
            row,
            f"has {repr(found[:40]) if found else 'nothing'} for item {labels[column]!r}, where 0 "
            "or 1 belongs; correct it. If a first column names the rows, pass row_names=True; "
            f"skip= passes over lines above the header; {_OTHERWISE}",
        )
    try:
        return packed.from_mask(cells == _YES), Items.coerce(labels)
    except ValueError as error:
        raise grid.error(0, f"is the header, and its {error}") from None


def _without_title(grid: Grid) -> Grid:
    width = headings.usual(grid.widths)
    for row in range(min(len(grid) - 1, MAX_HEADING_ROWS)):
        words = grid.words(row)
        is_narrow = len(words) <= 2 and len(words) < min(width, grid.filled[row + 1 :].max())
        lacks_only_corner = len(words) == width - 1 and (len(words) > 1 or grid.row(row)[0] == 0)
        if not is_narrow or lacks_only_corner or all(_meaning(word) != _OTHER for word in words):
            return grid.from_row(row)
    return grid


def _has_header(grid: Grid) -> bool:
    words = [grid.texts[code] for code in grid.row(0)]
    others = [_meaning(word) == _OTHER for word in words]
    if any(others[1:]):
        # Otherwise it is a row of data with a spoiled cell.
        return (
            len(set(grid.words(0))) == grid.filled[0]
            or all(others[1:])
            or 2 * sum(others) > len(words)
        )
    if len(words) == 1:
        return others[0]
    return not words[0] and headings.is_numbering(words[1:]) and bool(grid.column(0)[1:].all())


def _rectangle(grid: Grid, least_width: int) -> NDArray[np.int32]:
    """The codes as a matrix, in which short rows end in blanks."""
    width = max(int(grid.widths.max()), least_width)
    if (grid.widths == width).all():
        return grid.codes.reshape(-1, width)
    widths = grid.widths[grid.filled > 0]
    expected = max(headings.usual(widths), least_width)
    for row in np.flatnonzero(grid.filled > expected)[:1]:
        raise grid.error(row, f"has {grid.widths[row]} cells, not {expected}; {_OTHERWISE}")
    if len(grid) * width > 64 * len(grid.codes) + 2**20:
        row = grid.widths.argmin()
        raise grid.error(row, f"has {grid.widths[row]} cells, not {width}; {_OTHERWISE}")
    codes = np.zeros((len(grid), width), dtype=np.int32)
    codes[np.arange(width) < grid.widths[:, None]] = grid.codes
    return codes


def _item_columns(
    grid: Grid,
    codes: NDArray[np.int32],
    meanings: NDArray[np.uint8],
    header: list[str] | None,
    options: Options,
) -> tuple[list[int], list[str]]:
    """The columns that are items, not padding or row names, and their labels."""
    is_used = codes.any(axis=0)
    names = (header or []) + [""] * (codes.shape[1] - len(header or ()))
    columns = [j for j, name in enumerate(names) if name or is_used[j]]
    first = columns[0]
    has_names = options.row_names
    if has_names is None:
        is_corner = header is not None and not names[first] and any(names)
        has_names = is_corner or _names_rows(grid, codes[:, first], meanings, names[first])
    if has_names:
        # R writes no header cell above the row names.
        if header and names[first] and not names[columns[-1]]:
            names = ["", *names]
        columns = columns[1:]
    elif options.row_names is None and _is_text(grid, codes[:, columns[-1]], meanings):
        columns = columns[:-1]
    if not columns:
        raise grid.error(0, f"has no column of 0 and 1; check separator=, or {_OTHERWISE}")
    if header is None:
        return columns, [str(j) for j in range(len(columns))]
    for j in columns:
        if not names[j]:
            row = (codes[:, j] != BLANK).argmax()
            raise grid.error(
                row,
                f"has a value in column {j + 1}, which has no name in the header; name it, or "
                "pass skip= to reach the real header",
            )
    return columns, [names[j] for j in columns]


def _is_text(grid: Grid, column: NDArray[np.int32], meanings: NDArray[np.uint8]) -> bool:
    is_word = (meanings[column] == _OTHER) & ~grid.numeric[column]
    return bool(is_word.mean() > 0.5 and len(np.unique(column)) > min(2, len(column) - 1))


def _names_rows(
    grid: Grid, column: NDArray[np.int32], meanings: NDArray[np.uint8], name: str
) -> bool:
    if not (meanings[column] == _OTHER).any() or name.lower() in _COUNT_COLUMNS:
        return False
    is_distinct = len(np.unique(column)) == len(column)
    return is_distinct or headings.names_ids(name) or _is_text(grid, column, meanings)
