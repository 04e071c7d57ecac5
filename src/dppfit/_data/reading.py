"""The public reader of data files."""

from __future__ import annotations

import csv
import os
from collections.abc import Sequence

from dppfit._data.samples import Samples


def read_samples(
    path: str | os.PathLike[str],
    layout: str | None = None,
    blank: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    *,
    row_names: bool | None = None,
    skip: int = 0,
    set_column: str | int | Sequence[str | int] | None = None,
    item_column: str | int | None = None,
    threshold: float | None = None,
    transpose: bool = False,
    case: str | None = None,
) -> Samples:
    """Read sets from a text file, which is decompressed if its name ends in ``.gz``.

    An option left as None is inferred where one reading is plainly meant. Otherwise a
    `ValueError` names the line and the option that settles it. Labels are strings, in the order
    of an indicator's header or else in natural order ("2" before "10"). The sets are in the order
    of the file's rows; in a long file, in the order in which their ids first appear; and with
    `transpose`, in the order of its columns.

    Parameters
    ----------
    path : str or path-like
    layout : {"sets", "indicator", "long"}, optional
        One set a line, with ``{}`` for the empty set; a column of 0 and 1 for each item; or one
        (set id, item) pair a line.
    blank : {"empty", "skip"}, optional
        Whether a blank line is the empty set or nothing.
    header : bool, optional
        Whether a line of column names comes before the data.
    separator : str, optional
        The character between cells. Commas, semicolons, tabs, bars and spaces are inferred.
    encoding : str, optional
        UTF-8 unless given.
    row_names : bool, optional
        Whether the first column names the rows and is to be ignored.
    skip : int, optional
        The number of lines to ignore at the top.
    set_column, item_column : str or int, optional
        For a long file with any other columns and its rows in any order, the name of a column or
        its position from 0. `set_column` may be a list, such as member and date.
    threshold : float, optional
        For a table of amounts: an item is present where its amount is above this.
    transpose : bool, optional
        Whether the rows of a table are the items, and its columns the sets.
    case : {"fold", "keep"}, optional
        Whether labels that differ only in letter case are one item, under their commonest
        spelling, or several. Without it, such words are an error.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "baskets.csv")
    ...     _ = path.write_text("tea,milk\\n{}\\ntea\\n")
    ...     s = read_samples(path)
    >>> len(s), s.items
    (3, ['milk', 'tea'])
    """
    # Imported here to keep `import dppfit` quick.
    from dppfit._data.files.layouts import read_file
    from dppfit._data.files.options import Options

    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be the name of a file, not a {type(path).__name__}")
    options = Options(
        layout, blank, header, separator, encoding, row_names, skip,
        set_column, item_column, threshold, transpose, case,
    )  # fmt: skip
    options.check()
    name = os.fsdecode(path)
    try:
        return Samples._from_packed(*read_file(name, options))
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{name}: {error}") from None
