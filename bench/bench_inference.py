"""The coverage and width of intervals, the level of the tests of fit, and what they all cost."""

import time

import baseline
import numpy as np
import pytest
from cases import random_kernel, random_tables
from scipy.special import chdtrc

import dppfit
from dppfit._inference import table_intervals

PAPER = {
    "H1": [[1, 0.2, 0], [0.2, 2, 0.3], [0, 0.3, 3]],
    "H2": np.diag([7, 5, 9]),
    "H3": [[1, 1], [1, 2]],
}
SIZES = [300, 1000, 3000, 10_000, 30_000]
TRIANGLE = [[2, 1, 0.8], [1, 2, 0.9], [0.8, 0.9, 1.5]]


def study(L, n_samples, replicates, kernel, rng):
    """For the default intervals, then Wald's: each entry's coverage, and its median width."""
    model = dppfit.DPP(L=L)
    tables = random_tables(model.L, n_samples, replicates, rng)
    batch = dppfit.fit_many(tables, threads=1)
    estimates = np.where(np.isnan(batch.L), batch.K, getattr(batch, kernel))
    truths = np.array([dppfit.align(getattr(model, kernel), one) for one in estimates])
    for method in "profile", "wald":
        low, high = table_intervals(tables, batch._found, batch._options, 0.95, kernel, method)
        covered = (low <= truths + 1e-12) & (truths - 1e-12 <= high)
        yield covered.mean(axis=0), np.median(high - low, axis=0)


@pytest.mark.parametrize("kernel", "LK")
@pytest.mark.parametrize("name", PAPER)
def test_coverage_on_the_papers_kernels(record, seed, name, kernel):
    rng = np.random.default_rng(seed)
    studies = [list(study(PAPER[name], size, 1000, kernel, rng)) for size in SIZES]
    ours, wald = ([one[method][0].min() for one in studies] for method in range(2))
    figure = f"{', '.join(f'{share:.1%}' for share in ours)} (Wald, least: {min(wald):.0%})"
    record(f"least coverage of an entry of {kernel}, {name}, five sizes", figure, "92%")


@pytest.mark.parametrize("kernel", "LK")
@pytest.mark.parametrize("n_items", [3, 4, 5, 6])
def test_coverage_on_random_kernels(record, seed, n_items, kernel):
    rng = np.random.default_rng([seed, n_items])
    sizes = [300, 3000, 30_000]
    shares = [next(study(random_kernel(n_items, rng), n, 500, kernel, rng))[0] for n in sizes]
    figure = f"{np.min(shares):.1%} (mean {np.mean(shares):.1%})"
    record(f"least coverage of an entry of {kernel}, random, N = {n_items}", figure, "92%")


@pytest.mark.parametrize(("L", "n_samples"), [(PAPER["H3"], 3000), (TRIANGLE, 100_000)])
def test_width_where_wald_is_accurate(record, seed, L, n_samples):
    rng = np.random.default_rng(seed)
    studies = [study(L, n_samples, 200, kernel, rng) for kernel in "LK"]
    ratio = max((ours[1] / wald[1]).max() for ours, wald in studies)
    record(f"widest interval over Wald's, N = {len(L)}, n = {n_samples:,}", f"{ratio:.3f}", "1.05")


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
        members = np.arange(len(table))[:, None] >> np.arange(n_items) & 1
        chances = table @ members / table.sum()
        squares = (members.sum(axis=1) - chances.sum()) ** 2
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


@pytest.mark.parametrize("n_items", [3, 6, 10])
def test_time_of_intervals(record, seed, n_items):
    rng = np.random.default_rng(seed)
    batch = dppfit.fit_many(random_tables(random_kernel(n_items, rng), 3000, 5, rng))
    median = np.median([seconds(result.conf_int) for result in batch])
    record(f"conf_int, every entry of L, N = {n_items}", f"{median * 1e3:.3g} ms")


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
