"""A text file with named columns, such as covariates."""

from __future__ import annotations

import argparse
import csv
import gzip
from typing import TYPE_CHECKING

from dppfit._runtime.wording import option

if TYPE_CHECKING:
    from pandas import DataFrame

# Not "None", as pandas would have it, which is an ordinary level of a category.
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]


def add_covariates(parser: argparse._ActionsContainer, purpose: str) -> None:
    text = f"a table with a header, and a row for each set, in order: {purpose}"
    parser.add_argument("--covariates", metavar="FILE", help=text)


def names(text: str) -> list[str]:
    """A flag's list of columns."""
    return next(csv.reader([text], skipinitialspace=True), [])


def read_table(path: str) -> DataFrame:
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
                low_memory=False,
                keep_default_na=False,
                na_values=_MISSING,
            )
        except (ValueError, EOFError) as error:
            raise ValueError(f"cannot read {path} as a table with a header: {error}") from None


def columns(table: DataFrame, wanted: list[str], flag: str) -> DataFrame:
    for name in wanted:
        if name not in table.columns:
            raise ValueError(
                f"{option(flag)} names {name!r}, but the file's columns are {list(table.columns)}"
            )
    return table[wanted]
