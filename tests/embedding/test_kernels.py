"""The embedded kernels against enumeration and the Python interface."""

from concurrent.futures import ThreadPoolExecutor

import brute_force
import numpy as np
import pytest
from embedding.calls import Data, Status, call, draws, fit, room
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2

import dppfit

# Tabulated sets, sets in lanes, and sets too large for the lanes.
SHAPES = [(1, 30), (4, 300), (11, 2000), (13, 40), (150, 9)]


def marginal(chances, rng):
    vectors = np.linalg.qr(rng.standard_normal((len(chances),) * 2))[0]
    return vectors * chances @ vectors.T


def case(n, n_sets, scale=3):
    rng = np.random.default_rng(n)
    L = scale * brute_force.random_kernel(n, rng)
    sets = [items.tolist() for items in dppfit.DPP(L=L).sample(n_sets, rng=rng)]
    return L, sets, rng.integers(0, 4, n_sets) + (np.arange(n_sets) == 0)


def p_value(sets, table):
    counts = np.bincount([sum(1 << item for item in s) for s in sets], minlength=len(table))
    expected = len(sets) * table
    return chi2.sf(((counts - expected) ** 2 / expected).sum(), len(table) - 1)


@pytest.mark.parametrize("n", [1, 5, 130])
def test_conversions(n):
    L, K, back = brute_force.random_kernel(n, np.random.default_rng(0)), *np.empty((2, n, n))
    assert call("marginal_kernel", room("convert", n), n, L, K) == Status.OK
    assert call("ensemble_kernel", room("convert", n), n, K, back) == Status.OK
    assert_allclose(K, brute_force.marginal_kernel(L), atol=1e-13)
    assert_allclose(back, L, atol=1e-12)


def test_no_ensemble_exists_with_an_eigenvalue_one():
    for seed in range(200):
        K = marginal([0.2, 0.5, 0.7, 1], np.random.default_rng(seed))
        assert call("ensemble_kernel", room("convert", 4), 4, K, K.copy()) == Status.SINGULAR


@pytest.mark.parametrize("name", ["sample", "sample_unchecked", "draw"])
def test_draws_follow_the_kernel_and_not_its_neighbour(name):
    K = marginal([0.1, 0.4, 0.6, 0.9], np.random.default_rng(0))
    sets = draws(name, K, 20_000, np.random.PCG64(0))
    assert p_value(sets, brute_force.probabilities(K)) > 1e-3
    assert p_value(sets, brute_force.probabilities(0.95 * K)) < 1e-6


@pytest.mark.parametrize(
    "chances",
    [[0.9] * 4 + [0] * 16, [0.1] * 18 + [1] * 2, [0.1, 0.9] * 10, [0.95] * 17 + [0.2] * 3],
    ids=["low rank", "few items", "half the items", "most items"],
)
@pytest.mark.parametrize("name", ["sample", "draw"])
def test_larger_draws_have_the_right_pair_frequencies(name, chances):
    K, count = marginal(chances, np.random.default_rng(1)), 10_000
    X = dppfit.Samples.from_sets(draws(name, K, count, np.random.SFC64(0)), 20).to_indicator()
    expected = np.outer(K.diagonal(), K.diagonal()) - K**2 + np.diag(K.diagonal())
    errors = np.sqrt((expected * (1 - expected) + 1 / count) / count)
    assert np.abs((X.T.astype(float) @ X / count - expected) / errors).max() < 4.5


@pytest.mark.parametrize("n", [1, 16, 17, 300])
@pytest.mark.parametrize("name", ["sample", "draw"])
def test_projections_give_their_rank(name, n):
    for rank in sorted({0, 1, n // 4, n // 2, n}):
        K = marginal(np.arange(n) < rank, np.random.default_rng(rank))
        for items in draws(name, K, 3, np.random.PCG64(0)):
            assert len(items) == rank and items == sorted(set(items))


@pytest.mark.parametrize("n", [1, 3, 8])
def test_tables(n):
    rng, table = np.random.default_rng(n), np.empty(2**n)
    A, K = marginal(rng.standard_normal(n), rng), marginal(np.linspace(1, 0, n), rng)
    assert call("principal_minors", room("table", n), n, A, table) == Status.OK
    assert_allclose(table, brute_force.minors(A), atol=1e-12)
    assert call("probabilities", room("table", n), n, K, table) == Status.OK
    assert_allclose(table, brute_force.probabilities(K), atol=1e-14)


@pytest.mark.parametrize(("n", "n_sets"), SHAPES)
def test_log_prob(n, n_sets):
    L, sets, _ = case(n, n_sets)
    out = np.empty(n_sets)
    status = call("log_prob", room("likelihood", n, n_sets, 0), Data(n, sets=sets), L, out)
    logs = np.array([np.linalg.slogdet(L[np.ix_(s, s)])[1] for s in sets])
    assert status == Status.OK
    assert_allclose(out, logs - np.linalg.slogdet(L + np.eye(n))[1], atol=1e-10)


@pytest.mark.parametrize(
    ("n", "n_sets", "as_table"), [*((*shape, False) for shape in SHAPES), (6, 99, True)]
)
def test_likelihood_and_derivatives(n, n_sets, as_table):
    L, sets, weights = case(n, n_sets)
    samples = dppfit.Samples.from_sets(sets, n, weights)
    data = Data(n, samples.to_table()) if as_table else Data(n, sets=sets, weights=weights)
    expected, V = dppfit.Likelihood(samples), np.cos(np.add.outer(range(n), range(n)))
    value, (gradient, product) = np.empty(1), np.empty((2, n, n))
    n_work = room("likelihood", n, data.n_sets, 0)
    for wanted in (None, gradient):
        assert call("log_likelihood", n_work, data, L, value, wanted, None) == Status.OK
        assert_allclose(value[0], expected.value(L), rtol=1e-12)
    assert_allclose(gradient, expected.gradient(L), atol=1e-11)
    assert call("hessian_vector", n_work, data, L, V, product) == Status.OK
    assert_allclose(product, expected.hessian_vector(L, V), atol=1e-10)
    if n < 20:
        hessian, n_work = np.empty((n * (n + 1) // 2,) * 2), room("likelihood", n, data.n_sets, 1)
        assert call("log_likelihood", n_work, data, L, value, None, hessian) == Status.OK
        assert_allclose(hessian, expected.hessian(L), atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"nonempty": True}, {"local": True}], ids=str)
@pytest.mark.parametrize("as_table", [False, True])
def test_a_fit_equals_pythons(as_table, options):
    _, sets, _ = case(5, 3000, scale=1)
    sets = [s for s in sets if s or not options.get("nonempty")]
    samples = dppfit.Samples.from_sets(sets, 5)
    method, nonempty = "newton" if "local" in options else "mle", "nonempty" in options
    expected = dppfit.fit(samples, method, nonempty=nonempty)
    data = Data(5, samples.to_table()) if as_table else Data(5, sets=sets)
    status, K, result = fit(data, **options)
    assert status == Status.OK
    assert_allclose(K, expected.K, atol=1e-12)
    assert result["log_likelihood"] == pytest.approx(expected.log_likelihood, abs=1e-12)
    assert result["n_iter"] == expected.n_iter


@pytest.mark.parametrize("n", [13, 32])
def test_a_local_fit_to_sets_on_many_items(n):
    L, sets, weights = case(n, 150, scale=3 / n)
    samples, truth = dppfit.Samples.from_sets(sets, n, weights), dppfit.DPP(L=L)
    status, K, result = fit(Data(n, sets=sets, weights=weights), truth.K, local=True)
    assert status == Status.OK
    assert result["log_likelihood"] == pytest.approx(dppfit.DPP(K=K).log_prob(samples).mean())
    assert result["log_likelihood"] > truth.log_prob(samples).mean()
    again = dppfit.fit(samples, "newton", start=dppfit.DPP(K=K))
    assert again.log_likelihood < result["log_likelihood"] + 1e-5


def test_a_fit_that_stops_early_says_so_and_leaves_a_valid_kernel():
    _, sets, _ = case(4, 500)
    status, K, _ = fit(Data(4, sets=sets), 0.1 + 0.1 * np.eye(4), local=True, max_iter=1)
    assert status == Status.NOT_CONVERGED
    assert dppfit.DPP(K=K).n_items == 4


def test_threads_do_not_disturb_each_other():
    K = marginal(np.linspace(0.1, 0.9, 5), np.random.default_rng(0))

    def job(seed):
        return fit(Data(5, sets=draws("sample", K, 300, np.random.PCG64(seed))))[1]

    with ThreadPoolExecutor(6) as pool:
        assert_array_equal(list(pool.map(job, range(24))), [job(seed) for seed in range(24)])
