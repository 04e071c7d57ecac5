"""Weights that span more than rounding allows."""

import numpy as np
import pytest

import dppfit
from dppfit import DPP, Samples

ITEMS = list("abcdefghijklmnopqr")


def weighted(weights):
    features = 3 * np.random.default_rng(0).standard_normal((18, 3))
    truth = DPP(features=features, diagonal=np.r_[np.full(16, 0.01), 1, 1e9], items=ITEMS)
    return Samples.from_sets(truth.sample(len(weights), rng=0).to_sets(), ITEMS, weights)


@pytest.mark.parametrize("total", [1e14, 1e16, 1e200])
def test_a_huge_total_gives_the_fit_of_a_small_one(total):
    small, huge = (dppfit.fit(weighted(np.full(100, w / 100)), rank=1) for w in (1e6, total))
    assert huge.log_likelihood == pytest.approx(small.log_likelihood, abs=1e-4)
    assert list(huge.model.items) == ITEMS


@pytest.mark.parametrize("nonempty", [False, True])
def test_the_faintest_sets_stay_possible(nonempty):
    weights = 10 ** np.random.default_rng(0).uniform(-12, 12, 150)
    data = weighted(weights)
    result = dppfit.fit(data, nonempty=nonempty, effort=0.1)
    assert result.log_likelihood > dppfit.fit(data, rank=0).log_likelihood


def test_shrinkage_beside_a_set_with_all_the_weight():
    data = Samples.from_sets([[0, 1], [0]], counts=[1e18, 1])
    assert dppfit.fit(data, rank=1, shrinkage=1.0).log_likelihood == pytest.approx(0, abs=1e-9)
