"""`dppfit score`."""

from __future__ import annotations

import argparse
import dataclasses
import reprlib
import sys
from typing import Any

import numpy as np

from dppfit._cli import arguments as shared
from dppfit._cli.model_file import add_model_file, read_model_file
from dppfit._cli.table_file import add_covariates, read_for_sets
from dppfit._data import Samples, packed
from dppfit._data.matching import unknown_items
from dppfit._data.packed import sum_over_sets
from dppfit._evaluate import Evaluation, condition_of, evaluate, samples_for
from dppfit._fitting.scoring import log_probs
from dppfit._models import Distribution
from dppfit._results.report import counted
from dppfit._typing import BoolArray


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL FILE [--json] [options]"
    parser.epilog = "The independent items are each as frequent as they are under the model."
    add_model_file(parser)
    add_covariates(parser, "for a model that was fitted with them")
    parser.add_argument(
        "--given-size",
        action=argparse.BooleanOptionalAction,
        help="whether to score each set given its size (default: as the model was fitted)",
    )
    parser.add_argument(
        "--unknown",
        choices=["error", "skip"],
        default="error",
        help="what to do with a set that holds an item the model lacks (default: error)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with null for -inf")
    parser.add_argument(
        "--each", action="store_true", help="print each set's log-probability in place of the mean"
    )
    parser.add_argument(
        "--percentile-rank",
        action="store_true",
        help="also score how well the model guesses an item that is hidden from each set",
    )
    shared.add_threads(parser)
    shared.add_data_file(parser)


def run(arguments: argparse.Namespace) -> None:
    model = read_model_file(arguments)
    everything = shared.read_data_file(arguments)
    samples, is_known = _known_sets(everything, model, arguments.unknown == "skip")
    covariates = None if arguments.covariates is None else read_for_sets(arguments)[0]
    if arguments.each or covariates is not None:
        repeats = everything._repeats()
        is_known = is_known if repeats is None else is_known.repeat(repeats)
    if covariates is not None and not is_known.all():
        if len(covariates) != len(is_known):
            raise ValueError(
                f"--covariates has {len(covariates):,} rows for {len(is_known):,} sets"
            )
        covariates = covariates[is_known]
    if arguments.each:
        logs = np.full(len(is_known), np.nan)
        condition, known = condition_of(model, None, arguments.given_size), model._unconditioned()
        scored = samples_for(known, samples, covariates)
        logs[is_known] = log_probs(known, scored, condition, arguments.threads)
        if arguments.json:
            shared.print_json(logs.tolist())
        else:
            sys.stdout.writelines(f"{value!r}\n" for value in logs.tolist())
        return
    score = evaluate(
        model,
        samples,
        covariates=covariates,
        given_size=arguments.given_size,
        threads=arguments.threads,
    )
    _print_score(score, everything.n_samples - samples.n_samples, arguments)


def _known_sets(samples: Samples, model: Distribution, may_skip: bool) -> tuple[Samples, BoolArray]:
    """The sets that hold only the model's items, and which of the stored sets they are."""
    indptr, indices, weights = sets = samples._packed()
    is_unknown = unknown_items(samples, model._items)
    is_known = sum_over_sets(indptr, is_unknown[indices].astype(float)) == 0
    if is_known.all():
        return samples, is_known
    if not (may_skip and is_known.any()):
        labels = samples._items.take(np.flatnonzero(is_unknown)).tolist()
        n_sets = (~is_known).sum() if weights is None else weights @ ~is_known
        remedy = "pass --unknown skip to score the other sets, or " if is_known.any() else ""
        raise ValueError(
            f"the file has {counted(len(labels), 'unknown item')}, {reprlib.repr(labels)}, in "
            f"{counted(n_sets, 'set')}; the model's items are {model._items!r}; "
            f"{remedy}fit to a file that lists every item"
        )
    rows = np.flatnonzero(is_known)
    kept = packed.take(sets, rows, None if weights is None else weights[rows])
    return Samples._from_packed(kept, samples._items), is_known


def _fields(score: Evaluation) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(score))
    public = {name: getattr(score, name) for name in names if not name.startswith("_")}
    return public | {"given_nonempty": score.given_nonempty and _fields(score.given_nonempty)}


def _print_score(score: Evaluation, n_skipped: float, arguments: argparse.Namespace) -> None:
    if arguments.json:
        counts = {"n_impossible": score.n_impossible, "n_skipped": n_skipped}
        if arguments.percentile_rank:
            counts["mean_percentile_rank"] = score.mean_percentile_rank
        shared.print_json(_fields(score) | counts)
        return
    print(score)
    if arguments.percentile_rank:
        print(f"\nMean percentile rank of a hidden item: {score.mean_percentile_rank:.1f}")
    if n_skipped:
        print(f"\nSkipped: {counted(n_skipped, 'set')} with an item that the model lacks.")
    if score.n_impossible:
        print("\nA fit with --shrinkage cv is less apt to rule out sets that it has not seen.")
