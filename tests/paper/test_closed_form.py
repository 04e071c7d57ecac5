import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from brute_force import probabilities
from numpy.testing import assert_allclose, assert_array_equal

import dppfit
from dppfit import Samples
from dppfit._paper.estimators import pairing


def closed_form(data, **options):
    return dppfit.fit(data, "closed-form", **options)


def pairings(items):
    if not items:
        yield []
        return
    first, *rest = items
    yield from ([(first,), *others] for others in pairings(rest))
    for partner in rest:
        remaining = [item for item in rest if item != partner]
        yield from ([(first, partner), *others] for others in pairings(remaining))


def test_repelling_pair_follows_5_8():
    result = closed_form(Samples.from_table([4, 3, 2, 1]))
    assert_allclose(result.L, [[0.75, 0.125**0.5], [0.125**0.5, 0.5]])
    assert result.converged


def test_attracting_pair_follows_5_4():
    assert_allclose(closed_form(Samples.from_table([4, 1, 2, 3])).L, np.diag([4 / 6, 5 / 5]))


def test_every_small_table_agrees_with_the_search_and_with_enumeration():
    tables = np.array(list(itertools.product([0, 1, 3], repeat=4))[1:], float)
    batch, searched = dppfit.fit_many(tables, "closed-form"), dppfit.fit_many(tables)
    assert_allclose(batch.log_likelihood, searched.log_likelihood, atol=1e-8)
    for table, K, L, value in zip(tables, batch.K, batch.L, batch.log_likelihood, strict=True):
        seen = table > 0
        assert value == pytest.approx(table[seen] @ np.log(probabilities(K)[seen]) / table.sum())
        single = closed_form(Samples.from_sets([[], [0], [1], [0, 1]], counts=table / 7))
        assert_allclose(single.K, K, atol=1e-7)
        has_L = np.linalg.eigvalsh(K)[-1] < 1 - 1e-9
        assert np.isfinite(L).all() == has_L == ("no L" not in single.message)
        assert single.model._law.has_ensemble() == has_L


def test_without_empty_sets_there_is_k_but_no_l():
    result = closed_form(Samples.from_table([0, 1, 1, 2]))
    assert_allclose(result.K, [[0.75, 0.25], [0.25, 0.75]])
    with pytest.raises(ValueError, match="eigenvalue"):
        _ = result.L


def test_any_pairing_by_label_recovers_exact_probabilities():
    L = scipy.linalg.block_diag([[1, 1], [1, 2]], [[3]], [[2, 0.5], [0.5, 1]])
    order = [3, 0, 2, 4, 1]
    L = L[np.ix_(order, order)]
    table = dppfit.DPP(L=L).probabilities()
    data = Samples.from_table(table, list("dacbe"))
    for blocks in [("e", "a"), "c", {"b", "d"}], iter([["a", "e"], ["c"], ["d", "b"]]), "auto":
        assert_allclose(closed_form(data, blocks=blocks).L, L, atol=1e-12)
    batch = dppfit.fit_many([table], "closed-form", blocks=[(4, 1), 2, (0, 3)])
    assert_allclose(batch.L[0], L, atol=1e-12)


def test_auto_is_the_best_of_all_pairings():
    rng = np.random.default_rng(0)
    tables = rng.poisson(3, (6, 32)).astype(float)
    values = [
        dppfit.fit_many(tables, "closed-form", blocks=blocks).log_likelihood
        for blocks in pairings(list(range(5)))
    ]
    best = np.max(values, axis=0)
    assert_allclose(dppfit.fit_many(tables, "closed-form", blocks="auto").log_likelihood, best)
    for table, value in zip(tables, best, strict=True):
        sets = Samples.from_table(table).to_sets()
        assert closed_form(sets, blocks="auto").log_likelihood == pytest.approx(value)


@pytest.mark.parametrize("n_items", [25, 40, 41])
def test_ruling_out_pairs_keeps_the_best_matching(n_items):
    rng = np.random.default_rng(n_items)
    pairs = np.transpose(np.triu_indices(n_items, 1))
    for trial in range(20):
        # Triangles of strong pairs are where assignments and matchings differ most.
        is_strong = pairs[:, 0] // 3 == pairs[:, 1] // 3
        gains = rng.random(len(pairs)) + trial % 2 * is_strong
        worth = dict(zip(map(tuple, pairs.tolist()), gains, strict=True))
        quick, plain = (
            sum(worth[i, j] for i, j in find(n_items, pairs, gains))
            for find in (pairing._best_matching, pairing._match)
        )
        assert quick == pytest.approx(plain, rel=1e-12)


def test_auto_finds_shuffled_pairs_among_many_items():
    rng = np.random.default_rng(1)
    order = rng.permutation(60)
    L = np.kron(np.eye(30), [[1, 1], [1, 1.2]])[np.ix_(order, order)]
    result = closed_form(dppfit.DPP(L=L).sample(2000, rng=rng), blocks="auto")
    assert_array_equal(result.L != 0, L != 0)


def test_ten_thousand_blocks_need_nothing_square():
    cells = np.random.default_rng(2).choice(4, (50, 10_000), p=[0.2, 0.2, 0.4, 0.2])
    data = Samples.from_indicator(np.stack([cells & 1, cells >> 1], axis=2).reshape(50, -1))
    tracemalloc.start()
    result = closed_form(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7
    assert_allclose(result.model.marginals, data.to_indicator().mean(axis=0))
    assert result.log_likelihood == pytest.approx(result.model.log_prob(data).mean())


@pytest.mark.parametrize("blocks", [None, "auto"])
def test_a_bad_table_does_not_spoil_the_rest(blocks):
    tables = [[4, 3, 2, 1], [0, 0, 0, 0], [1, -1, 2, 2], [1, np.nan, 1, 1], [np.inf, 1, 1, 1]]
    tables.append([1e308] * 4)
    batch = dppfit.fit_many(tables, "closed-form", blocks=blocks)
    assert batch.converged.tolist() == [True] + [False] * 5
    assert np.isnan(batch.K[1:]).all()
    assert batch.L[0, 0, 0] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([(0, 1), (1, 2)], "holds 1 2 times"),
        ([(0, 1)], "holds 2 0 times"),
        ([(0, 1, 2)], "one or two items"),
        ([(0, 1), (2, 3)], "unknown item 3"),
        ("best", "'auto' or a list"),
        (2, "'auto' or a list"),
    ],
)
def test_bad_blocks_are_explained(blocks, message):
    with pytest.raises((ValueError, TypeError), match=message):
        closed_form([[0], [1, 2]], blocks=blocks)


def test_auto_refuses_too_many_items():
    with pytest.raises(ValueError, match="list the blocks"):
        closed_form(Samples.from_sets([[0]], 10**6), blocks="auto")
