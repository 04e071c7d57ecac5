"""The summary, held-out scores and the time to import."""

import statistics
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy.sparse import csr_array

import dppfit
from dppfit import _diagnostics

IMPORT_TIMER = """
import time
start = time.perf_counter()
import numpy, scipy.linalg
middle = time.perf_counter()
import dppfit
print((time.perf_counter() - middle) / (middle - start))
"""


def catalogue(n_items, rank, mean_size, seed):
    rng = np.random.default_rng(seed)
    popularity = rng.permutation(1 / np.arange(5, n_items + 5))
    features = rng.standard_normal((n_items, rank)) * np.sqrt(popularity / rank)[:, None]
    return dppfit.DPP(features=features, diagonal=popularity).rescale(mean_size)


def test_import(record):
    if any("editable" in type(finder).__module__ for finder in sys.meta_path):
        pytest.skip("an editable install rebuilds on import; install the wheel")
    command = [sys.executable, "-P", "-c", IMPORT_TIMER]
    shares = [float(subprocess.check_output(command)) for _ in range(9)]
    share = statistics.median(shares)
    record("`import dppfit`, beside NumPy and `scipy.linalg`", f"+{share:.0%}", "under +20%")


@pytest.mark.parametrize(
    ("n_items", "n_sets", "options"),
    [
        (5, 30_000, {}),
        (100, 15_000, {"effort": 0.01}),
        (16_470, 90_000, {"rank": 20, "max_iter": 3, "effort": 0.01}),
    ],
)
@pytest.mark.filterwarnings("ignore::dppfit.ConvergenceWarning")
def test_summary(record, seed, n_items, n_sets, options):
    data = catalogue(n_items, 4, min(n_items / 3, 8), seed).sample(n_sets, rng=seed)
    result = dppfit.fit(data, **options)
    start = time.perf_counter()
    summary = result.summary()
    figure = f"{1000 * (time.perf_counter() - start):.0f} ms, {len(summary.splitlines())} lines"
    record(f"first `summary()`, N = {n_items:,}, {n_sets:,} sets", figure)


@pytest.mark.parametrize(("n_items", "n_sets"), [(7, 200), (100, 15_000), (200, 150_000)])
def test_pair_counts(race, seed, n_items, n_sets):
    data = catalogue(n_items, 4, min(n_items / 3, 8), seed).sample(n_sets, rng=seed)
    X, rows = csr_array(data.to_indicator(sparse=True), dtype=float), np.arange(n_items)
    ours, theirs = race(
        f"pair counts, N = {n_items}, {n_sets:,} sets",
        lambda: _diagnostics.pair_counts(data, rows),
        lambda: (X.T @ X).toarray(),
    )
    assert (ours == theirs).all()


def test_strongest_repulsions(race, seed):
    model = catalogue(3000, 20, 10, seed)

    def by_numpy():
        scales = (model.marginals * (1 - model.marginals)) ** -0.5
        squares = np.triu(model.K, 1) ** 2 * scales * scales[:, None]
        return -np.sort(np.partition(squares.ravel(), -5)[-5:])[::-1]

    ours, theirs = race(
        "5 strongest repulsions, N = 3,000, rank 20",
        lambda: _diagnostics.strongest_repulsions(model, 5).correlations,
        by_numpy,
    )
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize(("n_items", "n_sets"), [(7, 200), (100, 15_000), (300, 150_000)])
def test_evaluate(race, seed, n_items, n_sets):
    L = np.array(catalogue(n_items, 4, min(n_items / 3, 6), seed).L)
    model = dppfit.DPP(L=L)
    X = model.sample(n_sets, rng=seed).to_indicator().astype(bool)

    def by_numpy():
        p, sizes = model.marginals, X.sum(1)
        gains = -np.linalg.slogdet(L + np.eye(n_items))[1] - np.log1p(-p).sum()
        gains -= X @ np.log(p / (1 - p))
        for size in np.unique(sizes[sizes > 0]):
            sets = X[sizes == size].nonzero()[1].reshape(-1, size)
            gains[sizes == size] += np.linalg.slogdet(L[sets[:, :, None], sets[:, None]])[1]
        return gains.mean(), gains.std(ddof=1) / np.sqrt(n_sets)

    ours, theirs = race(
        f"`evaluate`, N = {n_items}, {n_sets:,} sets", lambda: dppfit.evaluate(model, X), by_numpy
    )
    assert (ours.gain, ours.gain_error) == pytest.approx(theirs)
