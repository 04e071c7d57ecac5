"""The level of the tests of fit, and what errors, intervals and tests cost."""

import time
from functools import partial

import baseline
import numpy as np
import pytest
from cases import random_kernel, random_tables
from scipy.special import chdtrc

import dppfit

PAPER = {
    "H1": [[1, 0.2, 0], [0.2, 2, 0.3], [0, 0.3, 3]],
    "H2": np.diag([7, 5, 9]),
}


@pytest.mark.parametrize(("name", "n_samples"), [("H1", 3000), ("H2", 300)])
def test_level_of_the_test_of_fit(record, seed, name, n_samples):
    tables = random_tables(PAPER[name], n_samples, 500, np.random.default_rng(seed))
    pvalues = [fit.goodness_of_fit(rng=i).pvalue for i, fit in enumerate(dppfit.fit_many(tables))]
    share = np.mean(np.array(pvalues) <= 0.05)
    record(f"false alarms of goodness_of_fit, {name}, n = {n_samples:,}", f"{share:.1%}", "5%")


def numpy_std_errors(tables, L):
    """From the observed information, for all tables at once."""
    n_items = L.shape[1]
    member = np.arange(2**n_items)[:, None] >> np.arange(n_items) & 1
    keep = np.concatenate([member[:, :, None] * member[:, None], np.ones((1, n_items, n_items))])
    fill = np.concatenate([1 - member, np.ones((1, n_items))])[:, :, None] * np.eye(n_items)
    inverses = (np.linalg.inv(L[:, None] * keep + fill) * keep)[..., *np.triu_indices(n_items)]
    weights = np.column_stack([tables, -tables.sum(axis=1)])
    moments = (inverses * weights[:, :, None]).transpose(0, 2, 1) @ inverses
    covariances = np.linalg.inv(baseline._hessian_from_moments(moments, n_items))
    return np.sqrt(covariances.diagonal(axis1=1, axis2=2))


@pytest.mark.parametrize(("n_items", "n_tables"), [(3, 1), (3, 5000), (7, 200)])
def test_standard_errors(race, seed, n_items, n_tables):
    rng = np.random.default_rng(seed)
    L = random_kernel(n_items, rng)
    tables = random_tables(L, 10**8, n_tables, rng)
    batch = dppfit.fit_many(tables, "newton", start=L)
    ours, expected = race(
        f"std_errors, N = {n_items}, {n_tables:,} tables",
        batch.std_errors if n_tables > 1 else lambda: batch[0].std_errors()[None],
        lambda: numpy_std_errors(tables, batch.L),
    )
    assert np.allclose(ours[:, *np.triu_indices(n_items)], expected, rtol=1e-3)


@pytest.mark.parametrize("n_items", [3, 7, 13])
@pytest.mark.parametrize("name", ["covariance", "Wald conf_int", "goodness_of_fit"])
def test_one_fit(race, seed, name, n_items):
    """The counts are thick, so that the test of fit is a chi-squared one."""
    rng = np.random.default_rng(seed)
    L = random_kernel(n_items, rng)
    [table] = tables = random_tables(L, 10**12, 1, rng)
    batch = dppfit.fit_many(tables, start=L, effort=0.01)
    likelihood, [fitted], upper = (
        baseline.Likelihood.from_table(table),
        batch.L,
        np.triu_indices(n_items),
    )

    def covariance():
        return np.linalg.inv(-table.sum() * likelihood.hessian(fitted))

    def pvalue():
        minors = baseline.principal_minors(fitted)
        deviance = 2 * table @ np.log(table / table.sum() * minors.sum() / minors)
        # The same two checks: that the counts are thick, and that the sizes show no attraction.
        assert table.sum() * minors.min() / minors.sum() >= 10
        chances = np.array([table.reshape(-1, 2, 2**i)[:, 1].sum() for i in range(n_items)])
        chances /= table.sum()
        squares = (np.bitwise_count(np.arange(len(table))) - chances.sum()) ** 2
        assert table @ squares / table.sum() < chances @ (1 - chances)
        return chdtrc(len(table) - 1 - len(upper[0]), deviance)

    calls = {
        "covariance": (lambda: batch[0].covariance(), covariance),
        "Wald conf_int": (
            lambda: batch[0].conf_int(method="wald")[1][upper],
            lambda: fitted[upper] + 1.959964 * np.sqrt(covariance().diagonal()),
        ),
        "goodness_of_fit": (lambda: batch[0].goodness_of_fit().pvalue, pvalue),
    }
    assert np.allclose(*race(f"{name}, N = {n_items}", *calls[name]), rtol=1e-2, atol=1e-12)


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@pytest.mark.parametrize(("n_items", "n_samples"), [(3, 3000), (6, 3000), (12, 300), (12, 20_000)])
def test_time_of_intervals(record, seed, n_items, n_samples):
    rng = np.random.default_rng(seed)
    batch = dppfit.fit_many(random_tables(random_kernel(n_items, rng), n_samples, 5, rng))
    times = [seconds(partial(result.conf_int, threads=1)) for result in batch]
    label = f"conf_int, every entry of L, N = {n_items}, n = {n_samples:,}"
    record(label, f"{np.median(times) * 1e3:.3g} ms", "2 s" if n_items == 12 else "")


@pytest.mark.parametrize("name", ["safety", "apparel"])
def test_time_on_a_registry(record, data_folder, name):
    result = dppfit.fit(dppfit.read_samples(data_folder / f"registry_{name}.csv"))
    entries = list(zip(result.items[:5], result.items[5:10], strict=True))
    calls = {
        "std_errors of K": lambda: result.std_errors("K"),
        "conf_int, 5 entries of K": lambda: result.conf_int(0.95, "K", entries, threads=1),
        "goodness_of_fit": lambda: result.goodness_of_fit(threads=1),
    }
    for label, call in calls.items():
        record(f"{label}, {name} (N = {result.n_items})", f"{seconds(call):.2g} s", "seconds")
