"""`dppfit example`: made-up orders at a café, in which like items take each other's place."""

from __future__ import annotations

import argparse
import errno
import os
import shlex

import numpy as np

from dppfit._cli import arguments as shared
from dppfit._data import atomic_write
from dppfit._data.files.own_format import plain_pieces
from dppfit._models import DPP

_POPULARITY = {"bagel": 0.8, "coffee": 2.5, "juice": 0.7, "muffin": 1.0, "tea": 1.5, "toast": 0.6}
_SIMILARITY = [
    [1.0, 0.4, 0.4, 0.7, 0.4, 0.9],
    [0.4, 1.0, 0.7, 0.4, 0.9, 0.4],
    [0.4, 0.7, 1.0, 0.4, 0.7, 0.4],
    [0.7, 0.4, 0.4, 1.0, 0.4, 0.7],
    [0.4, 0.9, 0.7, 0.4, 1.0, 0.4],
    [0.9, 0.4, 0.4, 0.7, 0.4, 1.0],
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The sets are made-up orders at a cafe, drawn from a DPP on six items."
    parser.add_argument("file", metavar="FILE", help="the file to write")
    parser.add_argument(
        "-n", type=shared.natural_number, default=20_000, help="the number of sets (default: 20000)"
    )
    shared.add_seed(parser, "draw other sets; without it, every run writes the same")
    parser.add_argument("--force", action="store_true", help="replace a file with other contents")


def run(arguments: argparse.Namespace) -> None:
    roots = np.sqrt(list(_POPULARITY.values()))
    model = DPP(L=np.outer(roots, roots) * _SIMILARITY, items=list(_POPULARITY))
    draws = model.sample(arguments.n, rng=arguments.seed or 0)
    content = "".join(plain_pieces(draws._packed(), draws._items)).encode()
    path = arguments.file
    if not arguments.force and _holds_something_else(path, content):
        raise FileExistsError(errno.EEXIST, "exists already; pass --force to replace it", path)
    with atomic_write(path) as file:
        file.write(content)
    print(f"Wrote {len(draws):,} orders, one a line. Fit them with: dppfit fit {shlex.quote(path)}")


def _holds_something_else(path: str, content: bytes) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(content) + 1) not in (b"", content)
