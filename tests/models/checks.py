"""Comparisons of a distribution on the zoo's five items with weights for all its subsets."""

import brute_force
import numpy as np
import pytest
from models.zoo import MEMBERS, SIZES, N
from numpy.testing import assert_allclose

SUBSETS = brute_force.subsets(N)


def assert_has_law(model, weights):
    table = weights / weights.sum()
    assert_allclose(model.probabilities(), table, atol=1e-8)
    assert_allclose(np.exp(model.log_prob(SUBSETS)), table, atol=1e-8)
    assert np.array_equal(model.log_prob(SUBSETS) == -np.inf, table == 0)
    assert_allclose(model.marginals, table @ MEMBERS, atol=1e-8)
    assert model.expected_size == pytest.approx(table @ SIZES, abs=1e-8)
    drawn = model.sample(20, rng=0).to_table()
    assert not drawn[table == 0].any()
    assert table[(2 ** model.sample(rng=0)).sum()] > 0


def assert_completes(model, table):
    many, two = model.complete_many(SUBSETS, N + 1), model.complete_many(SUBSETS, 2)
    assert_allclose(two.probabilities, many.probabilities[:, :2], atol=1e-9)
    for mask, subset in enumerate(SUBSETS):
        weights = np.array([0 if i in subset else table[mask | 1 << i] for i in range(N)])
        count = np.count_nonzero(weights)
        assert sorted(many.items[mask, :count]) == np.flatnonzero(weights).tolist()
        assert (many.items[mask, count:] == -1).all() and not many.probabilities[mask, count:].any()
        expected = weights[many.items[mask, :count]] / weights.sum() if count else []
        assert_allclose(many.probabilities[mask, :count], expected, atol=1e-8)
        assert (np.diff(many.probabilities[mask]) <= 0).all()
        if not count:
            with pytest.raises(ValueError, match=r"no single item|probability zero"):
                model.complete(subset)
            continue
        items, chances = model.complete(subset, None)
        assert sorted(items) == np.flatnonzero(weights).tolist()
        assert_allclose(chances, weights[items] / weights.sum(), atol=1e-8)
        assert (np.diff(chances) <= 0).all()
        assert model.complete(subset, 2).items.tolist() == items[:2].tolist()


def assert_answers_everything(model, weights):
    table = weights / weights.sum()
    assert_has_law(model, table)
    assert_completes(model, table)
    assert_allclose(model.size_distribution(), np.bincount(SIZES, table), atol=1e-9)
    possible = table[table > 0]
    assert model.entropy() == pytest.approx(-possible @ np.log(possible), abs=1e-8)
    assert table[(2 ** model.greedy_map()).sum()] > 0
    for subset in SUBSETS[::3]:
        expected = table[MEMBERS[:, subset].all(axis=1)].sum()
        assert model.inclusion_probability(subset) == pytest.approx(expected, abs=1e-9)
    for include, exclude in ([0], []), ([], [2]), ([3, 4], [0]), ([1], [3]), ([0, 1, 2, 3], []):
        kept = table * MEMBERS[:, include].all(axis=1) * ~MEMBERS[:, exclude].any(axis=1)
        if kept.any():
            assert_has_law(model.given(include, exclude), kept)
        else:
            with pytest.raises(ValueError, match="probability zero"):
                model.given(include, exclude)
    for k in range(N + 1):
        if table[k == SIZES].any():
            assert_has_law(model.given_size(k), table * (k == SIZES))
        else:
            with pytest.raises(ValueError, match=r"probability zero|no draw has"):
                model.given_size(k)
    assert_has_law(model.given_nonempty(), table * (SIZES > 0))
