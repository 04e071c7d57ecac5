"""Small inputs of the kinds that have broken other DPP software."""

import numpy as np
import pytest
from numpy.random import default_rng as rng
from numpy.testing import assert_allclose

import dppfit
from dppfit import DPP


def sizes(samples):
    return {len(set(items.tolist())) for items in samples}


@pytest.mark.parametrize("scale", [1e-150, 1e-4, 1e3, 1e4, 1e150])
def test_no_overflow_at_a_fixed_size(scale):
    half = DPP(L=scale * np.eye(200)).given_size(100)
    assert_allclose(half.marginals, 0.5)
    draws = half.sample(400, rng=0)
    assert sizes(draws) == {100}
    assert np.abs(draws.to_indicator().mean(axis=0) - 0.5).max() < 0.11
    assert_allclose(half.log_prob(draws[:2]), -135.7532360812785)  # −log C(200, 100)


def test_no_overflow_at_a_fixed_size_of_a_dense_kernel():
    X = rng(0).standard_normal((400, 500))
    large, small = (DPP(L=X @ X.T / scale).given_size(200) for scale in (1, 500))
    draws = large.sample(3, rng=0)
    assert sizes(draws) == {200}
    assert_allclose(large.marginals, small.marginals)
    assert_allclose(large.log_prob(draws), small.log_prob(draws))


def test_nearly_collinear_features():
    F = rng(1).standard_normal((200, 6))
    F[:, 5] = F[:, 0] + 1e-6 * F[:, 5]
    basis = np.linalg.qr(F)[0]
    six = DPP(features=F).given_size(6)
    assert_allclose(six.marginals, (basis**2).sum(axis=1), rtol=1e-8)
    assert six.marginals.max() == pytest.approx(0.09587, abs=5e-6)
    draws = six.sample(20, rng=0)
    assert_allclose(six.log_prob(draws), [2 * np.linalg.slogdet(basis[s])[1] for s in draws])


def test_single_precision():
    F = (rng(0).random((60, 10)) + 5).astype(np.float32)
    for model in DPP(features=F), DPP(L=F @ F.T):
        assert sizes(model.given_size(10).sample(200, rng=0)) == {10}
        with pytest.raises(ValueError, match="rank 10"):
            model.given_size(11)
    basis = np.linalg.qr(F)[0]
    assert sizes(DPP(K=basis @ basis.T).sample(200, rng=0)) == {10}


def test_integers_and_lists():
    assert_allclose(DPP(L=[[2, 1], [1, 2]]).probabilities(), np.array([1, 2, 2, 3]) / 8)
    assert DPP(K=[[1, 0], [0, 0]]).sample(50, rng=0).to_sets() == [{0}] * 50


def test_one_model_serves_several_sizes():
    model = DPP(L=np.diag([1, 2, 3, 4]))
    for items, chance in ([2, 3], 12 / 35), ([1, 2, 3], 24 / 50):
        fixed = model.given_size(len(items))
        assert np.exp(fixed.log_prob([items])) == pytest.approx(chance)
        share = fixed.sample(20_000, rng=0).to_sets().count(set(items)) / 20_000
        assert share == pytest.approx(chance, abs=0.015)


def test_one_dominant_item():
    single = DPP(L=np.diag([1e4] + [1] * 49)).given_size(1)
    assert single.marginals[0] == pytest.approx(10000 / 10049, rel=1e-12)
    share = single.sample(100_000, rng=0).to_indicator()[:, 0].mean()
    assert share == pytest.approx(10000 / 10049, abs=1e-3)


def test_asymmetry_far_from_the_corner():
    L = np.eye(22)
    L[20:, 20:] = [[1, 0.5], [-0.5, 1]]
    with pytest.raises(ValueError, match=r"L\[20, 21\] is 0.5 and L\[21, 20\] is -0.5"):
        DPP(L=L)


def test_a_complex_projection_keeps_its_imaginary_part():
    v = np.array([1, 1j, -1]) / np.sqrt(3)
    model = DPP(K=np.eye(3) - np.outer(v, v.conj()))
    assert np.allclose(model.probabilities(), np.array([0, 0, 0, 1, 0, 1, 1, 0]) / 3)


def test_similarities_that_are_no_kernel():
    S = [[1, 0.9, 0.1], [0.9, 1, 0.9], [0.1, 0.9, 1]]
    for _ in range(2):
        with pytest.raises(ValueError, match=r"-0\.2238.*nearest_kernel"):
            DPP(L=S)
    repaired = dppfit.nearest_kernel(S)
    assert np.linalg.norm(repaired - S) == pytest.approx(0.2238, abs=1e-4)
    assert DPP(L=repaired).size_distribution()[3] == 0


@pytest.mark.parametrize("scale", [1e150, 1e8, 1, 1e-12, 1e-150])
def test_rounding_is_not_taken_for_rank(scale):
    F = rng(2).standard_normal((30, 4))
    for model in DPP(L=scale * F @ F.T), DPP(features=scale**0.5 * F):
        assert model.greedy_map(4).tolist() == [16, 6, 26, 27]
        for k in 5, 10:
            with pytest.raises(ValueError, match="rank 4"):
                model.greedy_map(k)
        assert len(model.greedy_map()) <= 4
        assert max(sizes(model.sample(100, rng=0))) <= 4


def test_rows_are_items():
    points = rng(4).standard_normal((100, 5))
    chosen = DPP(features=points).given_size(3).sample(rng=0)
    assert chosen.dtype.kind == "i"
    assert len(set(chosen.tolist()) & set(range(100))) == 3


def test_the_usual_questions():
    model = DPP(L=[[2, 1, 0], [1, 2, 1], [0, 1, 2]])
    assert np.exp(model.log_prob([[0, 2]])) == pytest.approx(4 / 21)
    assert_allclose(model.marginals, np.array([13, 12, 13]) / 21)
    assert_allclose(model.size_distribution(), np.array([1, 6, 10, 4]) / 21)
    with pytest.raises(TypeError):
        model.sample(random_state=0)
    with pytest.raises(TypeError):
        DPP(L=[[1]], projection=True)


def test_lists_and_masks_score_alike():
    model = DPP(L=[[0.75, 0.125**0.5], [0.125**0.5, 0.5]])
    sets = [[]] * 4 + [[0]] * 3 + [[1]] * 2 + [[0, 1]]
    masks = np.array([[0 in s, 1 in s] for s in sets])
    expected = np.log([0.4] * 4 + [0.3] * 3 + [0.2] * 2 + [0.1])
    for data in sets, masks, dppfit.Samples.from_table([4, 3, 2, 1]):
        assert_allclose(model.log_prob(data), expected)
