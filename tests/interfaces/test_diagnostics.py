import numpy as np
import pytest
from brute_force import probabilities, random_kernel, subsets
from scipy.optimize import minimize
from scipy.special import expit

import dppfit
from dpp_ext.data.packed import add_to_pairs
from dppfit import DPP, Samples, _diagnostics
from dppfit._data import Items
from dppfit._fitting.conditions import ANY_SET, NONEMPTY


def indicator(n_items):
    return np.array([np.isin(range(n_items), s) for s in subsets(n_items)], float)


def models():
    rng = np.random.default_rng(0)
    pair_kernels = np.array([[[0.5, 0.3], [0.3, 0.4]], [[0.2, -0.1], [-0.1, 0.7]]])
    blocks = np.array([[0, 3], [4, 1]]), pair_kernels, np.array([2]), np.array([0.3])
    return {
        "dense": DPP(L=random_kernel(5, rng)),
        "features": DPP(features=rng.standard_normal((5, 2)), diagonal=rng.random(5)),
        "blocks": DPP._from_blocks(*blocks, Items.coerce(5)),
        "conditional": DPP(L=random_kernel(5, rng)).given(exclude=[3]),
    }


def test_counts_match_the_indicator_matrix():
    table = np.random.default_rng(0).random(32)
    samples, X, rows = Samples.from_table(table), indicator(5), np.array([4, 0, 2])
    assert _diagnostics.item_frequencies(samples) == pytest.approx(table @ X / table.sum())
    expected = X[:, rows].T * table @ X[:, rows]
    assert _diagnostics.pair_counts(samples, rows) == pytest.approx(expected)
    sizes = [table[X.sum(1) == k].sum() / table.sum() for k in range(6)]
    assert _diagnostics.size_frequencies(samples) == pytest.approx(sizes)


def test_pairs_are_counted_across_chunks(monkeypatch):
    monkeypatch.setattr("dppfit._diagnostics.counts._PAIRS_AT_ONCE", 100)
    X = (np.random.default_rng(0).random((50, 4)) < 0.5).astype(int)
    assert (_diagnostics.pair_counts(Samples.from_indicator(X), np.arange(4)) == X.T @ X).all()


@pytest.mark.parametrize(("indices", "places"), [([2], [0, 0]), ([0], [1]), ([0, 0], [0])])
def test_the_pair_counter_refuses_what_would_overrun(indices, places):
    packed = np.array([0, len(indices)]), np.array(indices, np.int32), np.ones(1)
    with pytest.raises(ValueError, match=r"no entry|does not fit"):
        add_to_pairs(*packed, np.array(places, np.int32), np.zeros((1, 1)))


@pytest.mark.parametrize("nonempty", [False, True])
def test_independent_items_reach_the_numerical_maximum(nonempty):
    shares = np.random.default_rng(1).random(16) ** 4
    shares[0] *= not nonempty
    shares /= shares.sum()
    X = indicator(4)

    def loss(log_odds):
        chances = np.where(X, expit(log_odds), expit(-log_odds)).prod(1)
        return -shares @ np.log(chances / (1 - nonempty * chances[0]))

    best = minimize(loss, np.zeros(4), tol=1e-10)
    result = dppfit.fit(Samples.from_table(shares), rank=0, nonempty=nonempty)
    assert result.model.marginals == pytest.approx(expit(best.x), abs=1e-5)
    assert result.log_likelihood == pytest.approx(-best.fun)


@pytest.mark.parametrize("shares", [[0.25, 0.75, 0], [1.0], [0.1] * 10])
def test_independent_single_items_are_categorical(shares):
    shares = np.array(shares)
    entropy = -sum(share * np.log(share) for share in shares if share)
    singles = Samples.from_sets([[item] for item in range(len(shares))], counts=shares)
    result = dppfit.fit(singles, rank=0, nonempty=True)
    assert result.log_likelihood == pytest.approx(-entropy)
    assert result.distribution.marginals == pytest.approx(shares)


@pytest.mark.parametrize("model", models().values(), ids=models())
def test_pairs_match_enumeration(model):
    table, X, rows = probabilities(model.K), indicator(5), np.array([3, 0, 1])
    apart = ~np.eye(3, dtype=bool)
    both = (X.T * table @ X)[np.ix_(rows, rows)][apart]
    assert ANY_SET.pair_chances(model, rows, None)[apart] == pytest.approx(both)
    given = NONEMPTY.pair_chances(model, rows, None)[apart]
    assert given == pytest.approx(both / (1 - table[0]))
    assert model._law.L_on(rows) == pytest.approx(model.L[np.ix_(rows, rows)])

    covariance = np.cov(X.T, aweights=table, ddof=0)
    exact = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()) + 1e-99)
    first, second, correlations = _diagnostics.strongest_repulsions(model, 2)
    assert correlations == pytest.approx(exact[first, second])
    assert correlations == pytest.approx(np.sort(exact[np.triu_indices(5, 1)])[:2])


@pytest.mark.parametrize("spread", [0, 1])
def test_the_pruned_search_finds_the_strongest_pairs(spread):
    rng = np.random.default_rng(2)
    features = rng.standard_normal((700, 8)) * np.exp(spread * rng.standard_normal((700, 1)))
    model = DPP(features=features, diagonal=0.01)
    found, exact = (_diagnostics.strongest_repulsions(m, 20) for m in (model, DPP(K=model.K)))
    assert np.array(found) == pytest.approx(np.array(exact))


def is_accused(samples):
    frequencies = _diagnostics.item_frequencies(samples)
    tests = _diagnostics.size_dispersion, _diagnostics.attracting_pair
    return [test(samples, frequencies) is not None for test in tests]


@pytest.mark.parametrize(("n_items", "n_sets"), [(2, 10), (5, 30), (40, 100), (40, 3000)])
def test_independent_items_the_borderline_case_are_seldom_accused(n_items, n_sets):
    rng = np.random.default_rng(3)
    draws = (rng.random((n_sets, n_items)) < rng.random(n_items) ** 3 for _ in range(300))
    assert sum(any(is_accused(Samples.from_indicator(X))) for X in draws) <= 2


def test_huge_weights_do_not_make_rounding_an_attraction():
    table = DPP(L=np.diag([0.3, 1.7, 0.9, 4])).probabilities()
    assert is_accused(Samples.from_table(1e18 * table)) == [False, False]


def test_mixed_sizes_are_an_attraction():
    rng = np.random.default_rng(4)
    X = rng.random((2000, 30)) < rng.choice([0.1, 0.2], (2000, 1))
    samples = Samples.from_indicator(X)
    ratio = _diagnostics.size_dispersion(samples, X.mean(0))
    assert ratio == pytest.approx(X.sum(1).var() / X.var(0).sum())


def test_one_attracting_pair_is_found_among_repulsion():
    rng = np.random.default_rng(5)
    X = dppfit.DPP(L=np.eye(8) * 0.05 + 1).sample(2000, rng=rng).to_indicator()
    X = np.column_stack([X, X[:, 3] & (rng.random(2000) < 0.3)])
    assert is_accused(Samples.from_indicator(X)) == [False, True]
    pair = _diagnostics.attracting_pair(Samples.from_indicator(X), X.mean(0))
    assert (pair.first, pair.second, pair.n_pairs) == (3, 8, 1)
    assert pair.observed == pytest.approx(X[:, 8].sum())
