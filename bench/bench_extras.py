"""The scikit-learn estimator beside NumPy, and the plots beside the same pictures made by hand."""

import baseline
import numpy as np
import pytest
from cases import numpy_log_probs, random_kernel
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.utils import check_array

import dppfit
from dppfit import plot
from dppfit.sklearn import DPPEstimator


def model_and_rows(n_items, n_sets, seed):
    rng = np.random.default_rng(seed)
    model = dppfit.DPP(L=random_kernel(n_items, rng)).rescale(min(n_items / 3, 5))
    return model, np.asfortranarray(model.sample(n_sets, rng=rng).to_indicator())


def as_sets(X):
    """As any estimator must, this checks its input."""
    X = check_array(X)
    return np.split(X.nonzero()[1], X.sum(axis=1).cumsum()[:-1])


@pytest.mark.parametrize(("n_items", "n_sets"), [(5, 200), (13, 10_000), (13, 100_000)])
@pytest.mark.parametrize("name", ["fit", "score", "score_samples", "sample"])
def test_estimator(race, seed, name, n_items, n_sets):
    model, X = model_and_rows(n_items, n_sets, seed)
    estimator = DPPEstimator("newton", start=model.L, threads=1).fit(X)
    L, count, rng = estimator.model_.L, n_sets // 10, np.random.default_rng(seed)
    chances, vectors = np.linalg.eigh(estimator.model_.K)

    def fit(start=model.L):
        likelihood = baseline.Likelihood([items.tolist() for items in as_sets(X)], n_items)
        return baseline.newton(likelihood, np.array(start))[1]

    def sample():
        rows = np.zeros((count, n_items), np.int32)
        for row in rows:
            row[baseline.sample(chances, vectors, rng)] = 1
        return rows

    calls = {
        "fit": (lambda: estimator.fit(X).result_.log_likelihood, fit),
        "score": (lambda: estimator.score(X), lambda: numpy_log_probs(L, as_sets(X)).mean()),
        "score_samples": (
            lambda: estimator.score_samples(X),
            lambda: numpy_log_probs(L, as_sets(X)),
        ),
        "sample": (lambda: estimator.sample(count), sample),
    }
    rows = count if name == "sample" else n_sets
    ours, theirs = race(f"`DPPEstimator.{name}`, N = {n_items}, {rows:,} rows", *calls[name])
    if name == "sample":
        assert ours.shape == theirs.shape
    else:
        # Two local methods may pick different maxima, so NumPy checks ours by going on from it.
        expected = fit(L) if name == "fit" else theirs
        assert_allclose(ours, expected, atol=0.1 / n_sets if name == "fit" else 1e-9)


def kernel_by_hand(ax, model, X):
    rows = np.sort(np.argsort(-model.marginals)[: plot.LABELLED_ITEMS])
    K = model.K[np.ix_(rows, rows)]
    ax.figure.colorbar(ax.imshow(K, cmap="RdBu_r", interpolation="nearest"), ax=ax)
    ax.set_xticks(range(len(rows)), rows, rotation=90)
    ax.set_yticks(range(len(rows)), rows)
    ax.set_title("K" if len(K) <= 10 else "Repulsion")
    for (i, j), entry in np.ndenumerate(K) if len(K) <= 10 else ():
        ax.text(j, i, f"{entry:.2f}", ha="center", va="center")


def repulsions_by_hand(ax, model, X):
    first, second = np.triu_indices(model.n_items, 1)
    spreads = np.sqrt(model.marginals * (1 - model.marginals))
    correlations = -(model.K[first, second] ** 2) / (spreads[first] * spreads[second])
    best = np.argsort(correlations)[:15]
    ax.barh(range(len(best)), correlations[best])
    ax.set_yticks(range(len(best)), [f"{first[at]} – {second[at]}" for at in best])
    ax.set(xlabel="correlation under the model", title="Strongest repulsions")


def sizes_by_hand(ax, model, X):
    observed = np.bincount(X.sum(axis=1)) / len(X)
    ax.bar(range(len(observed)), observed, label="observed")
    for name, chances in ("DPP", np.linalg.eigvalsh(model.K)), ("independent", X.mean(axis=0)):
        sizes = np.ones(1)
        for chance in chances:
            sizes = np.convolve(sizes, [1 - chance, chance])
        ax.plot(sizes[: len(observed)], "o-", label=name)
    ax.set(xlabel="items in the set", ylabel="share of the sets", title="Set sizes")
    ax.legend()


def pairs_by_hand(ax, model, X):
    rows = np.sort(np.argsort(-X.mean(axis=0))[:100])
    chosen, K = X[:, rows].astype(float), model.K[np.ix_(rows, rows)]
    upper, shares = np.triu_indices(len(rows), 1), chosen.mean(axis=0)
    observed = (chosen.T @ chosen / len(X))[upper]
    ax.scatter(np.outer(shares, shares)[upper], observed, 8, label="independent", linewidths=0)
    expected = (np.outer(K.diagonal(), K.diagonal()) - K**2)[upper]
    ax.scatter(expected, observed, 8, label="DPP", linewidths=0)
    ax.plot([0, observed.max()], [0, observed.max()])
    for set_scale in ax.set_xscale, ax.set_yscale:
        set_scale("function", functions=(lambda x: np.sqrt(np.abs(x)), np.square))
    ax.set(xlabel="expected share", ylabel="observed share", title="Pairs")
    ax.legend(loc="lower right")


def rendered(draw):
    canvas = FigureCanvasAgg(Figure())
    ax = canvas.figure.subplots()
    draw(ax)
    canvas.draw()
    return ax


BY_HAND = {
    "kernel": kernel_by_hand,
    "repulsions": repulsions_by_hand,
    "sizes": sizes_by_hand,
    "pairs": pairs_by_hand,
}


@pytest.mark.parametrize(("n_items", "n_sets"), [(5, 200), (101, 10_000), (1003, 100_000)])
@pytest.mark.parametrize("name", BY_HAND)
def test_plot(race, seed, name, n_items, n_sets):
    model, X = model_and_rows(n_items, n_sets, seed)
    data = [dppfit.Samples.from_indicator(X)] if name in ("sizes", "pairs") else []
    ours, theirs = race(
        f"`plot.{name}`, N = {n_items:,}",
        lambda: rendered(lambda ax: getattr(plot, name)(model, *data, ax=ax)),
        lambda: rendered(lambda ax: BY_HAND[name](ax, model, X)),
        seconds=0.8,
    )
    assert ours.get_title().startswith(theirs.get_title())


def test_plot_of_convergence(race, seed):
    result = dppfit.fit(model_and_rows(7, 1000, seed)[1])

    def by_hand(ax):
        ax.plot(result.trace, "o", label="each local fit")
        ax.step(range(len(result.trace)), np.fmax.accumulate(result.trace), label="best so far")
        ax.set(xlabel="local fit", ylabel="mean log-likelihood", title="Convergence")
        ax.legend()

    ours, theirs = race(
        "`plot.convergence`",
        lambda: rendered(lambda ax: plot.convergence(result, ax=ax)),
        lambda: rendered(by_hand),
        seconds=0.8,
    )
    assert_allclose(ours.lines[0].get_ydata(), theirs.lines[0].get_ydata())
