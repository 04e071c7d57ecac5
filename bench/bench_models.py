"""The questions one asks of a model, each beside the NumPy one would write.

Where a label says "from", both sides start from the matrix, and check it.
"""

import tracemalloc

import baseline
import numpy as np
import pytest
import scipy.optimize
from cases import catalogue
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import connected_components

import dppfit
from dppfit import DPP

SIZES = [7, 101, 1003]


def kernel(n_items, seed):
    factor = np.random.default_rng(seed).standard_normal((n_items, n_items))
    return factor @ factor.T / n_items + 0.2 * np.eye(n_items)


def checked(L):
    """The least that a careful NumPy user does with a matrix from outside."""
    if not np.array_equal(L, L.T) and np.abs(L - L.T).max() > 1e-6 * L.diagonal().max():
        raise ValueError
    np.linalg.cholesky(L)
    return L


def numpy_greedy(diagonal, column, k):
    gains, factor, chosen = diagonal.copy(), np.empty((k, len(diagonal))), []
    for step in range(k):
        item = gains.argmax()
        factor[step] = (column(item) - factor[:step, item] @ factor[:step]) / np.sqrt(gains[item])
        gains -= factor[step] ** 2
        gains[item] = -np.inf
        chosen.append(item)
    return chosen


def numpy_marginal(L):
    return np.eye(len(L)) - np.linalg.inv(L + np.eye(len(L)))


def numpy_sizes(L):
    chances = np.ones(1)
    for odds in np.linalg.eigvalsh(L):
        chances = np.convolve(chances, [1 / (1 + odds), odds / (1 + odds)])
    return chances


def numpy_given(L, include):
    rest = np.setdiff1d(np.arange(len(L)), include)
    cross = L[np.ix_(include, rest)]
    inner = L[np.ix_(rest, rest)] - cross.T @ np.linalg.solve(L[np.ix_(include, include)], cross)
    marginals = np.ones(len(L))
    marginals[rest] = numpy_marginal(inner).diagonal()
    return marginals


def numpy_rescale(L, size):
    odds = np.linalg.eigvalsh(L)
    return L * scipy.optimize.brentq(lambda c: (c * odds / (1 + c * odds)).sum() - size, 0, 1e6)


def numpy_fixed_marginals(L, k):
    odds, vectors = np.linalg.eigh(L)
    sums = np.full((2, len(L) + 1, k + 1), -np.inf)
    sums[:, :, 0] = 0
    for i, logs in enumerate(np.log([odds, odds[::-1]]).T):
        sums[:, i + 1, 1:] = np.logaddexp(sums[:, i, 1:], sums[:, i, :-1] + logs[:, None])
    others = np.exp(sums[0, :-1, :k] + sums[1, -2::-1, k - 1 :: -1] - sums[0, -1, k]).sum(axis=1)
    return vectors**2 @ (odds * others)


def numpy_complete(L, items):
    gains = L.diagonal() - (np.linalg.solve(L[np.ix_(items, items)], L[items]) * L[items]).sum(0)
    return np.argsort(-gains)[:3]


def numpy_nonempty_marginals(L):
    return numpy_marginal(L).diagonal() / -np.expm1(-np.linalg.slogdet(L + np.eye(len(L)))[1])


QUERIES = {
    "expected_size": (lambda model: model.expected_size, lambda L: numpy_marginal(L).trace()),
    "given_nonempty, marginals": (
        lambda model: model.given_nonempty().marginals,
        numpy_nonempty_marginals,
    ),
    "blocks": (lambda model: len(model.blocks()), lambda L: connected_components(L != 0)[0]),
    "K": (lambda model: model.K, numpy_marginal),
    "size_distribution": (DPP.size_distribution, numpy_sizes),
    "inclusion_probability": (
        lambda model: model.inclusion_probability([0, 2, 5]),
        lambda L: np.linalg.det(np.linalg.solve(L + np.eye(len(L)), L[:, [0, 2, 5]])[[0, 2, 5]]),
    ),
    "given, marginals": (
        lambda model: model.given([1, 4]).marginals,
        lambda L: numpy_given(L, [1, 4]),
    ),
    "rescale": (lambda model: model.rescale(3).L, lambda L: numpy_rescale(L, 3)),
    "given_size, marginals": (
        lambda model: model.given_size(model.n_items // 3).marginals,
        lambda L: numpy_fixed_marginals(L, len(L) // 3),
    ),
    "complete": (lambda model: model.complete([1, 4], 3)[0], lambda L: numpy_complete(L, [1, 4])),
}


@pytest.mark.parametrize("n_items", SIZES)
@pytest.mark.parametrize("name", QUERIES)
def test_query(race, seed, name, n_items):
    L, (ours, theirs) = kernel(n_items, seed), QUERIES[name]
    label = f"{name}, from an L of {n_items:,} items"
    results = race(label, lambda: ours(DPP(L=L)), lambda: theirs(checked(L)), seconds=0.05)
    assert_allclose(*results, atol=1e-9)


@pytest.mark.parametrize("n_items", SIZES)
def test_L_from_K(race, seed, n_items):
    K, identity = np.asfortranarray(numpy_marginal(kernel(n_items, seed))), np.eye(n_items)

    def by_numpy():
        return np.linalg.inv(checked(identity - checked(K))) - identity

    label = f"L, from a K of {n_items:,} items"
    assert_allclose(*race(label, lambda: DPP(K=K).L, by_numpy, seconds=0.05), atol=1e-9)


@pytest.mark.parametrize("n_items", SIZES)
def test_nearest_kernel(race, seed, n_items):
    A = kernel(n_items, seed) - np.eye(n_items)

    def by_numpy():
        values, vectors = np.linalg.eigh((A + A.T) / 2)
        return vectors * values.clip(0) @ vectors.T

    label = f"nearest_kernel, {n_items:,} items"
    assert_allclose(*race(label, lambda: dppfit.nearest_kernel(A), by_numpy), atol=1e-9)


@pytest.mark.parametrize("n_items", [3, 9, 13])
def test_asymptotic_covariance(race, seed, n_items):
    L = kernel(n_items, seed)

    def by_numpy():
        return np.linalg.inv(
            -baseline.Likelihood.from_table(baseline.principal_minors(L)).hessian(L)
        )

    label = f"asymptotic_covariance, {n_items} items"
    assert_allclose(*race(label, DPP(L=L).asymptotic_covariance, by_numpy), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("n_items", [5, 13, 19])
@pytest.mark.parametrize(
    "name", ["probabilities", "entropy", "kl_divergence", "expected_log_likelihood"]
)
def test_table(race, seed, name, n_items):
    L, M = kernel(n_items, seed), kernel(n_items, seed + 1)

    def table(A):
        minors = baseline.principal_minors(A)
        return minors / minors.sum()

    theirs = {
        "probabilities": lambda: table(L),
        "entropy": lambda: -(p := table(L)) @ np.log(p),
        "kl_divergence": lambda: (p := table(L)) @ np.log(p / table(M)),
        "expected_log_likelihood": lambda: table(L) @ np.log(table(M)),
    }[name]
    ours, other = getattr(DPP(L=L), name), [DPP(L=M)] * (name not in ("probabilities", "entropy"))
    assert_allclose(*race(f"{name}, {n_items} items", lambda: ours(*other), theirs, seconds=0.1))


@pytest.mark.parametrize(("n_items", "n_sets"), [(7, 10), (101, 10_000), (1003, 10_000)])
def test_log_prob(race, seed, n_items, n_sets):
    model = DPP(L=kernel(n_items, seed)).rescale(min(n_items / 2, 9))
    data, L = model.sample(n_sets, rng=seed), model.L
    sets = list(data)
    sizes = np.array([len(items) for items in sets])
    groups = [(sizes == k, np.array([s for s in sets if len(s) == k])) for k in np.unique(sizes)]
    normaliser = np.linalg.slogdet(L + np.eye(n_items))[1]

    def batched():
        logs = np.empty(n_sets)
        for where, index in groups:
            logs[where] = np.linalg.slogdet(L[index[:, :, None], index[:, None, :]])[1]
        return logs - normaliser

    label = f"log_prob of {n_sets:,} sets of {n_items:,} items"
    assert_allclose(*race(label, lambda: model.log_prob(data, threads=1), batched, seconds=0.1))


@pytest.mark.parametrize(("n_items", "k", "goal"), [(11, 4, 1), (1000, 50, 3), (3001, 200, 1)])
def test_greedy(race, seed, n_items, k, goal):
    L = kernel(n_items, seed)
    model = DPP(L=L)
    ours, theirs = race(
        f"greedy_map({k}) of {n_items:,} items",
        lambda: model.greedy_map(k),
        lambda: numpy_greedy(L.diagonal(), L.__getitem__, k),
        goal=goal,
        seconds=0.1,
    )
    assert ours.tolist() == theirs


@pytest.mark.parametrize(("n_items", "rank"), [(53, 5), (16_001, 20), (200_003, 30)])
@pytest.mark.parametrize("name", ["marginals, from features", "complete", "greedy_map(20)"])
def test_features(race, seed, name, n_items, rank):
    B, d = catalogue(n_items, rank, seed)
    model, shape = DPP(features=B, diagonal=d), f"{n_items:,} items of rank {rank}"

    def marginals():
        if not (np.isfinite(B).all() and np.isfinite(d).all() and d.min() >= 0):
            raise ValueError
        scaled = B / np.sqrt(1 + d)[:, None]
        vectors, singular, _ = np.linalg.svd(scaled, full_matrices=False)
        return (d + vectors**2 @ (singular**2 / (1 + singular**2))) / (1 + d)

    def complete():
        items = [1, 4, 9]
        lower = np.linalg.cholesky(B[items] @ B[items].T + np.diag(d[items]))
        explained = B @ np.linalg.solve(lower, B[items]).T
        gains = diagonal - np.einsum("ij,ij->i", explained, explained)
        gains[items] = 0
        leaders = np.argpartition(-gains, 10)[:10]
        return leaders[np.argsort(-gains[leaders])]

    diagonal = d + (B**2).sum(axis=1)
    calls = {
        "marginals, from features": (lambda: DPP(features=B, diagonal=d).marginals, marginals),
        "complete": (lambda: model.complete([1, 4, 9]).items, complete),
        "greedy_map(20)": (
            lambda: model.greedy_map(20),
            lambda: numpy_greedy(diagonal, lambda item: B @ B[item], 20),
        ),
    }
    assert_allclose(*race(f"{name}, {shape}", *calls[name], seconds=0.1))


def choose_vectors(odds, k, rng):
    """The first stage of a k-DPP, by elementary symmetric polynomials (Kulesza and Taskar 2012)."""
    sums = np.zeros((k + 1, len(odds) + 1))
    sums[0] = 1
    for j in range(k):
        np.cumsum(odds * sums[j, :-1], out=sums[j + 1, 1:])
    chosen, end = [], len(odds)
    for j in range(k, 0, -1):
        end = sums[j].searchsorted(rng.random() * sums[j, end], "right") - 1
        chosen.append(end)
    return chosen


@pytest.mark.parametrize("n_points", [50, 1501])
def test_diverse_rows(race, seed, n_points):
    X = np.random.default_rng(seed).standard_normal((n_points, 2))

    def by_hand():
        squares = (X**2).sum(axis=1)
        L = np.exp(X @ X.T - squares / 2 - squares[:, None] / 2)
        odds, vectors = np.linalg.eigh(L)
        return baseline.sample(np.ones(20), vectors[:, choose_vectors(odds.clip(0), 20, rng)], rng)

    rng = np.random.default_rng(seed)
    ours, theirs = race(
        f"20 diverse rows of {n_points:,}, from the points",
        lambda: DPP.from_points(X, bandwidth=1).given_size(20).sample(rng=rng),
        by_hand,
        seconds=0.1,
    )
    assert len(ours) == len(theirs)


def test_memory_of_a_million_items(record, seed):
    B, d = catalogue(1_000_000, 20, seed)
    tracemalloc.start()
    model = DPP(features=B, diagonal=d)
    draws = model.sample(1000, rng=seed)
    assert np.isfinite(model.log_prob(draws)).all()
    assert len(model.greedy_map(10)) == len(model.complete(draws[0]).items) == 10
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    record("peak memory over the features' own, a million items", f"{peak / B.nbytes:.1f}")
