import tracemalloc

import numpy as np
import pandas as pd
import pytest

from dppfit import DPP, Likelihood, Samples


def case(n_items, rank, small):
    rng = np.random.default_rng(n_items + rank)
    B, d = rng.standard_normal((n_items, rank)) / 2, rng.uniform(0.2, 1, n_items)
    d[::7] *= small
    return B, d, DPP(features=B, diagonal=d).sample(60, rng=0)


@pytest.mark.parametrize("small", [1, 1e-3, 1e-9, 0])
@pytest.mark.parametrize(("n_items", "rank"), [(3, 1), (4, 6), (9, 0), (40, 2), (70, 12)])
def test_features_agree_with_the_dense_kernel(n_items, rank, small):
    B, d, data = case(n_items, rank, small)
    likelihood = Likelihood(data)
    value, (in_B, in_d) = likelihood.value_and_gradient(features=B, diagonal=d)
    dense, gradient = likelihood.value_and_gradient(np.diag(d) + B @ B.T)
    assert value == pytest.approx(dense, rel=1e-10)
    assert value == likelihood.value(features=B, diagonal=d)
    np.testing.assert_allclose(in_B, 2 * gradient @ B, atol=1e-7)
    np.testing.assert_allclose(in_d, gradient.diagonal(), atol=1e-7)


def test_a_set_beyond_the_rank_is_impossible():
    likelihood, B = Likelihood([{0, 1, 2}, {0}]), np.random.default_rng(0).random((3, 2))
    assert likelihood.value(features=B) == -np.inf
    with pytest.raises(ValueError, match="singular on an observed set"):
        likelihood.value_and_gradient(features=B)


def test_rows_are_matched_by_label():
    likelihood = Likelihood([{"a"}, {"a", "b"}, {"c"}])
    B, d = pd.DataFrame({"x": [1.0, 2, 3]}, list("abc")), pd.Series([0.1, 0.2, 0.3], list("abc"))
    plain = likelihood.value(features=B.to_numpy(), diagonal=d.to_numpy())
    assert likelihood.value(features=B[::-1], diagonal=d.iloc[[1, 0, 2]]) == plain


@pytest.mark.parametrize(
    "arguments",
    [
        {"features": np.ones((3, 1))},
        {"features": np.ones(2)},
        {"features": [[1], [np.nan]]},
        {"features": np.ones((2, 1)), "diagonal": -1},
        {"features": np.ones((2, 1)), "diagonal": [1, 2, 3]},
        {"features": np.ones((2, 1)), "L": np.eye(2)},
        {"diagonal": 1},
    ],
)
def test_bad_features_are_named(arguments):
    with pytest.raises((TypeError, ValueError), match=r"features|diagonal"):
        Likelihood([{0}, {1}]).value_and_gradient(**arguments)


def test_nothing_is_n_by_n():
    B = np.random.default_rng(0).standard_normal((5000, 3)) / 50
    data = DPP(features=B, diagonal=1e-3).sample(50, rng=0)
    tracemalloc.start()
    Likelihood(data).value_and_gradient(features=B, diagonal=1e-3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000**2


def test_a_table_is_not_listed_as_sets_for_a_dense_kernel():
    table = np.ones(2**16)
    samples = Samples.from_table(table)
    tracemalloc.start()
    Likelihood(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes
