"""Pictures of a model and its fit. They need the extra ``dppfit[plot]``.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from dppfit import _diagnostics
from dppfit._checks import integer
from dppfit._data import Data, Samples, as_samples
from dppfit._diagnostics import count_empty
from dppfit._families.independent import rival
from dppfit._fitting.conditions import ANY_SET, NONEMPTY
from dppfit._fitting.parts import dpps_of, pair_chances, parts_of
from dppfit._fitting.protocols import Condition
from dppfit._likelihood import require_data
from dppfit._models import DPP, CovariateDPP, Mixture
from dppfit._results import FitResult
from dppfit._results.report import label_text
from dppfit._runtime import extras
from dppfit._typing import FloatArray, Positions

extras.require("matplotlib", "plot", "dppfit.plot")

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["convergence", "kernel", "pairs", "repulsions", "sizes"]

# Of more items than this, the commonest are shown.
SHOWN_ITEMS = 100
# More labels than this cannot be read.
LABELLED_ITEMS = 40
MAX_CHOSEN_ITEMS = 500
_MAX_ITEMS_WITH_NUMBERS = 10
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_OBSERVED, _FITTED, _INDEPENDENT = "0.75", "C0", "C1"


def kernel(
    fitted: FitResult | DPP,
    kernel: str = "K",
    *,
    items: Iterable[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The kernel as a heat map of which items replace each other.

    The colours are set by the entries off the diagonal, and the diagonal is grey.

    Parameters
    ----------
    fitted : FitResult or DPP
    kernel : {"K", "L", "similarity"}
        The similarity is K_ij / √(K_ii K_jj), which rare items show as well as common ones. A
        pair occurs 1 − similarity² times as often as if independent. A fit with `classes` has
        only this, for its largest class.
    items : iterable, optional
        The items to show, in order. By default all, or the 40 that repel most; more than 10 are
        ordered so that similar ones are neighbours.
    ax : Axes, optional

    Examples
    --------
    >>> dppfit.plot.kernel(dppfit.DPP(L=[[2, 1], [1, 2]], items=["tea", "coffee"])).get_title()
    'K'
    """
    model = _model_of(fitted, kernel == "similarity")
    rows, scope = _repelling_rows(model) if items is None else (_listed_rows(model, items), "")
    matrix = _matrix(model, kernel, rows)
    is_diagonal = np.eye(len(rows), dtype=bool)
    apart = np.where(is_diagonal, 0, matrix)
    side = float(np.clip(3 + 0.16 * len(rows), 4.5, 14))
    ax = _axes(ax, (side + 1, side))
    limit = float(np.abs(apart).max()) or 1
    colours, lowest = ("RdBu_r", -limit) if apart.min() < -1e-9 * limit else ("Reds", 0)
    image = ax.imshow(matrix, cmap=colours, vmin=lowest, vmax=limit, interpolation="nearest")
    grey = is_diagonal[:, :, None] * np.array([0.85, 0.85, 0.85, 1])
    ax.imshow(grey, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, shrink=0.8)
    labels = [label_text(model.items[row]) for row in rows]
    size = float(np.clip(50 * ax.bbox.height / ax.figure.dpi / len(rows), 2, 10))
    turn = 90 if max(map(len, labels)) > (2 if len(rows) < 40 else 1) else 0
    ax.set_xticks(range(len(rows)), labels, rotation=turn, fontsize=size, **_AS_TEXT)
    ax.set_yticks(range(len(rows)), labels, fontsize=size, **_AS_TEXT)
    ax.set_title(f"{kernel} {_within(fitted)}".strip() + scope)
    if len(rows) <= _MAX_ITEMS_WITH_NUMBERS:
        for (i, j), entry in np.ndenumerate(matrix):
            colour = "white" if abs(apart[i, j]) > 0.6 * limit else "black"
            text = f"{entry:z.2f}" if 0.1 <= np.abs(matrix).max() < 100 else f"{entry:z.2g}"
            ax.text(j, i, text, ha="center", va="center", color=colour, fontsize=7)
    return ax


def repulsions(fitted: FitResult | DPP, count: int = 15, *, ax: Axes | None = None) -> Axes:
    """The `count` pairs whose presence is most negatively correlated.

    With `classes`, that is within the largest class.

    Examples
    --------
    >>> len(dppfit.plot.repulsions(dppfit.DPP(L=[[2, 1], [1, 2]])).patches)
    1
    """
    model = _model_of(fitted, True)
    count = min(integer(count, "count", 1), MAX_CHOSEN_ITEMS)
    first, second, correlations = _diagnostics.strongest_repulsions(model, count)
    labels = [
        f"{label_text(model.items[i])}  –  {label_text(model.items[j])}"
        for i, j in zip(first, second, strict=True)
    ]
    width = 5 + 0.07 * max(map(len, labels), default=0)
    ax = _axes(ax, (width, 1.4 + 0.24 * len(labels)))
    ax.barh(range(len(labels)), correlations, color=_FITTED)
    ax.set_yticks(range(len(labels)), labels, **_AS_TEXT)
    ax.set_xlim(0, 1.05 * correlations[0] if labels else -1)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    ax.set_xlabel(f"correlation {_within(fitted) or 'under the model'}")
    ax.set_title("Strongest repulsions" if labels else "No two items repel")
    return ax


def sizes(fitted: FitResult | DPP, data: Data | None = None, *, ax: Axes | None = None) -> Axes:
    """The sizes of the observed sets, beside those of the model and of independent items.

    Parameters
    ----------
    fitted : FitResult or DPP
    data : Samples, list of sets, or indicator matrix, optional
        By default, the sets that were fitted.
    ax : Axes, optional

    Examples
    --------
    >>> dppfit.plot.sizes(dppfit.fit(dppfit.Samples.from_table([4, 3, 2, 1]))).get_xlabel()
    'items in the set'
    """
    model, samples, condition = _model_and_data(fitted, data)
    observed = _diagnostics.size_frequencies(samples)
    fair = ANY_SET if count_empty(samples) else NONEMPTY
    ours = condition.applied(model, observed).size_distribution()
    theirs = fair.applied(rival(samples, 0, fair), observed).size_distribution()
    # A few huge sets would squeeze all the others into a corner.
    last = max(int(each.cumsum().searchsorted(0.995)) for each in (observed, ours, theirs))
    shown = np.arange(min(last + 1, model.n_items) + 1)
    ax = _axes(ax, (6, 4))
    heights = np.pad(observed, (0, len(shown)))[shown]
    ax.bar(shown, heights, 0.8 if last < 60 else 1, color=_OBSERVED, label="observed")
    dot = "o" if last < 40 else ""
    ax.plot(shown, ours[shown], f"{dot}-", color=_FITTED, markersize=4, label="DPP")
    name = _independent_name(fair)
    ax.plot(shown, theirs[shown], f"{dot}--", color=_INDEPENDENT, markersize=3, label=name)
    beyond = f" (the largest has {len(observed) - 1:,})" if len(observed) > len(shown) else ""
    ax.set(xlabel=f"items in the set{beyond}", ylabel="share of the sets", title="Set sizes")
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def pairs(
    fitted: FitResult | DPP,
    data: Data | None = None,
    *,
    items: Iterable[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How often each pair was seen together, against how often the model expects it.

    Pairs far above the diagonal attract, which no symmetric DPP can fit. Both axes are on a
    square-root scale, on which counting noise is the same size everywhere.

    Parameters
    ----------
    fitted : FitResult or DPP
    data : Samples, list of sets, or indicator matrix, optional
        By default, the sets that were fitted.
    items : iterable, optional
        The items whose pairs to show. By default all, or the 100 commonest.
    ax : Axes, optional

    Examples
    --------
    >>> dppfit.plot.pairs(dppfit.fit(dppfit.Samples.from_table([4, 3, 2, 1]))).get_title()
    'Pairs'
    """
    model, samples, condition = _model_and_data(fitted, data)
    frequencies = _diagnostics.item_frequencies(samples)
    rows, scope = _chosen_rows(model, frequencies, items)
    fair = NONEMPTY if condition is ANY_SET and not count_empty(samples) else condition
    shares = _diagnostics.size_frequencies(samples)
    upper = np.triu_indices(len(rows), 1)
    observed = _diagnostics.pair_counts(samples, rows)[upper] / samples.n_samples
    ours = pair_chances(parts_of(model, condition, shares), condition, rows)[upper]
    theirs = fair.pair_chances(rival(samples, 0, fair), rows, shares)[upper]
    ax = _axes(ax, (5.5, 5.5))
    dots: dict[str, Any] = {"s": 30 if len(observed) < 100 else 8, "linewidths": 0, "alpha": 0.7}
    ax.scatter(theirs, observed, color=_INDEPENDENT, label=_independent_name(fair), **dots)
    ax.scatter(ours, observed, color=_FITTED, label="DPP", **dots)
    top = 1.15 * float(np.max([observed, ours, theirs], initial=0)) or 1
    ax.plot([0, top], [0, top], color="0.3", linewidth=0.8)
    for set_scale in (ax.set_xscale, ax.set_yscale):
        set_scale("function", functions=(_signed_root, lambda x: x * np.abs(x)))
    ticks = [float(f"{top * share:.1g}") for share in (0, 0.02, 0.1, 0.3, 0.65)]
    limits, names = (-top / 2500, top), [f"{tick:g}" for tick in ticks]
    ax.set_xticks(ticks, names)
    ax.set_yticks(ticks, names)
    ax.set(xlim=limits, ylim=limits, title=f"Pairs{scope}")
    ax.set(xlabel="expected share of the sets", ylabel="observed share of the sets")
    ax.legend(loc="lower right")
    return ax


def convergence(result: FitResult, *, ax: Axes | None = None) -> Axes:
    """Where each local fit of a search ended, or how a single climb rose.

    Examples
    --------
    >>> result = dppfit.fit(dppfit.DPP(L=np.eye(5) + 1).sample(1000, rng=0))
    >>> dppfit.plot.convergence(result).get_title()
    'Convergence'
    """
    if not isinstance(result, FitResult):
        raise TypeError(f"result must be what fit returns, not a {type(result).__name__}")
    trace = result.trace
    if trace is None or not len(trace):
        raise ValueError(
            f"this fit kept no record of its progress, which only dppfit.fit with method 'mle' "
            f"or 'newton' does. {result.message}"
        )
    steps = np.arange(1, len(trace) + 1)
    ax = _axes(ax, (6, 4))
    if result.n_local_fits > 1:
        ax.plot(steps, trace, "o", color=_FITTED, markersize=4, alpha=0.7, label="each local fit")
        ax.step(steps, np.fmax.accumulate(trace), "0.3", where="post", label="best so far")
        ax.set_xlabel("local fit")
        ax.legend()
    else:
        ax.plot(steps, trace, "o-" if len(trace) < 60 else "-", color=_FITTED, markersize=4)
        ax.set_xlabel("step")
    measure = "penalised mean log-likelihood" if result.shrinkage else "mean log-likelihood"
    ax.set(ylabel=measure, title="Convergence")
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return ax


def _axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def _within(fitted: FitResult | DPP) -> str:
    has_classes = isinstance(fitted, FitResult) and (fitted.classes or 1) > 1
    return "in the largest class" * has_classes


def _model_of(fitted: FitResult | DPP, takes_classes: bool = False) -> DPP:
    if not isinstance(fitted, FitResult | DPP):
        raise TypeError(f"fitted must be the result of fit or a DPP, not a {type(fitted).__name__}")
    if isinstance(fitted, DPP):
        return fitted
    return dpps_of(fitted.model)[1][0] if takes_classes else fitted._modelled().dpp


def _model_and_data(
    fitted: FitResult | DPP, data: Data | None
) -> tuple[DPP | Mixture, Samples, Condition]:
    model = fitted.model if isinstance(fitted, FitResult) else _model_of(fitted)
    if isinstance(model, CovariateDPP):
        raise ValueError(
            "this plot needs sets that all follow one law, which those with covariates do not; "
            "pass model_at(z) and the sets near z, or see pairs()"
        )
    if data is None:
        if isinstance(fitted, DPP):
            raise TypeError("a DPP holds no data; pass the observed sets as data")
        data = fitted._samples
    samples = as_samples(data, model._items)
    require_data(samples)
    return model, samples, ANY_SET if isinstance(fitted, DPP) else fitted._options.condition


def _chosen_rows(
    model: DPP | Mixture, frequencies: FloatArray, items: Iterable[Any] | None
) -> tuple[Positions, str]:
    """Also what the title must say of the choice."""
    if items is None:
        rows = _diagnostics.commonest(frequencies, SHOWN_ITEMS)
        is_all = len(rows) == model.n_items
        return rows, "" if is_all else f": the {len(rows)} commonest of {model.n_items:,} items"
    return _listed_rows(model, items), ""


def _repelling_rows(model: DPP) -> tuple[Positions, str]:
    """The items of the strongest repulsions, with similar ones side by side."""
    if model.n_items <= _MAX_ITEMS_WITH_NUMBERS:
        return np.arange(model.n_items), ""
    from scipy.cluster import hierarchy

    first, second, _ = _diagnostics.strongest_repulsions(model, LABELLED_ITEMS**2 // 2)
    candidates = np.append(np.column_stack([first, second]), np.argsort(-model.marginals))
    rows = candidates[np.sort(np.unique(candidates, return_index=True)[1])[:LABELLED_ITEMS]]
    distances = 1 - np.abs(_matrix(model, "similarity", rows)[np.triu_indices(len(rows), 1)])
    tree = hierarchy.linkage(distances.clip(0), "average", optimal_ordering=True)
    scope = f": the {len(rows)} of {model.n_items:,} items that repel most"
    return rows[hierarchy.leaves_list(tree)], scope * (len(rows) < model.n_items)


def _listed_rows(model: DPP | Mixture, items: Iterable[Any]) -> Positions:
    rows = np.array(list(dict.fromkeys(model._items.positions(items, "items"))), np.intp)
    if not 0 < len(rows) <= MAX_CHOSEN_ITEMS:
        raise ValueError(f"items must list from 1 to {MAX_CHOSEN_ITEMS} items; got {len(rows)}")
    return rows


def _matrix(model: DPP, name: str, rows: Positions) -> FloatArray:
    if name not in ("K", "L", "similarity"):
        raise ValueError(f"kernel must be 'K', 'L' or 'similarity'; got {name!r}")
    K = model._law.L_on(rows) if name == "L" else model._law.K_on(rows)
    K = np.abs(K) if np.iscomplexobj(K) else K
    roots = np.sqrt(np.where(K.diagonal() > 0, K.diagonal(), np.inf))
    return K if name != "similarity" else K / roots / roots[:, None]


def _independent_name(condition: Condition) -> str:
    return "independent items" + ("" if condition is ANY_SET else f", {condition.name}")


def _signed_root(values: FloatArray) -> FloatArray:
    return np.asarray(np.sign(values) * np.sqrt(np.abs(values)))
