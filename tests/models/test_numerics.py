"""Extreme scales, conditioning and duplicates, against exact rational arithmetic."""

import math
from fractions import Fraction

import brute_force
import numpy as np
import pytest
from models.zoo import MEMBERS, SIZES, N, rotation
from numpy.testing import assert_allclose

from dppfit import DPP
from dppfit._data import Items

SUBSETS = brute_force.subsets(N)
SCALES = [2.0**-498, 2.0**-40, 1.0, 2.0**40, 2.0**498]


def rational(array):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(array, float))


def exact_minors(L):
    def determinant(A):
        if not len(A):
            return Fraction(1)
        # In a semidefinite matrix, a zero pivot means a zero row.
        return A[0, 0] and A[0, 0] * determinant(A[1:, 1:] - np.outer(A[1:, 0], A[0, 1:]) / A[0, 0])

    return np.array([determinant(L[np.ix_(s, s)]) for s in SUBSETS])


def assert_follows(model, weights, tolerance):
    exact = weights / weights.sum()
    table = exact.astype(float)
    logs = [math.log(p.numerator) - math.log(p.denominator) if p else -np.inf for p in exact]
    assert_allclose(model.probabilities(), table, atol=tolerance)
    assert_allclose(model.marginals, table @ MEMBERS, atol=tolerance)
    in_range = (table > 0) | (exact == 0)
    assert_allclose(model.log_prob(SUBSETS)[in_range], np.array(logs)[in_range], atol=tolerance)
    for method in model._law.methods():
        indptr, indices = method.build().draw_many(30, np.random.PCG64(0))
        for items in np.split(indices, indptr[1:-1]):
            assert table[(2**items).sum()] > 1e-9, method.name


def assert_is_exact(model, L, tolerance=1e-9):
    minors = exact_minors(L)
    assert_follows(model, minors, tolerance)
    assert_follows(model.given_nonempty(), minors * (SIZES > 0), tolerance)
    assert_follows(model.given([1], [2]), minors * MEMBERS[:, 1] * ~MEMBERS[:, 2], tolerance)
    rank = SIZES[minors > 0].max()
    for k in range(rank + 1):
        assert_follows(model.given_size(k), minors * (k == SIZES), tolerance)
    with pytest.raises(ValueError, match=f"rank {rank}"):
        model.given_size(rank + 1)
    assert model.rescale(1.5).expected_size == pytest.approx(1.5, abs=tolerance)

    subset = 0
    for item in model.greedy_map(rank).tolist():
        gains = np.array([0 if subset >> i & 1 else minors[subset | 1 << i] for i in range(N)])
        assert gains[item] / gains.max() > 1 - tolerance
        items, chances = model.complete(SUBSETS[subset], None)
        assert_allclose(chances, (gains[items] / gains.sum()).astype(float), atol=tolerance)
        subset |= 1 << item


def whole_features(rank, duplicate=False):
    """Small integers, so that BBᵀ has no rounding."""
    B = np.random.default_rng(rank).integers(-9, 10, (N, rank)).astype(float)
    if duplicate:
        B[3] = B[1]
    return B


def assert_features_are_exact(B, diagonal=None, tolerance=1e-9):
    L = rational(B) @ rational(B).T + np.diag(
        rational(np.zeros(N) if diagonal is None else diagonal)
    )
    assert_is_exact(DPP(features=B, diagonal=diagonal), L, tolerance)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(("rank", "duplicate"), [(7, False), (3, False), (7, True)])
def test_any_scale(scale, rank, duplicate):
    B = whole_features(rank, duplicate) * scale**0.5
    assert_is_exact(DPP(L=B @ B.T), rational(B @ B.T))
    assert_features_are_exact(B)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("diagonal", [[1, 2, 3, 4, 5], [0, 2, 0, 0, 1]])
def test_any_scale_with_a_diagonal(scale, diagonal):
    assert_features_are_exact(whole_features(2) * scale**0.5, scale * np.array(diagonal))


@pytest.mark.parametrize("rank", [3, 7])
@pytest.mark.parametrize("powers", [[0, 30, -30, 15, 0], [-240, 0, 240, 100, -100]])
def test_items_of_very_different_quality(rank, powers):
    B = whole_features(rank) * 2.0 ** np.array(powers)[:, None]
    assert_is_exact(DPP(L=B @ B.T), rational(B @ B.T))
    assert_features_are_exact(B)


@pytest.mark.parametrize("diagonal", [None, [1, 2, 3, 4, 5], [1e-12, 2, 0, 1e-30, 1]])
@pytest.mark.parametrize("columns", [[1, 1e8, 1], [1e12, 1, 1e6]])
def test_huge_columns(columns, diagonal):
    assert_features_are_exact(whole_features(3) * columns, diagonal, 1e-7)


@pytest.mark.parametrize("top", [1, 1e7, 1e14])
def test_a_condition_number_of_1e14(top):
    """Rounding L moves its least eigenvalue by a percent, so that is the accuracy to expect."""
    L = rotation(N) * (top * np.geomspace(1e-14, 1, N)) @ rotation(N).T
    L = (L + L.T) / 2
    assert_is_exact(DPP(L=L), rational(L), 0.05)


@pytest.mark.parametrize("gap", [1e-6, 1e-13, 1e-100])
def test_an_eigenvalue_near_one_does_not_swamp_the_rest(gap):
    complements = np.array([0.9, 0.5, 0.3, 0.2, gap])
    model = DPP._from_spectrum(1 - complements, complements, rotation(N), Items.coerce(N))
    V = rational(rotation(N))
    assert_is_exact(model, V * rational((1 - complements) / complements) @ V.T, 1e-8)


def test_a_tiny_marginal_kernel():
    K = brute_force.random_kernel(N, np.random.default_rng(0)) * 1e-150
    assert_is_exact(DPP(K=K), rational(K))
    assert_allclose(DPP(K=K).L, K)
    assert_allclose(DPP(L=K).K, K)


@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
def test_the_rank_of_a_large_singular_kernel(scale):
    F = np.random.default_rng(0).standard_normal((260, 9))
    dense, thin = DPP(L=scale * F @ F.T), DPP(features=F)
    assert_allclose(dense.given_size(5).marginals, thin.given_size(5).marginals)
    with pytest.raises(ValueError, match="rank 9"):
        dense.given_size(10)


def test_many_nearly_collinear_rows_are_factored_in_chunks():
    F = np.random.default_rng(0).standard_normal((9000, 3))
    F[:, 2] = F[:, 0] + 1e-5 * F[:, 2]
    leverages = (np.linalg.qr(F)[0] ** 2).sum(axis=1)
    assert_allclose(DPP(features=F).given_size(3).marginals, leverages, rtol=1e-7)


def test_tails_of_the_size_distribution_are_accurate():
    chances = DPP(L=np.eye(300) / 3).size_distribution()
    exact = [float(Fraction(math.comb(300, k) * 3 ** (300 - k), 4**300)) for k in range(301)]
    assert_allclose(chances, exact, rtol=1e-11)


@pytest.mark.parametrize("size", [4, 12, 30, 120, 170])
def test_a_set_that_cannot_hold_two_certain_directions_is_impossible(size):
    rng = np.random.default_rng(size)
    for _ in range(10):
        certain = rng.standard_normal((size + 6, 2))
        certain[:size, 1] = certain[:size, 0] * rng.random()
        Q = np.linalg.qr(np.hstack([certain, rng.standard_normal((size + 6, size + 4))]))[0]
        K = Q * np.append([1, 1], rng.uniform(0.3, 0.7, size + 4)) @ Q.T
        impossible, possible = DPP(K=K).log_prob([range(size), range(size + 1)])
        assert impossible == -np.inf
        absent = np.diag(np.arange(size + 6) > size)
        assert possible == pytest.approx(np.linalg.slogdet(K - absent)[1])
