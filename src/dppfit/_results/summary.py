"""What a fit found, in words and a few numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from dppfit import _diagnostics
from dppfit._diagnostics import count_empty
from dppfit._families import independent as independent_items
from dppfit._fitting.conditions import ANY_SET, NONEMPTY
from dppfit._fitting.scoring import mean_log_likelihood
from dppfit._models import DPP
from dppfit._results.report import Summary, Table, count_text, counted, label_text
from dppfit._typing import FloatArray

if TYPE_CHECKING:
    from dppfit._results.single import FitResult

MAX_ITEMS_IN_KERNEL = 6
N_REPULSIONS = 5

# A name, and the log-likelihoods of the fit and of independent items.
_Comparison = tuple[str, float, float]


def summarise(result: FitResult, spell: Callable[[str], str] = str) -> Summary:
    """`spell` rewrites the sentences that name options, for the command line."""
    if result._problem or not result._samples or not result.n_items:
        return Summary._of([spell(result.message)])
    frequencies = _diagnostics.item_frequencies(result._samples)
    parts: list[str | Table] = [spell(_heading(result)), spell(result.message)]
    if has_model(result):
        comparisons = list(_comparisons(result, frequencies))
        parts.append(_likelihoods(comparisons))
        if result.n_items <= MAX_ITEMS_IN_KERNEL:
            parts += _kernel(result, spell)
        if result.n_items > 1:
            parts.append(_repulsions(result))
        parts += map(spell, _advice(result, frequencies, comparisons))
    return Summary._of([*parts, *_attraction(result, frequencies)])


def has_model(result: FitResult) -> bool:
    """False if the fit diverged."""
    return result._estimate.K is not None or result._estimate.model is not None


def _heading(result: FitResult) -> str:
    options = [f'method="{result.method}"']
    if result._options.rank is not None:
        options.append(f"rank={result._options.rank}")
    if result.nonempty:
        options.append("nonempty=True")
    if result._options.shrinkage:
        is_chosen = result._options.shrinkage == "cv"
        options.append(f"shrinkage={result.shrinkage:g}{' by cross-validation' * is_chosen}")
    sets, items = counted(result.n_samples, "set"), counted(result.n_items, "item")
    return f"DPP fitted to {sets} of {items} ({', '.join(options)})"


def _comparisons(result: FitResult, frequencies: FloatArray) -> Iterator[_Comparison]:
    """The last is the fairest."""
    value = result.log_likelihood
    if not result.nonempty:
        yield "any set", value, _rival_value(result, frequencies, False)
        nonempty_chance = -math.expm1(result.model._law.log_empty())
        if count_empty(result._samples) or not nonempty_chance > 0:
            return
        value -= math.log(nonempty_chance)
    yield "given a nonempty set", value, _rival_value(result, frequencies, True)


def _rival_value(result: FitResult, frequencies: FloatArray, nonempty: bool) -> float:
    condition = NONEMPTY if nonempty else ANY_SET
    rival = independent_items.rival(result._samples, result.shrinkage, condition)
    return mean_log_likelihood(rival, result._samples, condition)


def _likelihoods(comparisons: list[_Comparison]) -> Table:
    rows = [
        [name, f"{ours:z.4f}", f"{theirs:z.4f}", f"{ours - theirs:+z.4f}"]
        for name, ours, theirs in comparisons
    ]
    title = "Mean log-likelihood of the fitted sets, in nats"
    return Table(title, ["", "DPP", "independent items", "gain"], rows)


def _kernel(result: FitResult, spell: Callable[[str], str]) -> Iterator[str | Table]:
    name: Literal["L", "K"] = "L" if result.model._law.has_ensemble() else "K"
    kernel = _without_rounding(getattr(result, name))
    cells = [[f"{entry:z.3g}" for entry in row] for row in kernel]
    title = "Kernel L" if name == "L" else "Marginal kernel K, since no L exists"
    try:
        errors = result.std_errors(name)
    except ValueError as error:
        notes = [spell(f"No standard errors: {error}.")]
    else:
        title += " (standard errors in brackets)"
        for i, j in np.argwhere(np.isfinite(errors)):
            cells[i][j] += f" ({errors[i, j]:#.2g})".replace(".)", ")")
        notes = []
        if np.isnan(errors).any():
            notes.append("The data determine no standard error for an entry without one.")
        if np.triu(np.abs(kernel) < 2 * errors, 1).any():
            notes.append("Some links may be zero; there, trust conf_int() over standard errors.")
    labels = [label_text(item) for item in result.items]
    rows = [[labels[i], *row[: i + 1], *[""] * (len(row) - i - 1)] for i, row in enumerate(cells)]
    yield Table(title, ["", *labels], rows)
    if notes:
        yield " ".join(notes)


def _without_rounding(kernel: FloatArray) -> FloatArray:
    roots = np.sqrt(np.abs(kernel.diagonal()))
    return np.where(np.abs(kernel) < 1e-9 * np.outer(roots, roots), 0, kernel)


def _repulsions(result: FitResult) -> str | Table:
    first, second, correlations = _diagnostics.strongest_repulsions(result.model, N_REPULSIONS)
    if not len(correlations):
        return "No two items repel noticeably under the fit."
    rows, places = np.unique([first, second], return_inverse=True)
    pairs = tuple(places.reshape(2, -1))
    nonempty = not count_empty(result._samples)
    independent = independent_items.rival(
        result._samples, result.shrinkage, NONEMPTY if nonempty else ANY_SET
    )

    def expected(model: DPP) -> list[str]:
        chances = _diagnostics.pair_chances(model, rows, nonempty)[pairs]
        return [_expected_text(result.n_samples * chance, result) for chance in chances]

    columns = (
        [label_text(result.items[row]) for row in first],
        [label_text(result.items[row]) for row in second],
        [f"{value:.3f}" if value < -0.01 else f"{value:.2g}" for value in correlations],
        map(count_text, _diagnostics.pair_counts(result._samples, rows)[pairs]),
        expected(result.model),
        expected(independent),
    )
    return Table(
        "Strongest repulsions, and the number of sets that hold both items",
        ["item", "item", "correlation", "seen", "DPP", "independent"],
        list(zip(*columns, strict=True)),
        n_text_columns=2,
    )


def _expected_text(count: float, result: FitResult) -> str:
    return f"{count:,.1f}" if isinstance(result.n_samples, int) and count < 1e9 else f"{count:.3g}"


def _advice(
    result: FitResult, frequencies: FloatArray, comparisons: list[_Comparison]
) -> Iterator[str]:
    if len(comparisons) == 2:
        yield (
            "No set is empty, so the gain given a nonempty set is the fair one. If empty sets "
            "could not have been recorded, fit with nonempty=True."
        )
    if result.shrinkage or result.method != "mle":
        return
    _, ours, theirs = comparisons[-1]
    n_links = _count_links(result)
    # Fits to independent items gain about 0.4 nats in all for each parameter, give or take.
    by_chance = (0.4 * n_links + 2 * math.sqrt(n_links)) / result.n_samples
    if n_links and abs(ours - theirs) < 1e-7:
        yield "Independent items explain these sets as well as the DPP does."
    elif 0 < ours - theirs < by_chance:
        yield (
            f"With {counted(n_links, 'parameter')} more than independent items, a gain this small "
            'may be noise: score held-out sets. To predict, fit with shrinkage="cv".'
        )
    if n_unseen := int((frequencies == 0).sum()):
        yield (
            f"The fit rules out the {counted(n_unseen, 'item')} that no set holds; "
            'shrinkage="cv" leaves every item a chance.'
        )


def _count_links(result: FitResult) -> int:
    """The free parameters beyond the diagonal."""
    n_items, rank = result.n_items, result._options.rank
    if rank is not None and rank < n_items:
        return min(n_items * rank - math.comb(rank, 2), math.comb(n_items, 2))
    rank = n_items - result._estimate.outcome.n_zeros
    return max(n_items * (rank - 1) - math.comb(rank, 2), 0)


def _attraction(result: FitResult, frequencies: FloatArray) -> Iterator[str]:
    """Attraction between some pairs is common in data that repel on the whole."""
    if ratio := _diagnostics.size_dispersion(result._samples, frequencies):
        yield (
            "These data attract more than any symmetric DPP can: the variance of the sets' sizes "
            f"is {ratio:.3g} times the most that one allows. The fit describes only the repulsion."
        )
    if pair := _diagnostics.attracting_pair(result._samples, frequencies):
        first, second = (label_text(result.items[row]) for row in (pair.first, pair.second))
        others = f" At least {pair.n_pairs:,} pairs clearly do so." if pair.n_pairs > 1 else ""
        yield (
            f'Items "{first}" and "{second}" go together more often than a DPP allows: in '
            f"{counted(round(pair.observed, 6), 'set')}, against about "
            f"{_expected_text(pair.expected, result)} at most.{others}"
        )
