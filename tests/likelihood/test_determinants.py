import brute_force
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dppfit import Samples
from dppfit._likelihood import feature_log_dets, set_log_dets


def packed_sets(n, sizes, rng):
    sets = [np.sort(rng.choice(n, size, replace=False)) for size in sizes]
    return sets, Samples.from_sets(sets, n)._packed()[:2]


@pytest.mark.parametrize("n_border", [0, 1, 3])
def test_bordered_blocks_in_any_order_of_size(n_border):
    rng = np.random.default_rng(n_border)
    sets, packed = packed_sets(120, [3, 0, 110, 1, 30, 3, 2, 70, 8, 3, 3, 3, 12], rng)
    V = rng.standard_normal((120, n_border))
    M = np.block([[brute_force.random_kernel(120, rng), V], [V.T, np.zeros((n_border, n_border))]])
    found = set_log_dets(M, *packed, n_border)
    for log_det, items in zip(found, sets, strict=True):
        rows = [*items, *range(120, 120 + n_border)]
        exact = np.linalg.slogdet(M[np.ix_(rows, rows)])[1] if len(items) >= n_border else -np.inf
        assert log_det == pytest.approx(exact, abs=1e-9)


@pytest.mark.parametrize("rank", [1, 3, 8, 21])
@pytest.mark.parametrize("n_bare", [0, 3, 80])
def test_features_match_the_dense_kernel(rank, n_bare):
    rng = np.random.default_rng(rank)
    sets, packed = packed_sets(80, [2, 0, 80, 1, 30, 3, 2, 50, 8, 3, 3, 3, 3, 12], rng)
    B, d = rng.standard_normal((80, rank)), rng.random(80) * (np.arange(80) >= n_bare)
    L = B @ B.T + np.diag(d)
    expected = [
        np.linalg.slogdet(L[np.ix_(s, s)])[1] if (s < n_bare).sum() <= rank else -np.inf
        for s in sets
    ]
    assert_allclose(feature_log_dets(B, d, *packed), expected, atol=1e-8)
