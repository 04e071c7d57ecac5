"""What a fit found, in words and a few numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dppfit import _diagnostics
from dppfit._families.independent import baseline
from dppfit._fitting.conditions import ANY_SET, NONEMPTY
from dppfit._fitting.options import OPTIONS, FitOptions
from dppfit._fitting.protocols import Condition
from dppfit._fitting.scoring import mean_log_likelihood
from dppfit._inference.fitted import Fitted
from dppfit._inference.intervals import intervals
from dppfit._inference.pairs import judge_pairs
from dppfit._results.classes import class_table
from dppfit._results.pair_tables import LEVEL, attractions, count_clear, expected_text, repulsions
from dppfit._results.report import Summary, Table, counted, label_text
from dppfit._runtime.wording import option
from dppfit._typing import FloatArray

MAX_ITEMS_IN_KERNEL = 6
# Half the last digit that is shown of a mean log-likelihood.
RESOLUTION = 5e-5
# The gain for each parameter beyond which the data begin to fix the signs.
FIRM_NATS = 2
# The options that say which model was fitted, not how.
_SHOWN = OPTIONS.keys() - {"blocks", "start", "effort", "max_iter", "step_size", "shrinkage"}


class _Score(NamedTuple):
    condition: Condition
    ours: float
    independent: float


def summarise(fitted: Fitted, message: str) -> Summary:
    frequencies = _diagnostics.item_frequencies(fitted.samples)
    parts: list[str | Table] = [heading(fitted), message]
    if fitted.estimate.has_model:
        parts += _findings(fitted, frequencies)
    return Summary._of([*parts, *_attraction(fitted, frequencies)])


def _findings(fitted: Fitted, frequencies: FloatArray) -> Iterator[str | Table]:
    samples, has_classes = fitted.samples, len(fitted.parts) > 1
    scores, pairs = _scores(fitted), judge_pairs(fitted)
    n_extra = _further_parameters(fitted, frequencies)
    yield _likelihoods(fitted, scores, n_extra)
    if has_classes:
        yield from _similarity_beyond_classes(fitted)
        yield class_table(fitted)
    elif samples.n_items <= MAX_ITEMS_IN_KERNEL:
        yield from _kernel(fitted)
    if samples.n_items > 1:
        yield from repulsions(samples, pairs, " within the classes" * has_classes)
        yield from attractions(samples, pairs, " within the classes" * has_classes)
    gain = scores[-1].ours - scores[-1].independent
    is_doubtful = _corrected(fitted, gain, n_extra) <= 0
    if (
        fitted.n_parameters > fitted.unlinked.n_parameters
        and is_doubtful
        and not count_clear(pairs)
    ):
        yield "No repulsion in these sets differs from chance."
    if len(scores) > 1:
        yield _without_empty_sets(fitted, count_clear(pairs))
    if fitted.options.shrinkage:
        return
    if is_doubtful and gain > RESOLUTION and fitted.options.method == "mle":
        yield (
            f"Much of the gain may be chance. To predict, fit with {option('shrinkage', 'cv')}, "
            "and measure the gain on held-out sets."
        )
    if n_unseen := int((frequencies == 0).sum()):
        yield (
            f"The fit rules out the {counted(n_unseen, 'item')} that no set holds; "
            f"{option('shrinkage', 'cv')} leaves every item a chance."
        )


def heading(fitted: Fitted) -> str:
    samples, options, estimate = fitted.samples, fitted.options, fitted.estimate
    shown = [option("method", options.method)]
    for name, value in options._asdict().items():
        if name in _SHOWN and value is not FitOptions._field_defaults[name]:
            shown.append(option(name, value))
    if options.shrinkage:
        how = " by cross-validation" * (options.shrinkage == "cv")
        shown.append(option("shrinkage", float(estimate.shrinkage)).removesuffix(".0") + how)
    sets, items = counted(samples.n_samples, "set"), counted(samples.n_items, "item")
    if options.blocks is not None:
        items += f" in {counted(len(fitted.groups or ()), 'block')}"
    return f"DPP fitted to {sets} of {items} ({', '.join(shown)})"


def _scores(fitted: Fitted) -> list[_Score]:
    """The fit beside independent items, under one or two conditions. The last is the fairest."""
    samples, condition, model = fitted.samples, fitted.options.condition, fitted.model

    def score(condition: Condition) -> _Score:
        models = model, baseline(samples, fitted.estimate.shrinkage, condition)
        return _Score(condition, *(mean_log_likelihood(one, samples, condition) for one in models))

    is_null = not (fitted.options.shrinkage or fitted.options.classes)
    values = (one.estimate.outcome.value for one in (fitted, fitted.unlinked))
    own = _Score(condition, *values) if is_null else score(condition)
    if condition is not ANY_SET or fitted.sizes[0] or not model.expected_size:
        return [own]
    fair = score(NONEMPTY)
    return [own, fair] if fair.independent - own.independent > RESOLUTION else [own]


def _further_parameters(fitted: Fitted, frequencies: FloatArray) -> int:
    """The free ones that independent items lack."""
    n_items, n_zeros = fitted.samples.n_items, fitted.estimate.outcome.n_zeros
    count = fitted.n_parameters + fitted.options.condition.frees_scale - n_items
    if n_zeros:
        # On the boundary only the kernels of that rank are within reach.
        n_seen, rank = int(np.count_nonzero(frequencies)), n_items - n_zeros
        count = min(count, max(n_seen * (rank - 1) - math.comb(rank, 2), 0))
    return count


def _corrected(fitted: Fitted, gain: float, count: int) -> float:
    """What a gain in the mean, from this many further parameters, comes to on new sets."""
    n_items, n_samples, options = fitted.samples.n_items, fitted.samples.n_samples, fitted.options
    # A pair that was chosen as the best of N costs 2 log N (Foster and George, 1994).
    each = max(2 * math.log(n_items), 1) if isinstance(options.blocks, str) else 1
    # Beyond the links of a tree, each has a sign, which the search chooses unless the data do.
    n_loose = max(count - n_items + 1, 0) / max(gain * n_samples / (FIRM_NATS * max(count, 1)), 1)
    # Given the size, all links can be large together without showing in the pairs.
    charge = count * each + n_loose * math.log(4 if options.condition.frees_scale else 2)
    # Links that are held near zero are not free. At worst, new sets lose what the fit's own gained.
    return max(gain - charge / n_samples, -abs(gain))


def _likelihoods(fitted: Fitted, scores: list[_Score], n_extra: int) -> Table:
    rows = [
        [
            one.name,
            f"{ours:z.4f}",
            f"{theirs:z.4f}",
            f"{_corrected(fitted, ours - theirs, n_extra):+z.4f}",
        ]
        for one, ours, theirs in scores
    ]
    title = "Mean log-likelihood of the fitted sets, in nats"
    header = ["", "DPP", "independent items", "corrected gain"]
    if n_extra and fitted.options.shrinkage:
        title += ". With shrinkage, only held-out sets can measure the gain"
        return Table(title, header[:-1], [row[:-1] for row in rows])
    if n_extra:
        title += f". The gain is corrected for {counted(n_extra, 'further parameter')}"
        title += ", and for their choice" * isinstance(fitted.options.blocks, str)
    return Table(title, header, rows)


def _similarity_beyond_classes(fitted: Fitted) -> Iterator[str]:
    n_links = fitted.n_parameters - fitted.unlinked.n_parameters
    if n_links and not fitted.options.shrinkage:
        gain = fitted.estimate.outcome.value - fitted.unlinked.estimate.outcome.value
        yield (
            f"The similarity adds {gain:z.4f} nats to the same classes with {option('rank', 0)}, "
            f"or {_corrected(fitted, gain, n_links):+z.4f} when corrected for "
            f"its {counted(n_links, 'parameter')}."
        )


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


def _without_empty_sets(fitted: Fitted, n_clear: int) -> str:
    """The mere absence of empty sets makes items seem to repel."""
    text = (
        "No set is empty, so the gain given a nonempty set is the fair one. If empty sets could "
        f"not have been recorded, fit with {option('nonempty', True)}"
    )
    if n_clear and not fitted.options.classes:
        # The test needs only the independent items, which this fits afresh.
        given = Fitted(fitted.samples, FitOptions(nonempty=True), fitted.estimate)
        if (fewer := count_clear(judge_pairs(given))) < n_clear:
            text += f", which leaves {fewer:,} of the {counted(n_clear, 'clear pair')}"
    return f"{text}."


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
            f"{expected_text(pair.expected, samples.n_samples)} at most.{others}"
        )
    if ratio or pair:
        yield (
            "Items often attract because the sets are of different kinds. "
            f"{option('classes', 'auto')} fits such hidden classes, and the repulsion within them; "
            f"{option('symmetric', False)} lets pairs attract."
        )
