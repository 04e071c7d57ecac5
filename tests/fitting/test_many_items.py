"""The search for a full kernel from seven items up: in packs, alone, and with few rows."""

import brute_force
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dppfit
from dppfit import DPP
from dppfit._families import full


def wishart(n_items, mean_size, seed=0):
    return DPP(L=brute_force.random_kernel(n_items, np.random.default_rng(seed))).rescale(mean_size)


def rbf(n_items, seed):
    points = np.random.default_rng(seed).random((n_items, 2))
    squares = ((points[:, None] - points) ** 2).sum(axis=2)
    return DPP(L=np.exp(-squares * n_items / 2) + 1e-3 * np.eye(n_items)).rescale(n_items / 4)


def mean_log_likelihood(L, samples, nonempty=False):
    normaliser = np.linalg.det(L + np.eye(len(L))) - nonempty
    rows = samples.to_indicator().astype(bool)
    return np.mean([np.linalg.slogdet(L[np.ix_(row, row)])[1] for row in rows]) - np.log(normaliser)


@pytest.mark.parametrize(
    "options", [{}, {"nonempty": True}, {"given_size": True}, {"shrinkage": 1.0}], ids=str
)
@pytest.mark.parametrize(("n_items", "mean_size"), [(7, 3), (10, 4), (17, 3)])
def test_rough_climbs_end_at_the_maximum_that_is_then_polished(n_items, mean_size, options):
    samples = wishart(n_items, mean_size).given_nonempty().sample(1500, rng=0)
    result = dppfit.fit(samples, effort=1 if n_items < 10 else 0.1, **options)
    assert result.converged
    assert result.n_local_fits > 10
    polished = dppfit.fit(samples, "newton", start=result.model, **options)
    assert polished.log_likelihood == pytest.approx(result.log_likelihood, abs=1e-4)
    if "shrinkage" not in options:
        # Given the size, the trace includes the barrier.
        nats = 2 if "given_size" in options else 0.2
        assert result.trace.max() == pytest.approx(result.log_likelihood, abs=nats / 1500)
    assert np.sort(result.trace)[-3] > result.trace.max() - 3 / 1500


@pytest.mark.parametrize("n_items", [13, 25])
def test_the_search_does_not_depend_on_the_threads(n_items):
    samples = wishart(n_items, 4).sample(1000, rng=0)
    one, three = (dppfit.fit(samples, effort=0.2, threads=threads) for threads in (1, 3))
    assert_array_equal(one.trace, three.trace)
    assert_array_equal(one.K, three.K)


@pytest.mark.parametrize("seed", range(2))
def test_one_climb_beats_the_truth_where_signs_are_firm(seed):
    truth = rbf(28, seed)
    samples = truth.sample(20_000, rng=0)
    assert dppfit.fit(samples, "newton").log_likelihood > truth.log_prob(samples).mean()


@pytest.mark.parametrize("nonempty", [False, True])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_a_maximum_of_low_rank_has_the_likelihood_that_is_reported(scale, nonempty):
    features = np.random.default_rng(0).standard_normal((30, 3)) * np.sqrt(scale / 30)
    truth = DPP(features=features * [1, scale**-0.5, scale**-0.5])
    samples = (truth.given_nonempty() if nonempty else truth).sample(1500, rng=0)
    result = dppfit.fit(samples, "newton", start=truth, nonempty=nonempty)
    assert result.converged
    law = result.model.given_nonempty() if nonempty else result.model
    assert result.trace[-1] == pytest.approx(law.log_prob(samples).mean(), abs=1e-6)
    assert result.log_likelihood > mean_log_likelihood(truth.L, samples, nonempty)


@pytest.mark.parametrize("n_items", [120, 121])
def test_the_largest_packs_and_the_climbs_beyond_them(n_items):
    truth = wishart(n_items, 3)
    samples = truth.sample(1500, rng=0)
    result = dppfit.fit(samples, effort=0.1)
    assert result.converged
    assert result.log_likelihood == pytest.approx(result.model.log_prob(samples).mean())
    assert result.log_likelihood > mean_log_likelihood(truth.L, samples)


@pytest.mark.parametrize("n_sets", [100, 2000])
@pytest.mark.parametrize("n_items", [16, 17, 24, 25])
def test_fits_with_and_without_annealing_beat_the_truth(n_items, n_sets):
    truth = rbf(n_items, n_items)
    samples = truth.sample(n_sets, rng=0)
    result = dppfit.fit(samples, effort=0.15)
    assert result.converged
    assert result.log_likelihood == pytest.approx(result.model.log_prob(samples).mean())
    assert result.log_likelihood > mean_log_likelihood(truth.L, samples)


def test_annealing_crosses_the_walls_without_a_low_rank_start(monkeypatch):
    monkeypatch.setattr(full, "MOST_ITEMS_WITHOUT_WALLS", 50)
    rng = np.random.default_rng(0)
    truth = DPP(features=rng.standard_normal((50, 8)) * 0.8, diagonal=0.001)
    samples = truth.sample(5000, rng=rng)
    assert dppfit.fit(samples, effort=0.5).log_likelihood > truth.log_prob(samples).mean()


def test_seeds_seldom_differ_on_the_maximum_of_a_projection():
    rng = np.random.default_rng(0)
    features = 40 * rng.standard_normal((300, 7, 2))
    tables = [rng.multinomial(30_000, DPP(features=B).probabilities()) for B in features]
    found = [dppfit.fit_many(np.array(tables), rng=seed).log_likelihood for seed in range(3)]
    assert 30_000 * np.ptp(found, axis=0).mean() < 0.1


def test_a_search_that_is_cut_short_does_not_claim_to_have_settled():
    samples = wishart(30, 8).sample(1000, rng=0)
    result = dppfit.fit(samples, effort=0.1)
    assert result.n_local_fits > 2
    assert result.n_recurrences == 1


@pytest.mark.parametrize("seed", range(6))
def test_given_the_size_a_fit_converges_though_some_sizes_are_seen_once(seed):
    quality = np.sqrt(np.logspace(-3, 0, 8))
    L = wishart(8, 4, seed).L * (quality[:, None] * quality if seed % 2 else 1)
    samples = DPP(L=2 * L).sample(500, rng=seed)
    result = dppfit.fit(samples, given_size=True)
    assert result.converged
    rows = samples.to_indicator().astype(bool)
    normalisers = np.abs(np.poly(np.linalg.eigvalsh(L)))[rows.sum(axis=1)]
    minors = [np.linalg.det(L[np.ix_(row, row)]) for row in rows]
    assert result.log_likelihood > np.log(minors / normalisers).mean()


@pytest.mark.parametrize("n_items", [6, 7, 8])
def test_eigenvalues_next_to_both_0_and_1_survive_the_search(n_items):
    points = np.column_stack(np.divmod(np.arange(n_items), 3))
    energies, vectors = np.linalg.eigh(np.abs(points[:, None] - points).sum(axis=2) == 1)
    L = vectors * np.exp(4 * (energies - energies[-3])) @ vectors.T
    chances = brute_force.minors(L) / np.linalg.det(L + np.eye(n_items))
    counts = np.round(chances * 1e12)
    result = dppfit.fit(dppfit.Samples.from_table(counts))
    assert result.log_likelihood > counts @ np.log(chances) / counts.sum() - 1e-8


@pytest.mark.parametrize("method", ["mle", "newton"])
@pytest.mark.parametrize(("n_items", "share"), [(16, 0.7), (17, 0.5), (17, 0.7), (26, 0.7)])
def test_large_sets_are_fitted_as_well_as_small_ones(n_items, share, method):
    truth = wishart(n_items, share * n_items)
    samples = truth.sample(3000, rng=0)
    result = dppfit.fit(samples, method, **({"effort": 0.2} if method == "mle" else {}))
    assert result.converged
    assert result.log_likelihood == pytest.approx(result.model.log_prob(samples).mean())
    assert result.log_likelihood > truth.log_prob(samples).mean() or method == "newton"
    polished = dppfit.fit(samples, "newton", start=result.model)
    assert polished.log_likelihood == pytest.approx(result.log_likelihood, abs=1e-4)
    assert np.allclose(polished.K, result.K, atol=0.02)


def test_large_sets_keep_the_items_that_are_always_or_never_there():
    rows = wishart(18, 14).sample(500, rng=0).to_indicator()
    rows[:, 2], rows[:, 5] = 0, 1
    samples = dppfit.Samples.from_indicator(rows)
    result = dppfit.fit(samples, effort=0.1)
    assert_array_equal(result.K[[2, 5]], [np.zeros(18), np.eye(18)[5]])
    assert result.log_likelihood == pytest.approx(result.model.log_prob(samples).mean())
