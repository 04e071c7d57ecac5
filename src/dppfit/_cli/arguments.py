"""The arguments and the output that several commands share."""

from __future__ import annotations

import argparse
import errno
import json
import math
import os
from typing import Any

from dppfit._data import Samples, read_samples
from dppfit._data.files.options import CHOICES, Options

_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " "}


def natural_number(text: str) -> int:
    if not (text.isascii() and text.isdecimal()):
        raise argparse.ArgumentTypeError(f"must be a whole number, 0 or more, not {text!r}")
    return int(text)


def add_data_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="the sets, as text or CSV; gzipped if it ends in .gz"
    )
    group = parser.add_argument_group(
        "reading FILE", "These are inferred. Where a file is ambiguous, the error names the flag."
    )
    group.add_argument(
        "--layout",
        choices=CHOICES["layout"],
        help="one set a line; a column of 0 and 1 for each item; or one (set id, item) pair a line",
    )
    group.add_argument(
        "--blank", choices=CHOICES["blank"], help="whether a blank line is the empty set"
    )
    either = argparse.BooleanOptionalAction
    group.add_argument("--header", action=either, help="whether column names come first")
    group.add_argument("--row-names", action=either, help="whether the first column names the rows")
    group.add_argument(
        "--separator",
        type=lambda text: _SEPARATORS.get(text, text),
        metavar="CHAR",
        help="the character between cells, or 'tab' or 'space'",
    )
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8)")
    group.add_argument(
        "--skip", type=natural_number, default=0, metavar="N", help="lines to ignore at the top"
    )
    group.add_argument(
        "--set-column",
        type=_column,
        action="append",
        metavar="COLUMN",
        help="in a long file, the column that names the set, by name or position from 0; repeat "
        "the flag if several do",
    )
    group.add_argument(
        "--item-column", type=_column, metavar="COLUMN", help="in a long file, the item's column"
    )
    group.add_argument(
        "--threshold",
        type=float,
        metavar="X",
        help="in a table of amounts, an item is present above this",
    )
    group.add_argument("--transpose", action="store_true", help="the table's rows are the items")
    group.add_argument(
        "--case",
        choices=CHOICES["case"],
        help="whether labels that differ only in letter case are one item or several",
    )


def _column(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def read_data_file(arguments: argparse.Namespace) -> Samples:
    options = {name: getattr(arguments, name) for name in Options._fields}
    return read_samples(arguments.file, **options)


def add_seed(parser: argparse._ActionsContainer, purpose: str) -> None:
    parser.add_argument("--seed", "--rng", type=natural_number, metavar="S", help=purpose)


def add_threads(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--threads", type=int, metavar="N", help="at most this many; results do not depend on it"
    )


def check_output(path: str | None, source: str) -> None:
    """Refuse, before any work, an output that cannot be written or would replace the input."""
    if path is None:
        return
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "is a folder; name a file in it", path)
    if not path or not os.path.isdir(os.path.dirname(path) or "."):
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist", path)
    if os.path.isfile(path) and os.path.samefile(path, source):
        raise FileExistsError(errno.EEXIST, "is also the input; choose another output", path)


def print_json(document: object) -> None:
    """JSON has no infinity or NaN, so they become null."""
    try:
        print(json.dumps(document, allow_nan=False, default=_listed))
    except ValueError:
        print(json.dumps(_finite(document), allow_nan=False))


def _listed(value: Any) -> Any:
    return value.tolist()


def _finite(value: Any) -> Any:
    value = _listed(value) if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _finite(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
