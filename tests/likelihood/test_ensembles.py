"""The normalisers and the sums for a diagonal plus a low rank, against dense NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dppfit import Samples
from dppfit._fitting.given_size import GIVEN_SIZE
from dppfit._likelihood import low_rank
from dppfit._likelihood.ensembles import FeatureEnsembles


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("n_items", "rank"), [(1, 1), (7, 0), (9, 11), (192, 8), (195, 5)])
def test_log_dets_and_their_gradient(n_items, rank, is_complex):
    rng = np.random.default_rng(0)
    B, d, odds = rng.standard_normal((n_items, rank)), rng.random(n_items), rng.random((2, n_items))
    nodes = rng.random((2, 3)) * (np.exp(3j * rng.random((2, 3))) if is_complex else 1)
    weights = nodes[::-1]

    def plainly(B, d, odds):
        scaled = odds[:, None, :, None] * (np.diag(d) + B @ B.T)
        signs, logs = np.linalg.slogdet(np.eye(n_items) + nodes[..., None, None] * scaled)
        return logs + np.log(signs)

    ensembles = FeatureEnsembles(B, d, odds)
    assert_allclose(np.exp(ensembles.log_dets(nodes) - plainly(B, d, odds)), 1, rtol=1e-9)
    steps = [1e-6 * rng.standard_normal(array.shape) for array in (B, d, odds)]
    up, down = (
        plainly(B + s * steps[0], d + s * steps[1], odds * np.exp(s * steps[2])) for s in (1, -1)
    )
    change = (weights * np.log(np.exp(up - down))).real.sum() / 2
    assert sum(map(np.vdot, ensembles.gradient(weights), steps)) == pytest.approx(change, 1e-5)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_normaliser_given_the_size_holds_at_any_scale(scale):
    d, sizes = np.geomspace(1e-6, 10, 30), np.array([0, 1, 2, 9, 17, 29, 30])
    ensembles = FeatureEnsembles(np.empty((30, 0)), scale * d)
    expected = np.log(np.poly(-d)[sizes]) + sizes * np.log(scale)
    assert_allclose(GIVEN_SIZE.normalisers(ensembles, sizes).logs[0], expected, atol=1e-8)


@pytest.mark.parametrize("most_items", [0, 1024])
@pytest.mark.parametrize("n_items", [6, 30])
def test_sums_from_features_and_from_the_whole_matrix(n_items, most_items, monkeypatch):
    monkeypatch.setattr(low_rank, "MOST_ITEMS_IN_A_MATRIX", most_items)
    rng = np.random.default_rng(0)
    B, d, X = (
        rng.standard_normal((n_items, 3)),
        rng.random(n_items),
        rng.random((99, n_items)) < 0.3,
    )
    L, in_L, value = np.diag(d) + B @ B.T, np.zeros((n_items, n_items)), 0
    for block in map(np.ix_, X, X):
        value += np.linalg.slogdet(L[block])[1] / 99
        in_L[block] += np.linalg.inv(L[block]) / 99
    found = low_rank.FeatureSums(Samples.from_indicator(X), 3).fork().value_and_gradient(B, d)
    for one, other in zip(found, (value, 2 * in_L @ B, in_L.diagonal()), strict=True):
        assert_allclose(one, other, atol=1e-10)
