"""A text file with named columns, such as covariates."""

from __future__ import annotations

import argparse
import csv
import gzip
import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from dppfit._runtime.wording import option

if TYPE_CHECKING:
    from pandas import DataFrame, Series

# Not "None", as pandas would have it, which is an ordinary level of a category.
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]


def add_covariates(parser: argparse._ActionsContainer, purpose: str) -> None:
    text = f"a table with a header, and a row for each set: {purpose}"
    parser.add_argument("--covariates", metavar="FILE", help=text)


def names(text: str) -> list[str]:
    """A flag's list of columns."""
    return next(csv.reader([text], skipinitialspace=True), [])


def read_table(path: str, only: Collection[str] | None = None) -> DataFrame:
    """UTF-8, perhaps gzipped, with a header; cells are split by commas, tabs or semicolons."""
    import pandas

    # pandas would fetch a name that looks like a URL, so it is handed the open file.
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8-sig") as file:
        try:
            header = file.readline()
            file.seek(0)
            separator = max(",\t;", key=header.count)
            return pandas.read_csv(
                file,
                sep=separator,
                skipinitialspace=True,
                index_col=False,
                usecols=None if only is None else only.__contains__,
                low_memory=False,
                keep_default_na=False,
                na_values=_MISSING,
            )
        except (ValueError, EOFError) as error:
            raise ValueError(f"cannot read {path} as a table with a header: {error}") from None


def read_for_sets(arguments: argparse.Namespace) -> tuple[DataFrame, list[str]]:
    """The covariates in the order of the sets, and any columns of ids that both files have."""
    table = read_table(arguments.covariates)
    keys = [name for name in arguments.set_column or () if name in table.columns]
    if keys != arguments.set_column:
        keys = [name for name, cells in table.items() if may_name_rows(cells)]
    # A pipe cannot be read again.
    if not keys or not os.path.isfile(arguments.file):
        return table, []
    try:
        ids = read_table(arguments.file, keys).dropna(how="all").drop_duplicates()
    except ValueError:
        return table, []
    if ids.empty:
        return table, []
    keys = list(ids.columns)
    own, wanted = (each.set_index(keys).index for each in (table, ids))
    problem = f"{arguments.covariates} is matched to the sets by {', '.join(map(repr, keys))}, but"
    if not own.is_unique:
        raise ValueError(f"{problem} has {own[own.duplicated()].tolist()[0]!r} more than once")
    if ((places := own.get_indexer(wanted)) < 0).any():
        raise ValueError(f"{problem} has no row for {wanted[places < 0].tolist()[0]!r}")
    return table.iloc[places].reset_index(drop=True), keys


def may_name_rows(column: Series) -> bool:
    return bool(column.is_unique and column.dtype.kind != "f")


def columns(table: DataFrame, wanted: list[str], flag: str) -> DataFrame:
    for name in wanted:
        if name not in table.columns:
            raise ValueError(
                f"{option(flag)} names {name!r}, but the file's columns are {list(table.columns)}"
            )
    return table[wanted]
