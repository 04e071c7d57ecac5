"""The saved model that a command reads."""

from __future__ import annotations

import argparse

from dppfit._models import Distribution, load


def add_model_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model saved by `dppfit fit -o`")
    parser.add_argument(
        "--nonempty",
        action=argparse.BooleanOptionalAction,
        help="whether to take the model given a set that is not empty (default: as it was fitted)",
    )


def read_model_file(arguments: argparse.Namespace) -> Distribution:
    """With the condition that it was saved with, unless the flags choose another."""
    saved = load(arguments.model)
    if not isinstance(saved, Distribution):
        raise ValueError(
            f"{arguments.model} is a model of choice, with no items of its own; use it with "
            "`dppfit regress --sample` or `--score`"
        )
    if arguments.nonempty is None:
        return saved
    if not arguments.nonempty:
        return saved._unconditioned()
    return saved if saved._law.size_range()[0] else saved.given_nonempty()
