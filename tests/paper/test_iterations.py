import signal

import numpy as np
import pytest
from brute_force import minors, random_kernel, subsets
from numpy.testing import assert_allclose, assert_array_equal

import dppfit
from dppfit import Samples

H3 = np.array([[1.0, 1], [1, 2]])


def padded_inverse(L, members):
    inverse = np.zeros_like(L)
    inverse[np.ix_(members, members)] = np.linalg.inv(L[np.ix_(members, members)])
    return inverse


def newton_step(L, table):
    """(4.3), from the trace form of the derivatives along a basis of symmetric matrices."""
    n = len(L)
    basis = np.zeros((n * (n + 1) // 2, n, n))
    for at, (i, j) in enumerate(zip(*np.triu_indices(n), strict=True)):
        basis[at, i, j] = basis[at, j, i] = 1
    inverses = np.array([*(padded_inverse(L, s) for s in subsets(n)), np.linalg.inv(L + np.eye(n))])
    weights = np.append(table / table.sum(), -1)
    products = inverses[:, None] @ basis
    gradient = np.einsum("s,saii->a", weights, products)
    hessian = -np.einsum("s,saij,sbji->ab", weights, products, products)
    return L - np.tensordot(np.linalg.solve(hessian, gradient), basis, 1)


@pytest.mark.parametrize("n_items", [1, 2, 3, 5, 7])
def test_newton_raphson_follows_4_3_even_through_indefinite_matrices(n_items):
    rng = np.random.default_rng(n_items)
    table = minors(random_kernel(n_items, rng))
    starts = (rng.uniform(1, 4) * random_kernel(n_items, rng) for _ in range(100))
    L = start = next(L for L in starts if np.linalg.eigvalsh(newton_step(L, table))[0] < 0)
    for steps in 1, 2, 3:
        L = newton_step(L, table)
        result = dppfit.fit(
            Samples.from_table(table), "newton-raphson", start=start, max_iter=steps
        )
        assert_allclose(result.raw_estimate, L, rtol=1e-6, atol=1e-9)
        assert (result.n_iter, result.converged) == (steps, False)


def test_newton_raphson_on_listed_sets_of_many_items():
    truth = np.kron(np.eye(6), [[1, 1], [1, 2]]) / 8 + 0.05
    data = dppfit.DPP(L=truth).sample(200, rng=0)
    likelihood, upper = dppfit.Likelihood(data), np.triu_indices(12)
    slope = (likelihood.gradient(truth) * (2 - np.eye(12)))[upper]
    result = dppfit.fit(data, "newton-raphson", start=truth, max_iter=1)
    step = np.linalg.solve(likelihood.hessian(truth), slope)
    assert_allclose(result.raw_estimate[upper], truth[upper] - step, atol=1e-8)


def test_newton_raphson_tells_a_maximum_from_a_saddle_and_from_divergence():
    data = Samples.from_table(minors(H3))
    top = dppfit.fit(data, "newton-raphson", start=[[0.5, 0.1], [0.1, 0.5]])
    assert top.converged
    assert_allclose(top.L, H3)

    saddle = dppfit.fit(data, "newton-raphson", start=np.eye(2) / 2)
    assert not saddle.converged
    assert "saddle" in saddle.message
    assert_allclose(saddle.L, np.diag([2 / 3, 3 / 2]))

    lost = dppfit.fit(data, "newton-raphson", start=10 * np.eye(2))
    assert not lost.converged
    assert np.abs(lost.raw_estimate).max() > 1e9
    with pytest.raises(ValueError, match="diverged"):
        _ = lost.model


@pytest.mark.parametrize("n_items", [1, 2, 3, 4, 5, 6, 7, 8, 9, 30])
def test_sgd_follows_4_4(n_items):
    members = list(range(n_items))[-3:] if n_items < 30 else list(range(1, 28))
    L = start = random_kernel(n_items, np.random.default_rng(0), ridge=1)
    for _ in range(20):
        L = L + 0.05 * (padded_inverse(L, members) - np.linalg.inv(L + np.eye(n_items)))
    data = Samples.from_sets([members], n_items)
    result = dppfit.fit(data, "sgd", start=start, max_iter=20, step_size=0.05)
    assert_allclose(result.raw_estimate, L, atol=1e-12)


def test_sgd_draws_sets_in_proportion_to_their_weights():
    tables = np.tile([1.0, 0, 6, 3], (4000, 1))
    batch = dppfit.fit_many(tables, "sgd", start=np.eye(2), max_iter=1)
    drawn = (batch.L.diagonal(axis1=1, axis2=2) > 1) @ [1, 2]
    assert_allclose(np.bincount(drawn) / 4000, [0.1, 0, 0.6, 0.3], atol=0.025)


def test_sgd_with_the_papers_settings_nears_a_diagonal_kernel():
    result = dppfit.fit(Samples.from_table(minors(np.diag([7, 5, 9]))), "sgd", start=np.eye(3))
    assert result.n_iter == 60_000
    assert_allclose(result.L, np.diag([7, 5, 9]), rtol=0.2)


def test_sgd_reports_an_invalid_kernel():
    result = dppfit.fit(Samples.from_table([1, 0]), "sgd", start=[[0.01]], max_iter=1)
    assert result.raw_estimate[0, 0] == pytest.approx(0.01 - 0.1 / 1.01)
    assert "not a valid kernel" in result.message
    assert result.L[0, 0] == 0


def test_sgd_depends_on_the_seed_and_the_place_alone():
    tables = np.tile(minors(H3 + np.eye(2)), (300, 1))
    options = {"start": 2 * np.eye(2), "max_iter": 2000, "step_size": 0.01}
    whole = dppfit.fit_many(tables, "sgd", threads=2, rng=1, **options).L
    assert_array_equal(
        dppfit.fit_many(tables[:70], "sgd", threads=1, rng=1, **options).L, whole[:70]
    )
    assert len(np.unique(whole[:, 0, 0])) == 300
    assert dppfit.fit_many(tables[:1], "sgd", rng=2, **options).L[0, 0, 0] != whole[0, 0, 0]
    assert_allclose(dppfit.fit(Samples.from_table(tables[0]), "sgd", rng=1, **options).L, whole[0])


def test_a_signal_stops_a_long_run():
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            dppfit.fit(Samples.from_table([1, 9]), "sgd", start=[[9]], max_iter=10**9)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
