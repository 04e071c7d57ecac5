"""Every family through the one driver: blocks, starts, and items that were never seen."""

import inspect

import brute_force
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import dppfit
from dppfit import DPP, Samples
from dppfit._fitting.options import OPTIONS
from dppfit._likelihood.ensembles import FeatureEnsembles
from dppfit.sklearn import DPPEstimator


@pytest.mark.parametrize("caller", [dppfit.fit, DPPEstimator])
def test_every_option_is_a_documented_parameter(caller):
    assert OPTIONS.keys() <= inspect.signature(caller).parameters.keys()
    assert all(name in caller.__doc__ for name in OPTIONS)


@pytest.mark.parametrize("rank", [0, 1, 3])
@pytest.mark.parametrize("imaginary", [0, 1j])
def test_ensembles_match_dense_determinants_and_their_differences(rank, imaginary):
    rng = np.random.default_rng(rank)
    point = [rng.standard_normal((70, rank)), rng.random(70), rng.standard_normal((2, 70))]
    nodes, weights = 0.1 * (rng.random((2, 2, 900)) + imaginary * rng.random((2, 2, 900)))
    weights[:, 3:] = 0

    def dense(B, d, logs):
        kernels = [np.outer(q, q) * (B @ B.T + np.diag(d)) for q in np.exp(logs / 2)]
        matrices = np.eye(70) + nodes[:, :3, None, None] * np.array(kernels)[:, None]
        return np.linalg.det(matrices)

    ensembles = FeatureEnsembles(*point[:2], np.exp(point[2]))
    assert_allclose(np.exp(ensembles.log_dets(nodes)[:, :3]), dense(*point))
    steps = [1e-6 * rng.standard_normal(part.shape) for part in point]
    ahead, behind = (
        [x + sign * step for x, step in zip(point, steps, strict=True)] for sign in (1, -1)
    )
    change = (weights[:, :3] * np.log(dense(*ahead) / dense(*behind))).real.sum() / 2
    assert sum(map(np.vdot, ensembles.gradient(weights), steps)) == pytest.approx(change, rel=1e-5)


@pytest.mark.parametrize("nonempty", [False, True])
def test_a_fit_in_blocks_lies_between_the_truth_and_the_full_fit(nonempty):
    rng = np.random.default_rng(0)
    order = [4, 0, 2, 5, 1, 3]
    L = block_diag(brute_force.random_kernel(3, rng), brute_force.random_kernel(2, rng), 0.5) / 3
    truth = DPP(L=L[np.ix_(order, order)], items=["abcdef"[i] for i in order])
    law = truth.given_nonempty() if nonempty else truth
    data = law.sample(20_000, rng=rng)
    result = dppfit.fit(data, blocks=[["c", "a", "b"], ["d", "e"], "f"], nonempty=nonempty)
    assert result.converged
    assert sorted("".join(sorted(block)) for block in result.model.blocks()) == ["abc", "de", "f"]
    assert result.log_likelihood == pytest.approx(result.distribution.log_prob(data).mean())
    assert law.log_prob(data).mean() < result.log_likelihood
    assert result.log_likelihood < dppfit.fit(data, nonempty=nonempty).log_likelihood


def test_blocks_of_two_match_the_closed_form():
    data = DPP(L=brute_force.random_kernel(5, np.random.default_rng(1))).sample(2000, rng=0)
    blocks = [[0, 3], [1, 2], [4]]
    exact = dppfit.fit(data, "closed-form", blocks=blocks)
    assert_allclose(dppfit.fit(data, blocks=blocks).K, exact.K, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"rank": 1, "nonempty": True}, {"nonempty": True}])
def test_items_never_seen_change_nothing(options):
    law = DPP(L=[[2, 1, 0.8], [1, 2, 0.9], [0.8, 0.9, 1.5]]).given_nonempty()
    sets, ids = law.sample(300, rng=0), np.array([1, 5, 1999])
    near, far = dppfit.fit(sets, **options), dppfit.fit([ids[one] for one in sets], **options)
    assert (far.log_likelihood, far.n_iter) == (pytest.approx(near.log_likelihood), near.n_iter)
    assert_allclose(far.model.marginals[ids], near.model.marginals)
    assert far.model.marginals.sum() == pytest.approx(near.model.expected_size)


@pytest.mark.parametrize("form", ["features", "L", "model"])
def test_a_rank_fit_climbs_from_its_start(form):
    rng = np.random.default_rng(0)
    truth = DPP(features=3 * rng.standard_normal((20, 4)), diagonal=1e-3)
    data = truth.sample(2000, rng=rng)
    start = {"features": truth, "L": truth.L, "model": DPP(K=truth.K)}[form]
    result = dppfit.fit(data, rank=4, start=start, effort=0.01)
    assert result.log_likelihood > truth.log_prob(data).mean()


@pytest.mark.parametrize("rank", [None, 0, 3])
@pytest.mark.parametrize("shape", [(17, 30, 0.3), (100, 400, 0.005)])
def test_shrinkage_leaves_the_mean_size_about_as_seen(rank, shape):
    X = np.random.default_rng(0).random(shape[:2]) < shape[2]
    if rank is None:
        X[:, 25:] = False
    result = dppfit.fit(Samples.from_indicator(X), rank=rank, shrinkage=3, effort=0.1)
    assert result.model.expected_size == pytest.approx(X.sum(axis=1).mean(), rel=0.04)
    assert result.model.marginals.min() > 0
