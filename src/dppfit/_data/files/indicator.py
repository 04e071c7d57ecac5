"""The indicator layout: one row for each set, one column of 0 and 1 for each item."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from dppfit._data import packed
from dppfit._data.files import headings
from dppfit._data.files.grid import BLANK, MAX_HEADING_ROWS, MISSING, Grid, is_number
from dppfit._data.files.options import Options
from dppfit._data.items import Items
from dppfit._data.packed import PackedSets

_NO, _YES, _NOTHING, _OTHER = range(4)
_WORDS = {"": _NOTHING, "false": _NO, "no": _NO, "true": _YES, "yes": _YES}
# Single letters are common labels too, so they count only where rows repeat them.
_LETTERS = {"f": _NO, "n": _NO, "t": _YES, "y": _YES, "x": _YES}
_COUNT_COLUMNS = ("count", "counts", "n", "weight", "freq", "frequency")
_ROWS_EXAMINED = 250
_OTHERWISE = 'if the lines list items instead, pass layout="sets"'


def _meaning(text: str) -> int:
    number = text.replace(",", ".")
    if is_number(number) and not (number[0] == "0" and number[1:2].isdecimal()):
        return {0.0: _NO, 1.0: _YES}.get(float(number), _OTHER)
    return _WORDS.get(text.lower(), _OTHER)


def _meanings(grid: Grid, trust_letters: bool = False) -> NDArray[np.uint8]:
    meanings = np.zeros(len(grid.texts), dtype=np.uint8)
    used = np.flatnonzero(grid.uses)
    meanings[used] = [_meaning(grid.texts[code]) for code in used.tolist()]
    meanings[BLANK] = _NOTHING
    letters = [code for code in used.tolist() if grid.texts[code].lower() in _LETTERS]
    if letters and (trust_letters or _rows_repeat(grid, letters)):
        meanings[letters] = [_LETTERS[grid.texts[code].lower()] for code in letters]
    return meanings


def _rows_repeat(grid: Grid, codes: list[int]) -> bool:
    repeats = np.any([grid.per_row(grid.codes == code) > 1 for code in codes], axis=0)
    return bool(np.mean(repeats) > 0.2)


def is_meant(grid: Grid, options: Options) -> bool:
    """Whether rows, none of them blank, are plainly a table of 0 and 1."""
    if len(grid) > 2 * _ROWS_EXAMINED:
        spread = np.linspace(_ROWS_EXAMINED, len(grid) - 1, _ROWS_EXAMINED, dtype=np.intp)
        grid = grid.take_rows(np.concatenate([np.arange(_ROWS_EXAMINED), spread]))
    meanings = _meanings(grid)
    is_answer = meanings.take(grid.codes) <= _YES
    if not is_answer.any():
        return False
    first = grid.row_of_cell(is_answer.argmax())
    body = grid.from_row(first)
    cells = meanings.take(body.codes)
    noes, yeses = body.per_row(cells == _NO), body.per_row(cells == _YES)
    width = headings.usual(body.widths)
    is_even = (body.widths == width).mean() > 0.6
    # No list of items repeats 0 in most rows, whatever else the table holds.
    if is_even and (noes > 1).sum() > max(1, len(body) / 2):
        return True
    if not _is_mostly_answers(body, meanings, width):
        return False
    header = grid.words(first - 1) if 0 < first <= MAX_HEADING_ROWS else []
    has_header = bool(header) and not all(map(is_number, header)) and options.header is not False
    if has_header and is_even and width > 1:
        return width > 2 or not _is_long(body, meanings, header)
    is_pure = not (cells == _OTHER).any()
    if ((noes > 1) | (yeses > 1)).any():
        return bool(is_pure or (is_even and noes.any() and width > 2))
    is_full = is_pure and (body.filled == width).all()
    if is_full and (has_header or (width > 1 and noes.any() and not first)):
        raise body.error(
            0,
            'and the rest hold only 0 and 1; pass layout="indicator" if each column is an item, '
            'or layout="sets" if 0 and 1 are the items',
        )
    return False


def _is_mostly_answers(grid: Grid, meanings: NDArray[np.uint8], width: int) -> bool:
    """Whether all is 0 or 1 but for a column of row names and a few spoiled rows."""
    cells = meanings.take(grid.codes)
    last = grid.column(width - 1)
    names = last if _is_text(grid, last, meanings) else grid.column(0)
    others = grid.per_row(cells == _OTHER) - (meanings[names] == _OTHER)
    n_answers = np.count_nonzero(cells <= _YES)
    is_clean = np.count_nonzero(others) <= max(len(grid) / 10, len(grid) > 2)
    return bool(is_clean and n_answers > 2 * others.sum() and 2 * n_answers >= len(grid))


def _is_long(grid: Grid, meanings: NDArray[np.uint8], header: list[str]) -> bool:
    """Whether two columns are set ids and items, though the items are numbered 0 and 1."""
    column = grid.column(0)
    different = np.unique(column)
    are_ids = headings.names_ids(header[0]) or np.count_nonzero(meanings[different] == _OTHER) > 1
    return bool(are_ids and (len(different) < len(column) or headings.names_items(header[-1])))


def read(whole: Grid, options: Options) -> tuple[PackedSets, Items]:
    grid = _without_title(whole.keep_rows(whole.filled > 0))
    has_header = _has_header(grid) if options.header is None else options.header
    header = _header(grid) if has_header else None
    first = int(grid.source_rows[0]) + has_header
    body = whole.from_row(first)
    meanings = _meanings(body, trust_letters=True)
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
        words, below = grid.words(row), grid.words(row + 1)
        is_narrow = len(words) <= 2 and len(words) < min(width, grid.filled[row + 1 :].max())
        lacks_only_corner = len(words) == width - 1 and (len(words) > 1 or grid.row(row)[0] == 0)
        is_above_header = len(set(below)) == len(below) >= max(width - 1, 2) and not any(
            is_number(word) or _meaning(word) != _OTHER or word.lower() in _LETTERS
            for word in below
        )
        is_title = is_above_header or (is_narrow and not lacks_only_corner)
        if not is_title or all(_meaning(word) != _OTHER for word in words):
            return grid.from_row(row)
    return grid


def _has_header(grid: Grid) -> bool:
    words = [grid.texts[code] for code in grid.row(0)]
    others = [_meaning(word) == _OTHER and word not in MISSING for word in words]
    if len(words) == 1:
        return others[0]
    if any(others[1:]):
        # A row of data with a spoiled cell has its 0 or 1 more than once.
        answers = [word for word in words if _meaning(word) <= _YES]
        return len(set(answers)) == len(answers)
    return not words[0] and headings.is_numbering(words[1:]) and bool(grid.column(0)[1:].all())


def _header(grid: Grid) -> list[str]:
    names = [grid.texts[code] for code in grid.row(0)]
    # numpy.savetxt writes its header as a comment.
    if names[0] == "#" and len(names) > grid.widths[-1]:
        return names[1:]
    return [names[0].removeprefix("# "), *names[1:]]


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
    used = np.flatnonzero(codes.any(axis=0))
    names = (header or []) + [""] * (codes.shape[1] - len(header or ()))
    columns = sorted({*used.tolist(), *(j for j, name in enumerate(names) if name)})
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
    if headings.names_ids(name) or _is_text(grid, column, meanings):
        return True
    if len(np.unique(column)) < len(column):
        return False
    is_counted = headings.is_numbering([grid.texts[code] for code in column.tolist()])
    return is_counted or bool((meanings[column] == _OTHER).mean() > 0.5)
