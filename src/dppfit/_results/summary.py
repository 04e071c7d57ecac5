"""What a fit found, in words and a few numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dppfit import _diagnostics
from dppfit._estimation import family_of
from dppfit._families.independent import rival
from dppfit._fitting.conditions import ANY_SET, NONEMPTY
from dppfit._fitting.options import OPTIONS, FitOptions
from dppfit._fitting.parts import dpps_of
from dppfit._fitting.protocols import Condition
from dppfit._fitting.scoring import mean_log_likelihood
from dppfit._inference import Fitted, intervals
from dppfit._inference.pairs import Pairs, judge_pairs
from dppfit._results.classes import describe_classes
from dppfit._results.report import Summary, Table, count_text, counted, label_text
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray

MAX_ITEMS_IN_KERNEL = 6
N_REPULSIONS = 5
LEVEL = 0.05
LEAST_CORRELATION = 0.001
# The options that say which model was fitted, not how.
_SHOWN = OPTIONS.keys() - {"blocks", "start", "effort", "max_iter", "step_size", "shrinkage"}


class _Score(NamedTuple):
    condition: Condition
    ours: float
    independent: float
    # Less a nat in all for each parameter that independent items lack, as in Akaike's criterion.
    gain: float


def summarise(fitted: Fitted, message: str) -> Summary:
    samples = fitted.samples
    frequencies = _diagnostics.item_frequencies(samples)
    parts: list[str | Table] = [heading(fitted), message]
    if fitted.has_model:
        n_extra = family_of(fitted.options).count_parameters(samples, fitted.options)
        n_extra -= samples.n_items
        unlinked = fitted.unlinked()
        scores, pairs = list(_scores(fitted, n_extra)), judge_pairs(fitted, unlinked=unlinked)
        parts.append(_likelihoods(scores, n_extra))
        if len(dpps_of(fitted.model)[1]) > 1:
            parts += describe_classes(fitted, unlinked)
        elif samples.n_items <= MAX_ITEMS_IN_KERNEL:
            parts += _kernel(fitted)
        if samples.n_items > 1:
            within = " within the classes" * (len(dpps_of(fitted.model)[1]) > 1)
            parts += [repulsions(fitted, pairs, within), *_attractions(fitted, pairs, within)]
        has_repulsion = bool((pairs.adjusted_pvalue < LEVEL).any())
        if n_extra and not has_repulsion and scores[-1].gain <= 0:
            parts.append("No repulsion in these sets differs from chance.")
        parts += _advice(fitted, frequencies, scores)
    return Summary._of([*parts, *_attraction(fitted, frequencies)])


def heading(fitted: Fitted) -> str:
    samples, options, estimate = fitted
    shown = [option("method", options.method)]
    for name, value in options._asdict().items():
        if name in _SHOWN and value is not FitOptions._field_defaults[name]:
            shown.append(option(name, value))
    if options.shrinkage:
        how = " by cross-validation" * (options.shrinkage == "cv")
        shown.append(option("shrinkage", float(estimate.shrinkage)).removesuffix(".0") + how)
    sets, items = counted(samples.n_samples, "set"), counted(samples.n_items, "item")
    return f"DPP fitted to {sets} of {items} ({', '.join(shown)})"


def _scores(fitted: Fitted, n_extra: int) -> Iterator[_Score]:
    """The last is the fairest."""
    samples, options, estimate = fitted
    conditions = [options.condition]
    if options.condition is ANY_SET and not _diagnostics.count_empty(samples):
        conditions += [NONEMPTY] if fitted.model.expected_size > 0 else []
    for condition in conditions:
        independent = rival(samples, estimate.shrinkage, condition)
        ours, theirs = (
            mean_log_likelihood(model, samples, condition) for model in (fitted.model, independent)
        )
        yield _Score(condition, ours, theirs, ours - theirs - n_extra / samples.n_samples)


def _likelihoods(scores: list[_Score], n_extra: int) -> Table:
    rows = [
        [condition.name, f"{ours:z.4f}", f"{theirs:z.4f}", f"{gain:+z.4f}"]
        for condition, ours, theirs, gain in scores
    ]
    title = "Mean log-likelihood of the fitted sets, in nats"
    if n_extra:
        title += f". The gain is corrected for {counted(n_extra, 'further parameter')}"
    return Table(title, ["", "DPP", "independent items", "corrected gain"], rows)


def _kernel(fitted: Fitted) -> Iterator[str | Table]:
    name = "L" if fitted.dpp._law.has_ensemble() else "K"
    kernel = _without_rounding(fitted.dpp.L if name == "L" else fitted.K)
    title = "Kernel L" if name == "L" else "Marginal kernel K, since no L exists"
    labels = [label_text(item) for item in fitted.samples.items]
    try:
        low, high = intervals(fitted, 1 - LEVEL, name, None, "profile", None)
    except ValueError as error:
        is_shown = np.tri(len(labels), dtype=bool) | (not fitted.dpp._law.is_symmetric)
        rows = [
            [label, *(f"{x:z.3g}" if is_shown[i, j] else "" for j, x in enumerate(kernel[i]))]
            for i, label in enumerate(labels)
        ]
        yield Table(title, ["", *labels], rows)
        yield f"No intervals: {error}."
        return
    rows = [
        [labels[i], labels[j], *(f"{values[i, j]:z.3g}" for values in (kernel, low, high))]
        for i, j in zip(*np.triu_indices(len(labels)), strict=True)
        if not np.isnan(low[i, j])
    ]
    header = ["item", "item", "estimate", "low", "high"]
    yield Table(f"{title}, with {1 - LEVEL:.0%} intervals", header, rows, n_text_columns=2)


def _without_rounding(kernel: FloatArray) -> FloatArray:
    roots = np.sqrt(np.abs(kernel.diagonal()))
    return np.where(np.abs(kernel) < 1e-9 * np.outer(roots, roots), 0, kernel)


def repulsions(fitted: Fitted, pairs: Pairs, within: str) -> str | Table:
    n_clear, tested = np.count_nonzero(pairs.adjusted_pvalue < LEVEL), len(pairs.first)
    if not n_clear:
        return (
            "No two items are seen together clearly less often than independent ones would "
            f"be{within}, allowing for the {counted(tested, 'pair')} tested."
        )
    labels, n_samples = fitted.samples.items, fitted.samples.n_samples
    rows = [
        [
            *(label_text(labels[first]), label_text(labels[second]), f"{correlation:z.3f}"),
            *(count_text(seen), *(_expected_text(count, n_samples) for count in expected)),
            f"{adjusted:.1g}" if adjusted > 1e-9 else "<1e-09",
        ]
        for first, second, correlation, seen, *expected, _, adjusted in zip(
            *(column[: min(n_clear, N_REPULSIONS)] for column in pairs), strict=True
        )
    ]
    return Table(
        f"Strongest repulsions{within}, with the sets that hold both items ({n_clear:,} of "
        f"{counted(tested, 'pair')} are clear)",
        ["item", "item", "correlation", "seen", "DPP", "independent", "adjusted p"],
        rows,
        n_text_columns=2,
    )


def _attractions(fitted: Fitted, pairs: Pairs, within: str) -> Iterator[Table]:
    """Those in the model, which only a skew part gives."""
    labels, n_samples = fitted.samples.items, fitted.samples.n_samples
    rows = [
        [
            *(label_text(labels[items[row]]) for items in (pairs.first, pairs.second)),
            *(f"{pairs.correlation[row]:.3f}", count_text(pairs.seen[row])),
            *(_expected_text(mean[row], n_samples) for mean in (pairs.expected, pairs.independent)),
        ]
        for row in np.argsort(-pairs.correlation, kind="stable")[:N_REPULSIONS]
        if pairs.correlation[row] > LEAST_CORRELATION
    ]
    if rows:
        title = f"Strongest fitted attractions{within}, with the sets that hold both items"
        header = ["item", "item", "correlation", "seen", "DPP", "independent"]
        yield Table(title, header, rows, n_text_columns=2)


def _expected_text(count: float, n_samples: float) -> str:
    return f"{count:,.1f}" if isinstance(n_samples, int) and count < 1e9 else f"{count:.3g}"


def _advice(fitted: Fitted, frequencies: FloatArray, scores: list[_Score]) -> Iterator[str]:
    if len(scores) == 2:
        yield (
            "No set is empty, so the gain given a nonempty set is the fair one. If empty sets "
            f"could not have been recorded, fit with {option('nonempty', True)}."
        )
    _, ours, theirs, gain = scores[-1]
    is_overfitted = gain <= 0 and not math.isclose(ours, theirs, abs_tol=1e-7)
    if fitted.options.shrinkage:
        if is_overfitted:
            yield "Shrinkage needs less correction than this; to measure it, score held-out sets."
        return
    if is_overfitted and fitted.options.method == "mle":
        yield (
            "The fit has more parameters than these sets can support. To predict, fit with "
            f"{option('shrinkage', 'cv')}."
        )
    if n_unseen := int((frequencies == 0).sum()):
        yield (
            f"The fit rules out the {counted(n_unseen, 'item')} that no set holds; "
            f"{option('shrinkage', 'cv')} leaves every item a chance."
        )


def _attraction(fitted: Fitted, frequencies: FloatArray) -> Iterator[str]:
    """Attraction between some pairs is common in data that repel on the whole."""
    samples = fitted.samples
    if not fitted.bounds_attraction:
        return
    if ratio := _diagnostics.size_dispersion(samples, frequencies):
        yield (
            "These data attract more than any symmetric DPP can: the variance of the sets' sizes "
            f"is {ratio:.3g} times the most that one allows. The fit describes only the repulsion."
        )
    if pair := _diagnostics.attracting_pair(samples, frequencies):
        first, second = (label_text(samples.items[row]) for row in (pair.first, pair.second))
        others = f" At least {pair.n_pairs:,} pairs clearly do so." if pair.n_pairs > 1 else ""
        yield (
            f'Items "{first}" and "{second}" go together more often than a DPP allows: in '
            f"{counted(round(pair.observed, 6), 'set')}, against about "
            f"{_expected_text(pair.expected, samples.n_samples)} at most.{others}"
        )
    if ratio or pair:
        yield (
            "Items often attract because the sets are of different kinds. "
            f"{option('classes', 'auto')} fits such hidden classes, and the repulsion within them; "
            f"{option('symmetric', False)} lets pairs attract."
        )
