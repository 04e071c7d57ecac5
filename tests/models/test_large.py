"""Models too large for anything N by N."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dppfit import DPP
from dppfit._data import Items


@pytest.fixture
def small_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.parametrize("diagonal", [None, 1e-4])
def test_a_catalogue(small_memory, diagonal):
    B = np.random.default_rng(0).standard_normal((50_000, 6)) / 200
    model = DPP(features=B, diagonal=diagonal)
    draws = model.sample(2000, rng=0)
    assert np.mean([len(items) for items in draws]) == pytest.approx(model.expected_size, rel=0.03)

    def block(items):
        return B[items] @ B[items].T + (diagonal or 0) * np.eye(len(items))

    ratio = np.linalg.det(block([3, 9, 40_000])) / np.linalg.det(block([3, 9]))
    logs = model.given([3], [4]).log_prob([[3, 9], [3, 9, 40_000], [9]])
    assert np.exp(logs[1] - logs[0]) == pytest.approx(ratio)
    assert logs[2] == -np.inf
    both = model.marginals[3] * model.given([3]).marginals[9]
    assert model.inclusion_probability([3, 9]) == pytest.approx(both)
    first, second = model.greedy_map(2)
    assert first == (B**2).sum(axis=1).argmax()
    assert model.complete([first]).items[0] == second
    assert model.rescale(2).expected_size == pytest.approx(2)
    assert model.is_irreducible()
    assert model.given([7]).given_size(4).marginals.sum() == pytest.approx(4)
    sizes = model.given([7]).size_distribution()
    assert sizes @ np.arange(50_001) == pytest.approx(model.given([7]).expected_size)


def test_ten_thousand_blocks(small_memory, tmp_path):
    pairs = np.random.default_rng(0).permutation(20_000).reshape(-1, 2)
    kernels = np.tile([[0.5, 0.3], [0.3, 0.4]], (10_000, 1, 1))
    built = DPP._from_blocks(pairs, kernels, pairs[:0, 0], np.empty(0), Items.coerce(20_000))
    built.save(tmp_path / "blocks.npz")
    model = DPP.load(tmp_path / "blocks.npz")
    assert_allclose(model.marginals[pairs], np.tile([0.5, 0.4], (10_000, 1)))
    draws = model.sample(20, rng=0)
    outcomes = draws.to_indicator()[:, pairs] @ [1, 2]
    chances = np.array([0.21, 0.39, 0.29, 0.11])
    assert_allclose(np.bincount(outcomes.ravel()) / outcomes.size, chances, atol=0.005)
    assert_allclose(model.log_prob(draws), np.log(chances)[outcomes].sum(axis=1))
    assert model.size_distribution() @ np.arange(20_001) == pytest.approx(9000)
    assert model.given(pairs[0, :1]).marginals[pairs[0, 1]] == pytest.approx(0.22)
    assert sorted(model.greedy_map()) == sorted(pairs[:, 0])
    assert len(model.blocks()) == 10_000


@pytest.mark.parametrize("level", [1e-3, 1, 30])
@pytest.mark.parametrize("first_column", [1, 1e9])
def test_sizes_without_eigenvalues_agree_with_those_from_them(level, first_column):
    rng = np.random.default_rng(0)
    B = rng.standard_normal((301, 4)) / 10 * [first_column, 1, 1, 1]
    d = level * rng.choice([0, 1e-20, 1, 1, 2], len(B))
    thin = DPP(features=B, diagonal=d)
    assert thin._law.avoids_spectrum
    eigenvalues, vectors = thin._law.spectrum
    full = DPP._from_spectrum(*eigenvalues, vectors, thin._items)
    assert_allclose(thin.size_distribution(), full.size_distribution(), atol=1e-13)
    for k in 0, 1, 7, 150:
        ours, theirs = thin.given_size(k), full.given_size(k)
        assert_allclose(ours.marginals, theirs.marginals, atol=1e-10)
        draws = ours.sample(300, rng=0)
        assert {len(items) for items in draws} == {k}
        assert_allclose(ours.log_prob(draws[:5]), theirs.log_prob(draws[:5]), atol=1e-7)
        assert np.abs(draws.to_indicator().mean(axis=0) - ours.marginals).max() < 0.13
