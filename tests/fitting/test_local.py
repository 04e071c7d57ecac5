"""Local maxima: Newton for few items, L-BFGS for many."""

import brute_force
import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import dppfit
from dppfit import DPP, Likelihood, Samples

H1 = np.array([[1, 0.2, 0], [0.2, 2, 0.3], [0, 0.3, 3]])


def kernel_with(chances, seed=0):
    vectors = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(chances),) * 2))[0]
    return vectors * chances @ vectors.T


def exact_table(K):
    table = brute_force.probabilities(K)
    return table * (table > 1e-14)


def log_likelihood(K, samples):
    """From the definition, one determinant for each set."""
    outside = 1 - samples.to_indicator()
    return np.linalg.slogdet(K - outside[:, :, None] * np.eye(len(K)))[1].mean()


def assert_nothing_nearby_is_better(result, samples, rng):
    assert result.converged
    assert result.log_likelihood == pytest.approx(log_likelihood(result.K, samples), abs=1e-9)
    for size in 1e-2, 1e-3, 1e-4:
        for _ in range(10):
            noise = size * rng.standard_normal(result.K.shape) / len(result.K)
            chances, vectors = np.linalg.eigh(result.K + noise + noise.T)
            nearby = vectors * chances.clip(0, 1) @ vectors.T
            assert log_likelihood(nearby, samples) < result.log_likelihood + 1e-7


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 8, 11])
def test_newton_recovers_the_kernel_behind_exact_probabilities(n):
    L = brute_force.random_kernel(n, np.random.default_rng(n))
    table = brute_force.minors(L)
    result = dppfit.fit(Samples.from_table(table), "newton", start=1.2 * L + 0.02 * np.eye(n))
    assert result.converged
    assert dppfit.distance(result.L, L) < 1e-6


def test_newton_agrees_with_a_general_optimiser():
    samples = DPP(L=[[2, 1, 0.8], [1, 2, 0.9], [0.8, 0.9, 1.5]]).sample(5000, rng=0)
    likelihood = Likelihood(samples)
    found = scipy.optimize.minimize(
        lambda x: -likelihood.value(x.reshape(3, 3) @ x.reshape(3, 3).T),
        np.linalg.cholesky(np.eye(3) + 1).ravel(),
        tol=1e-10,
    )
    result = dppfit.fit(samples, "newton", start=np.eye(3) + 1)
    assert result.log_likelihood == pytest.approx(-found.fun, abs=1e-9)


@pytest.mark.parametrize("n", [2, 3, 6, 26])
def test_a_start_exactly_on_the_diagonal_saddle_is_left(n):
    rng = np.random.default_rng(n)
    samples = DPP(L=0.3 * np.eye(n) + 1).sample(2000, rng=rng)
    frequencies = samples.to_indicator().mean(axis=0)
    saddle = np.diag(frequencies / (1 - frequencies))
    assert abs(Likelihood(samples).gradient(saddle)).max() < 1e-12
    result = dppfit.fit(samples, "newton", start=saddle)
    assert result.log_likelihood > Likelihood(samples).value(saddle) + 1e-3
    assert_nothing_nearby_is_better(result, samples, rng)


@pytest.mark.parametrize(
    ("n", "mean_size", "n_sets"), [(4, 2, 20), (7, 3, 100), (14, 2, 60), (20, 9, 40), (30, 4, 300)]
)
def test_small_samples_end_on_the_boundary_at_a_true_local_maximum(n, mean_size, n_sets):
    rng = np.random.default_rng(n)
    truth = DPP(L=brute_force.random_kernel(n, rng)).rescale(mean_size)
    samples = truth.sample(n_sets, rng=rng)
    result = dppfit.fit(samples, "newton", start=truth)
    assert "boundary" in result.message
    assert_nothing_nearby_is_better(result, samples, rng)


@pytest.mark.parametrize(
    "chances",
    [[0, 0, 0.3, 0.6, 0.8], [0.2, 0.4, 0.5, 0.7, 1], [0, 0.3, 0.5, 1, 1], [0, 0, 1, 1, 1]],
)
def test_boundary_kernels_are_recovered_with_exact_zeros_and_ones(chances):
    K = kernel_with(chances)
    result = dppfit.fit(Samples.from_table(exact_table(K)))
    assert result.converged
    assert dppfit.distance(result.K, K) < 1e-6
    impossible = exact_table(K) == 0
    assert result.model.probabilities()[impossible].max() < 1e-14
    if chances[-1] == 1:
        assert "no L exists" in result.message
        with pytest.raises(ValueError, match="eigenvalue"):
            _ = result.L


@pytest.mark.parametrize("n_items", [3, 12, 30])
@pytest.mark.parametrize("method", ["mle", "newton"])
@pytest.mark.parametrize(
    ("sets", "diagonal", "value"),
    [
        ([[0, 2]], [1, 0, 1], 0),
        ([[], []], [0, 0, 0], 0),
        ([[0], [0, 1]], [1, 0.5, 0], -np.log(2)),
        ([[0, 1], [0, 2], [1, 2]], [2 / 3] * 3, -np.log(3)),
    ],
)
def test_degenerate_data(n_items, method, sets, diagonal, value):
    result = dppfit.fit(Samples.from_sets(sets, n_items), method)
    assert result.converged
    assert result.log_likelihood == pytest.approx(value, abs=1e-7)
    assert_allclose(result.K.diagonal()[:3], diagonal, atol=1e-4)
    assert not result.K[3:].any()
    if n_items > 3:
        assert result.model.log_prob([[*sets[0], 3]])[0] == -np.inf


@pytest.mark.parametrize("start", [np.zeros((3, 3)), np.ones((3, 3)), 1e12 * H1, 1e-12 * H1])
def test_starts_that_make_the_data_impossible_still_reach_a_maximum(start):
    rng = np.random.default_rng(0)
    samples = DPP(L=H1).sample(500, rng=rng)
    assert_nothing_nearby_is_better(dppfit.fit(samples, "newton", start=start), samples, rng)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e15])
def test_the_scale_of_the_weights_does_not_matter(scale):
    L = brute_force.random_kernel(4, np.random.default_rng(1))
    result = dppfit.fit(Samples.from_table(scale * brute_force.minors(L)))
    assert dppfit.distance(result.L, L) < 1e-6


@pytest.mark.parametrize("rarity", [1e-4, 1e-8])
def test_a_rare_item_is_not_taken_for_the_boundary(rarity):
    scales = np.sqrt([1, rarity, 1])
    L = (np.eye(3) + 1) * np.outer(scales, scales)
    result = dppfit.fit(Samples.from_table(brute_force.minors(L)))
    assert result.converged
    assert_allclose(abs(result.L), L, rtol=1e-3)


@pytest.mark.parametrize("n", [4, 30])
def test_running_out_of_steps_is_reported_and_leaves_a_valid_kernel(n):
    samples = DPP(L=brute_force.random_kernel(n, np.random.default_rng(0))).sample(500, rng=0)
    with pytest.warns(dppfit.ConvergenceWarning, match="max_iter"):
        result = dppfit.fit(samples, "newton", start=0.1 * np.eye(n), max_iter=1)
    assert not result.converged
    assert result.log_likelihood == pytest.approx(log_likelihood(result.model.K, samples))


@pytest.mark.parametrize("seed", range(3))
def test_many_eigenvalues_on_each_boundary_end_with_multipliers_of_the_right_sign(seed):
    chances = np.r_[np.zeros(8), np.linspace(0.1, 0.9, 10), np.ones(8)]
    truth = DPP(K=kernel_with(chances, seed))
    samples = truth.sample(500, rng=seed)
    result = dppfit.fit(samples, "newton", start=truth)
    assert result.converged
    outside = 1 - samples.to_indicator()
    gradient = np.linalg.inv(result.K - outside[:, :, None] * np.eye(26)).mean(axis=0)
    found, vectors = np.linalg.eigh(result.K)
    zeros, ones = vectors[:, found < 1e-12], vectors[:, found > 1 - 1e-12]
    assert np.linalg.eigvalsh(zeros.T @ gradient @ zeros).max() < 3e-3
    assert np.linalg.eigvalsh(ones.T @ gradient @ ones).min() > -3e-3


def test_nonempty_with_single_items_only():
    data = [[0], [0], [0], [1]]
    plain, shrunk = (dppfit.fit(data, "newton", nonempty=True, shrinkage=s) for s in (0, 1))
    assert plain.converged and shrunk.converged
    assert_allclose(plain.distribution.probabilities()[1:3], [0.75, 0.25], rtol=1e-6)
    _, first, second, both = shrunk.distribution.probabilities()
    assert 0.75 > first > second > both > 0
