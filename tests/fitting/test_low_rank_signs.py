"""Flips of the signs of sparse features."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dppfit
from dppfit import DPP
from dppfit._families.low_rank_objective import LowRankObjective
from dppfit._families.low_rank_signs import FEW_SETS, SparseFeatures, flipped, sparse_features
from dppfit._fitting.options import FitOptions
from dppfit._fitting.problem import Problem


def two_features_each(rng, n_items=50, rank=8):
    support = np.tile(np.arange(rank) < 2, (n_items, 1))
    return rng.standard_normal(support.shape) * rng.permuted(support, axis=1)


def projection(B):
    basis = np.linalg.qr(B)[0]
    return DPP(K=basis @ basis.T)


def test_sparse_loadings_are_found_whatever_mixes_the_features():
    rng = np.random.default_rng(0)
    loadings = np.sign(two_features_each(rng, 120))
    B = loadings @ rng.standard_normal((8, 8))
    exact = SparseFeatures.of(B)
    assert_allclose(exact.loadings @ exact.features, B, atol=1e-10)
    found = exact.above(0.08)
    assert found.are_sparse()
    assert sorted((found.loadings != 0).T.tolist()) == sorted((loadings != 0).T.tolist())


def test_dense_features_are_not_sparse():
    B = np.random.default_rng(0).standard_normal((120, 8))
    assert not SparseFeatures.of(B).above(0.08).are_sparse()


@pytest.mark.parametrize("n_samples", [FEW_SETS // 2, 2 * FEW_SETS])
def test_flips_mend_wrong_signs(n_samples):
    rng = np.random.default_rng(0)
    loadings = 30 * np.sign(two_features_each(rng, 40, 6))
    truth = DPP(features=loadings)
    objective = LowRankObjective(Problem(truth.sample(n_samples, rng=rng), FitOptions(rank=6)), 6)
    wrong = SparseFeatures(loadings.copy(), np.eye(6))
    for flip in wrong.flips()[0][::4]:
        wrong.loadings[flip] *= -1
    assert abs(abs(DPP(features=wrong.loadings).K) - abs(truth.K)).max() > 0.01
    B = flipped(objective, wrong, np.zeros(40), rng)
    assert_allclose(abs(DPP(features=B).K), abs(truth.K), atol=1e-9)


def test_flips_are_not_tried_past_the_effort():
    rng = np.random.default_rng(0)
    B = two_features_each(rng)
    samples, rows = projection(B).sample(500, rng=rng), np.column_stack([B, np.zeros(50)])
    for effort, is_tried in [(1, True), (1e-6, False)]:
        objective = LowRankObjective(Problem(samples, FitOptions(rank=8, effort=effort)), 8)
        assert bool(sparse_features(objective, rows)) == is_tried


@pytest.mark.parametrize("seed", [2, 4])
def test_a_fit_finds_items_of_two_features_on_any_threads(seed):
    rng = np.random.default_rng(seed)
    truth = projection(two_features_each(rng))
    samples = truth.sample(8000, rng=rng)
    one, two = (dppfit.fit(samples, rank=8, threads=threads) for threads in (1, 2))
    assert one.log_likelihood > truth.log_prob(samples).mean()
    assert_array_equal(one.model.features, two.model.features)


def test_signs_are_flipped_given_the_size():
    rng = np.random.default_rng(2)
    truth = projection(two_features_each(rng))
    samples = truth.sample(8000, rng=rng)
    result = dppfit.fit(samples, rank=8, given_size=True)
    assert result.log_likelihood > truth.log_prob(samples).mean()
