import tracemalloc
from functools import partial

import baseline
import numpy as np
import pytest
from cases import REGISTRIES, random_kernel, read_registry
from numpy.testing import assert_allclose

import dppfit


def full_table(n_items, seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 100, 2**n_items)
    ours = dppfit.Likelihood(dppfit.Samples.from_table(counts), threads=1)
    return ours, baseline.Likelihood.from_table(counts), random_kernel(n_items, rng)


def race_gradients(race, label, ours, theirs, L, goal):
    found, expected = race(
        f"value and gradient, {label}",
        lambda: ours.value_and_gradient(L),
        lambda: theirs.value_and_gradient(L),
        goal=goal,
    )
    assert_allclose(found[0], expected[0])
    assert_allclose(found[1], expected[1], atol=1e-9)


@pytest.mark.parametrize(
    ("n_items", "goal"), [(3, 1), (9, 60), (12, 200), (15, 200), (16, 500), (18, 500)]
)
def test_gradient_of_a_full_table(race, seed, n_items, goal):
    race_gradients(race, f"full table, N = {n_items}", *full_table(n_items, seed), goal)


@pytest.mark.parametrize(("n_items", "goal"), [(3, 1), (12, 25), (15, 25), (16, 50)])
def test_hessian_of_a_full_table(race, seed, n_items, goal):
    ours, theirs, L = full_table(n_items, seed)
    label = f"Hessian, full table, N = {n_items}"
    found, expected = race(label, lambda: ours.hessian(L), lambda: theirs.hessian(L), goal=goal)
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(("n_items", "goal"), [(3, 1), (16, 8), (18, 8), (20, 8)])
def test_principal_minors(race, seed, n_items, goal):
    L = random_kernel(n_items, np.random.default_rng(seed))
    found, expected = race(
        f"`principal_minors`, N = {n_items}",
        lambda: dppfit.principal_minors(L, threads=1),
        lambda: baseline.principal_minors(L),
        goal=goal,
    )
    assert_allclose(found, expected)


@pytest.mark.parametrize("n_items", [3, 11, 15])
def test_principal_inverses(race, seed, n_items):
    L = random_kernel(n_items, np.random.default_rng(seed))

    def by_numpy():
        member = np.arange(2**n_items)[:, None] >> np.arange(n_items) & 1
        keep = member[:, :, None] * member[:, None, :]
        return np.linalg.inv(L * keep + (1 - member)[:, :, None] * np.eye(n_items)) * keep

    label = f"`principal_inverses`, N = {n_items}"
    assert_allclose(*race(label, lambda: dppfit.principal_inverses(L), by_numpy), atol=1e-9)


@pytest.mark.parametrize("name", REGISTRIES)
def test_gradient_of_a_registry(race, seed, data_folder, name):
    sets, n_items = read_registry(data_folder, name)
    ours = dppfit.Likelihood(dppfit.Samples.from_sets(sets, n_items), threads=1)
    L = random_kernel(n_items, np.random.default_rng(seed))
    race_gradients(race, name, ours, baseline.Likelihood(sets, n_items), L, 15)


@pytest.mark.parametrize(
    ("label", "n_items", "sizes"),
    [
        ("a few huge sets among small ones", 701, [3] * 5000 + [211, 467, 650]),
        ("sets of 20 to 60 of 333 items", 333, list(range(20, 61)) * 25),
    ],
)
def test_gradient_of_odd_shapes(race, seed, label, n_items, sizes):
    rng = np.random.default_rng(seed)
    sets = [rng.choice(n_items, size, replace=False).tolist() for size in sizes]
    ours = dppfit.Likelihood(dppfit.Samples.from_sets(sets, n_items), threads=1)
    L = random_kernel(n_items, rng)
    race_gradients(race, label, ours, baseline.Likelihood(sets, n_items), L, 1)


def numpy_hessian_vector(likelihood, L, V):
    R = np.linalg.inv(L + np.eye(len(L)))
    total = (R @ V @ R).ravel()
    for flat, weights in likelihood.groups:
        A = np.linalg.inv(L.take(flat))
        products = A @ V.take(flat) @ A * weights[:, None, None]
        total -= np.bincount(flat.ravel(), products.ravel(), L.size)
    return total.reshape(L.shape)


@pytest.mark.parametrize("call", ["Likelihood(data)", "value", "hessian_vector"])
@pytest.mark.parametrize(
    ("n_items", "mean_size", "n_sets"),
    [(3, 1.5, 50), (13, 6, 8000), (101, 7, 10_000), (1003, 20, 10_000), (9, 4, 2_000_000)],
)
def test_other_calls(race, seed, call, n_items, mean_size, n_sets):
    rng = np.random.default_rng(seed)
    L, V = random_kernel(n_items, rng), random_kernel(n_items, rng)
    X = rng.random((n_sets, n_items)) < mean_size / n_items
    if call == "Likelihood(data)":
        sets = np.split(X.nonzero()[1], X.sum(axis=1).cumsum()[:-1])
        sets = [items.tolist() for items in sets]
        calls = lambda: dppfit.Likelihood(sets, 1), lambda: baseline.Likelihood(sets, n_items)
    else:
        rows, counts = np.unique(np.packbits(X, axis=1), axis=0, return_counts=True)
        sets = [np.flatnonzero(np.unpackbits(row)).tolist() for row in rows]
        ours, theirs = dppfit.Likelihood(X, 1), baseline.Likelihood(sets, n_items, counts)
        calls = (lambda: ours.value(L), lambda: theirs.value(L))
        if call == "hessian_vector":
            calls = lambda: ours.hessian_vector(L, V), lambda: numpy_hessian_vector(theirs, L, V)
    found = race(f"`{call}`, N = {n_items:,}, {n_sets:,} sets", *calls)
    if call == "Likelihood(data)":
        found = [likelihood.value(L) for likelihood in found]
    assert_allclose(*found, atol=1e-9)


@pytest.mark.parametrize("call", ["value", "gradient", "hessian", "hessian_vector"])
def test_automatic_engine_is_near_the_best(record, seed, call):
    from conftest import median_time

    rng = np.random.default_rng(seed)
    worst = 0
    for n_items in 11, 15:
        arguments = [random_kernel(n_items, rng)] * (2 if call == "hessian_vector" else 1)
        for share in 0.003, 0.01, 0.03, 0.1, 0.5:
            samples = dppfit.Samples.from_table(1.0 * (rng.random(2**n_items) < share))
            calls = [
                getattr(dppfit.Likelihood(samples, 1, engine=engine), call)
                for engine in (None, "tree", "lanes")
            ]
            rounds = [[median_time(partial(f, *arguments), 0.02)[1] for f in calls] for _ in "123"]
            automatic, *forced = np.min(rounds, axis=0)
            worst = max(worst, automatic / min(forced))
    record(f"`{call}`: automatic engine over the best forced one, worst", f"{worst:.2f}", "1.3")


def test_two_threads(race, seed):
    rng = np.random.default_rng(seed)
    samples = dppfit.Samples.from_table(rng.random(2**22))
    one, two, L = (
        dppfit.Likelihood(samples, 1),
        dppfit.Likelihood(samples, 2),
        random_kernel(22, rng),
    )
    found, expected = race(
        "value and gradient, N = 22: two threads against one",
        lambda: two.value_and_gradient(L),
        lambda: one.value_and_gradient(L),
        goal=1.7,
    )
    assert found[0] == expected[0]


def test_memory_beyond_the_table(record, seed):
    rng = np.random.default_rng(seed)
    samples, L = dppfit.Samples.from_table(rng.random(2**24)), random_kernel(24, rng)
    tracemalloc.start()
    dppfit.Likelihood(samples, 1).value_and_gradient(L)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    record("memory beyond a table of 134 MB, value and gradient", f"{peak / 1e6:.2f} MB")
