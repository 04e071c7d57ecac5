"""The search for a diagonal plus a low rank."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dppfit
from dpp_ext.low_rank.misfit import Misfit, Moments
from dppfit import DPP, Samples
from dppfit._families import low_rank, low_rank_ladder, low_rank_sleep, moment_start
from dppfit._families.low_rank_search import FEW_ITEMS, LowRank
from dppfit._families.sizes import read_sizes
from dppfit._fitting import driver
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem
from dppfit._likelihood import prepare


def planted(n_items, rank, scale, n_samples, nonempty=False):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((n_items, rank)) * np.sqrt(scale / n_items)
    truth = DPP(features=features, diagonal=np.full(n_items, 0.001 * (scale < 1e4)))
    law = truth.given_nonempty() if nonempty else truth
    return law, law.sample(n_samples, rng=rng)


def baskets(n_items, n_samples):
    """Shoppers of very different appetites, so that the common items attract."""
    rng = np.random.default_rng(0)
    chances = rng.exponential(size=(n_samples, 1)) / (3 + np.arange(n_items))
    return Samples.from_indicator(rng.random(chances.shape) < chances)


def test_the_misfit_is_the_sum_over_pairs_and_triples():
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((200, 19)) < 0.4)
    Z, B = (X - X.mean(axis=0)) / X.std(axis=0), 0.3 * rng.standard_normal((19, 3))

    def plainly(B):
        R = B @ B.T
        i, j = np.triu_indices(19, 1)
        pairs = (Z[:, i] * Z[:, j]).mean(axis=0) + R[i, j] ** 2
        i, j, k = np.array(list(itertools.combinations(range(19), 3))).T
        triples = (Z[:, i] * Z[:, j] * Z[:, k]).mean(axis=0) - 2 * R[i, j] * R[j, k] * R[k, i]
        return -(pairs @ pairs + 5 * triples @ triples)

    moments = Moments(prepare(Samples.from_indicator(X), "lanes"), X.T @ X / 200, 1 / X.std(axis=0))
    gradient, step = B.copy(), 1e-6 * rng.standard_normal(B.shape)
    assert Misfit(moments, 3, 5).evaluate(gradient) == pytest.approx(plainly(B))
    assert np.vdot(gradient, step) == pytest.approx((plainly(B + step) - plainly(B - step)) / 2)


@pytest.mark.parametrize(
    "case", [(100, 10, 30, 5000), (40, 8, 1e4, 5000), (30, 3, 1, 50_000, True)], ids=str
)
def test_a_planted_fit_beats_the_truth(case):
    law, data = planted(*case)
    result = dppfit.fit(data, rank=case[1], nonempty=len(case) > 4)
    assert result.converged
    assert result.log_likelihood > law.log_prob(data).mean()
    assert result.log_likelihood == pytest.approx(result.distribution.log_prob(data).mean(), 1e-9)


@pytest.mark.parametrize("rank", [12, None])
def test_a_higher_rank_and_a_full_kernel_beat_a_planted_truth_too(rank):
    truth, data = planted(40, 6, 30, 3000)
    assert read_sizes(Problem(data, FitOptions())).rank == 6
    assert dppfit.fit(data, rank=rank, effort=0.3).log_likelihood > truth.log_prob(data).mean()


def test_a_planted_fit_given_the_size_beats_the_truth():
    truth, data = planted(40, 6, 30, 3000)
    result = dppfit.fit(data, rank=6, given_size=True)
    sizes = np.bincount([len(subset) for subset in data]) / len(data)
    assert result.converged
    assert result.log_likelihood == pytest.approx(
        result.distribution.log_prob(data).mean() - sizes @ np.log(sizes + 1e-300), 1e-7
    )
    assert (
        result.distribution.log_prob(data).mean() > truth.given_sizes(sizes).log_prob(data).mean()
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_higher_rank_never_fits_worse_and_ends_at_the_full_fit(seed):
    rng = np.random.default_rng(seed)
    data = Samples.from_sets([rng.choice(5, 3, replace=False) for _ in range(1000)], 5)
    results = [dppfit.fit(data, rank=rank) for rank in range(1, 7)]
    assert all(result.converged for result in results)
    assert (np.diff([result.log_likelihood for result in results]) >= 0).all()
    assert results[3].log_likelihood > dppfit.fit(data).log_likelihood - 1e-5


@pytest.mark.parametrize("n_items", [FEW_ITEMS, FEW_ITEMS + 1, 30])
def test_a_higher_rank_never_fits_worse_where_columns_fit_only_noise(n_items):
    data = baskets(n_items, 300)
    results = [dppfit.fit(data, rank=rank, effort=0.5) for rank in range(3, 10)]
    assert (np.diff([result.log_likelihood for result in results]) >= 0).all()
    assert results[-1].model.features.shape == (n_items, 9)
    assert results[-1].log_likelihood == pytest.approx(results[-1].model.log_prob(data).mean())


@pytest.mark.parametrize("rank", [6, 8])
def test_a_fit_that_cannot_afford_every_rank_beats_the_truth(monkeypatch, rank):
    monkeypatch.setattr(low_rank_ladder, "SECONDS_FOR_EVERY_RANK", 0)
    truth, data = planted(40, 6, 30, 3000)
    assert dppfit.fit(data, rank=rank, effort=0.3).log_likelihood > truth.log_prob(data).mean()


@pytest.mark.parametrize("condition", [{}, {"nonempty": True}])
@pytest.mark.parametrize("scale", [0.5, 30, None])
def test_a_higher_rank_never_fits_worse_when_every_rank_is_too_dear(monkeypatch, scale, condition):
    monkeypatch.setattr(low_rank_ladder, "SECONDS_FOR_EVERY_RANK", 0)
    data = planted(40, 3, scale, 600)[1] if scale else baskets(40, 600)
    data = Samples.from_sets([one for one in data if len(one) or not condition], 40)
    results = [dppfit.fit(data, rank=rank, effort=0.2, **condition) for rank in range(1, 10)]
    assert (np.diff([result.log_likelihood for result in results]) >= 0).all()


def ranks_searched(monkeypatch, data, rank):
    """Those with a whole climb."""
    ranks, search = [], low_rank_ladder.search

    def spy(problem, rank, *rest):
        ranks.extend([] if problem.options.max_iter else [rank])
        return search(problem, rank, *rest)

    monkeypatch.setattr(low_rank_ladder, "SECONDS_FOR_EVERY_RANK", 0)
    monkeypatch.setattr(low_rank_ladder, "search", spy)
    dppfit.fit(data, rank=rank, effort=0.2)
    return ranks


def test_a_rank_whose_columns_all_gain_clearly_needs_no_lower_one(monkeypatch):
    assert ranks_searched(monkeypatch, planted(40, 4, 1, 20_000)[1], 4) == [4]


@pytest.mark.parametrize(("most", "expected"), [(3, [1, 2, 3]), (2, [3])])
def test_a_catalogue_is_fitted_at_its_own_rank_alone(monkeypatch, most, expected):
    monkeypatch.setattr(low_rank_ladder, "MOST_ENTRIES", most * 60)
    assert ranks_searched(monkeypatch, baskets(60, 1500), 3) == expected


def test_idle_columns_do_not_make_a_catalogue(monkeypatch):
    monkeypatch.setattr(low_rank_ladder, "MOST_COLUMNS", 15)
    assert min(ranks_searched(monkeypatch, planted(40, 2, 1, 600)[1], 20)) < 15


def test_the_moments_of_most_items_lead_the_others_to_the_truth(monkeypatch):
    monkeypatch.setattr(moment_start, "MOST_ITEMS", 39)
    truth, data = planted(50, 6, 30, 5000)
    assert dppfit.fit(data, rank=6).log_likelihood > truth.log_prob(data).mean()


def test_too_many_features_are_refused():
    data = Samples.from_sets([[0]], low_rank.MAX_FEATURE_ENTRIES // 24 + 1)
    with pytest.raises(ValueError, match="lower rank"):
        dppfit.fit(data, rank=20)


def test_rank_one_converges_on_data_with_no_empty_set():
    rng = np.random.default_rng(0)
    data = DPP(K=0.1 * np.eye(25)).given_nonempty().sample(2000, rng=rng)
    result = dppfit.fit(data, rank=1)
    assert result.converged
    assert result.model.log_prob([[]])[0] < -10


def test_restarts_give_the_same_fit_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(driver, "SHORTEST_SHARED_EVALUATION", 0)
    monkeypatch.setattr(low_rank_sleep, "LEAST_SECONDS", 0)
    data = baskets(40, 1500)
    one, three = (dppfit.fit(data, rank=3, effort=4, threads=n) for n in (1, 3))
    assert one.n_local_fits > 4
    assert_array_equal(one.trace, three.trace)
    assert_array_equal(one.model.features, three.model.features)


def test_sleeping_items_change_neither_the_value_nor_the_gradient(monkeypatch):
    monkeypatch.setattr(low_rank_sleep, "LEAST_SECONDS", 0)
    data = baskets(150, 1500)
    problem = Problem(data, FitOptions(rank=3))
    objective = LowRank(problem, 3)
    parameters = objective.start(np.random.default_rng(0), 0, None)
    outcome, _ = driver.Climber(objective, problem).climb(parameters)
    model = objective.model(parameters)
    assert not model.features[0].any()
    assert outcome.value == pytest.approx(model.log_prob(data).mean(), 1e-10)
    asleep, awake = parameters.flatten(), parameters.flatten()
    objective.evaluate(asleep)
    objective.fork().evaluate(awake)
    assert_allclose(asleep, awake, atol=1e-10)


def test_a_search_with_too_few_sets_says_that_it_has_not_settled():
    _, data = planted(70, 10, 1e4, 700)
    assert "not settled" in dppfit.fit(data, rank=10).message


def modes_of_a_square(rng):
    """The 8 slowest cosine waves on an 8 by 8 lattice."""
    waves = np.cos(np.pi * np.outer(np.arange(8) + 0.5, np.arange(3)) / 8)
    return np.kron(waves, waves)[:, :8]


def positive_features(rng):
    return 0.55 * rng.gamma(0.5, 1, (100, 9))


@pytest.mark.parametrize("features", [modes_of_a_square, positive_features])
def test_a_short_search_finds_a_kernel_whose_strong_links_are_positive(features):
    rng = np.random.default_rng(0)
    B = features(rng)
    truth = dppfit.DPP(features=B)
    samples = truth.sample(8000, rng=rng)
    result = dppfit.fit(samples, rank=B.shape[1], effort=0.1)
    assert result.log_likelihood > truth.log_prob(samples).mean()


@pytest.mark.parametrize("seed", range(3))
def test_idle_columns_never_make_a_fit_of_many_items_worse(seed):
    samples = DPP(features=2 * modes_of_a_square(None)[:, :6]).sample(1500, rng=seed)
    fits = {rank: dppfit.fit(samples, rank=rank, effort=0.5) for rank in (6, 9)}
    assert fits[9].model.features.shape == (64, 9)
    assert fits[9].log_likelihood >= fits[6].log_likelihood


@pytest.mark.parametrize("seed", range(3))
def test_a_search_goes_on_while_the_pairs_contradict_it(seed):
    edges = np.array(list(itertools.combinations(np.eye(8), 2)))
    basis = np.linalg.qr((edges[:, 0] - edges[:, 1])[:, 1:])[0]
    samples = DPP(K=basis @ basis.T).sample(10_000, rng=seed)
    # Cayley counted 8⁶ spanning trees of this graph, and they are equally likely.
    assert dppfit.fit(samples, rank=7).log_likelihood > -6 * np.log(8)


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_finds_sparse_features(seed):
    """An item has about two of them, and the others' signs hold its own in place."""
    rng = np.random.default_rng(seed)
    features = 2 * rng.standard_normal((100, 8)) * (rng.random((100, 8)) < 0.25)
    truth = DPP(features=features, diagonal=0.003)
    samples = truth.sample(30_000, rng=rng)
    assert dppfit.fit(samples, rank=8).log_likelihood > truth.log_prob(samples).mean()


@pytest.mark.parametrize("weight", [1, 1000])
@pytest.mark.parametrize("given_size", [False, True])
def test_weak_columns_keep_their_order_at_any_weight(monkeypatch, given_size, weight):
    monkeypatch.setattr(low_rank_ladder, "SECONDS_FOR_EVERY_RANK", 0)
    data = Samples.from_sets(planted(60, 2, 0.2, 1500)[1], 60, np.full(1500, weight))
    values = [
        dppfit.fit(data, rank=rank, given_size=given_size, effort=0.2).log_likelihood
        for rank in range(2, 8)
    ]
    assert (np.diff(values) >= 0).all()
