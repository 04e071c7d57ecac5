"""`dppfit paper`: the studies of the paper, as tables, JSON and figures."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dppfit._checks import integer
from dppfit._cli import arguments as shared
from dppfit._paper.studies.experiments import LIMIT_REPLICATES_FACTOR, Experiments, Row
from dppfit._results.report import Summary, Table
from dppfit._runtime import extras

TITLES = {
    "table1": (
        "1. Table 1: the paper's two methods, from its starts, beside 'mle'. Shares of the "
        "replicates, and the median distance from the truth."
    ),
    "consistency": "2. Strong consistency: the distance from the truth along one growing sample.",
    "normal_limit": (
        "3. The normal limit: the largest gap between the empirical covariance of sqrt(n) times "
        "the error and the theoretical one, in units of the theoretical standard deviations."
    ),
    "berry_esseen": (
        "4. Berry-Esseen: the distance of Theorem 3.5, the rate n^(-1/4), and the floor that "
        "exactly normal estimates would show."
    ),
    "closed_form": (
        "5. The closed form against the frequency estimator, on copies of H3: median distances, "
        "and how often the frequency estimator gives no valid kernel."
    ),
}
SHARES = {"maximum", "saddle", "diverged", "invalid", "no_L", "frequency_failed"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        'The paper is "Asymptotic properties of maximum likelihood estimators for determinantal '
        'point processes"; H1, H2 and H3 are the kernels of its Table 1.'
    )
    parser.add_argument(
        "--study", action="append", choices=list(TITLES), help="run only this one; may be repeated"
    )
    parser.add_argument(
        "--replicates",
        type=int,
        default=200,
        metavar="R",
        help=f"data sets for each row of Table 1 (default: 200); other studies take up to "
        f"{LIMIT_REPLICATES_FACTOR} times as many",
    )
    shared.add_seed(parser, "draw other data sets; without it, every run prints the same")
    shared.add_threads(parser)
    parser.add_argument(
        "--plot",
        nargs="?",
        const=Path("figures"),
        type=Path,
        metavar="FOLDER",
        help="also save a PNG of each study in this folder (default: figures)",
    )
    parser.add_argument("--json", action="store_true", help="print the rows as one JSON object")


def run(arguments: argparse.Namespace) -> None:
    replicates = integer(arguments.replicates, "--replicates", 1)
    experiments = Experiments(replicates, arguments.seed or 0, arguments.threads)
    if arguments.plot is not None:
        extras.require("matplotlib", "plot", "--plot")
        arguments.plot.mkdir(parents=True, exist_ok=True)
    document = {}
    for name in TITLES:
        if arguments.study and name not in arguments.study:
            continue
        rows = list(getattr(experiments, name)())
        document[name] = rows
        if not arguments.json:
            print(Summary._of(list(_tables(name, rows))), end="\n\n", flush=True)
        if arguments.plot is not None:
            from dppfit._paper.studies.figures import save_figure

            save_figure(name, rows, arguments.plot / f"{name}.png")
    if arguments.json:
        shared.print_json(document)


def _tables(name: str, rows: list[Row]) -> Iterator[Table]:
    if name == "consistency":
        rows = [row for row in rows if math.log10(row["n"]) % 1 == 0]
    keys = [key for key, value in rows[0].items() if not np.ndim(value)]
    cells = [[_cell(key, row[key]) for key in keys] for row in rows]
    yield Table(TITLES[name], [key.replace("_", " ") for key in keys], cells)
    if name == "normal_limit":
        row = next(row for row in rows if (row["kernel"], row["n"]) == ("H3", 30_000))
        cells = [
            [entry, *(f"{value:.1f}" for value in (*empirical, *theory))]
            for entry, empirical, theory in zip("abc", row["empirical"], row["theory"], strict=True)
        ]
        header = ["", "empirical a", "b", "c", "Theorem 5.1 a", "b", "c"]
        yield Table("The two covariances for H3 at n = 30,000:", header, cells)


def _cell(key: str, value: Any) -> str:
    if key in SHARES:
        return f"{value:.1%}"
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else f"{value:,}"
