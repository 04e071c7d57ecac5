"""Nonsymmetric kernels: the likelihood and draws against NumPy, and fits against their rivals."""

import time

import numpy as np
import pytest
import rivals
from bench_classes import BASKETS, fit, split
from cases import random_kernel
from numpy.testing import assert_allclose

import dppfit


def attracting(n_items, rng):
    A = rng.standard_normal((n_items, n_items))
    return random_kernel(n_items, rng) + (A - A.T) / np.sqrt(2 * n_items)


class NumpyLikelihood:
    """On the distinct sets, batched by size, with every index prepared."""

    def __init__(self, samples):
        indptr, indices, weights = samples._distinct()
        sizes, self.groups = np.diff(indptr), []
        for size in np.unique(sizes[sizes > 0]):
            rows = np.flatnonzero(sizes == size)
            members = indices[indptr[rows, None] + np.arange(size)].astype(np.intp)
            places = members[:, :, None] * samples.n_items + members[:, None]
            self.groups.append((places, weights[rows] / weights.sum()))

    def value_and_gradient(self, L):
        shifted = L + np.eye(len(L))
        value, gradient = -np.linalg.slogdet(shifted)[1], -np.linalg.inv(shifted).ravel()
        for places, shares in self.groups:
            blocks = L.take(places)
            value += shares @ np.linalg.slogdet(blocks)[1]
            inverses = np.linalg.inv(blocks) * shares[:, None, None]
            gradient += np.bincount(places.ravel(), inverses.ravel(), L.size)
        return value, gradient.reshape(L.shape).T


@pytest.mark.parametrize(
    "case", [(8, 4, 20_000), (30, 5, 10_000), (100, 20, 5000), (500, 8, 20_000), "apparel"], ids=str
)
def test_gradient(race, request, seed, case):
    rng = np.random.default_rng(seed)
    if case in BASKETS:
        samples = dppfit.read_samples(request.getfixturevalue("data_folder") / BASKETS[case])
        L = attracting(samples.n_items, rng) / 30
    else:
        L = dppfit.DPP(L=attracting(case[0], rng), symmetric=False).rescale(case[1]).L
        samples = dppfit.DPP(L=(L + L.T) / 2).sample(case[2], rng=rng)
    ours, theirs = dppfit.Likelihood(samples, 1, symmetric=False), NumpyLikelihood(samples)
    found, expected = race(
        f"nonsymmetric value and gradient; items, mean size, sets: {case}",
        lambda: ours.value_and_gradient(L),
        lambda: theirs.value_and_gradient(L),
        goal=8,
    )
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one, other, atol=1e-8)


def numpy_draw(K, rng):
    """Poulson's sampler."""
    K, is_taken = K.copy(), np.zeros(len(K), bool)
    for i, level in enumerate(rng.random(len(K))):
        is_taken[i] = level < K[i, i]
        pivot = K[i, i] - (not is_taken[i])
        K[i + 1 :, i + 1 :] -= np.outer(K[i + 1 :, i] / pivot, K[i, i + 1 :])
    return np.flatnonzero(is_taken)


def numpy_factored_draw(X, W, rng):
    """The same for K = X W Xᵀ."""
    W, taken = W.copy(), []
    for i, (x, level) in enumerate(zip(X, rng.random(len(X)), strict=True)):
        column = W @ x
        chance = x @ column
        taken += [i] * int(level < chance)
        W -= np.outer(column / (chance - (level >= chance)), x @ W)
    return taken


@pytest.mark.parametrize("n_items", [30, 100, 500])
def test_dense_draws(race, seed, n_items):
    rng = np.random.default_rng(seed)
    model = dppfit.DPP(L=attracting(n_items, rng), symmetric=False)
    race(
        f"a nonsymmetric draw from {n_items} items",
        lambda: model.sample(rng=rng),
        lambda: numpy_draw(model.K, rng),
        goal=10,
    )


def test_factored_draws(race, seed):
    rng = np.random.default_rng(seed)
    B, core = rng.standard_normal((20_000, 30)) / 200, attracting(30, rng)
    model = dppfit.DPP(features=B, core=core, symmetric=False)
    W = np.linalg.solve(np.eye(30) + core @ B.T @ B, core)
    race(
        "a nonsymmetric draw from 20,000 items of rank 30",
        lambda: model.sample(rng=rng),
        lambda: numpy_factored_draw(B, W, rng),
        goal=10,
    )


def test_exact_tables(record, seed):
    rng, divergences = np.random.default_rng(seed), []
    for n_items in [*range(2, 9)] * 5:
        truth = dppfit.DPP(L=attracting(n_items, rng), symmetric=False)
        result = dppfit.fit(dppfit.Samples.from_table(truth.probabilities()), symmetric=False)
        divergences.append(truth.kl_divergence(result.model))
    record("worst divergence from 35 exact tables of 2 to 8 items", f"{max(divergences):.0e}", "0")


def test_apparel(record, seed, data_folder):
    train, test = split(data_folder, BASKETS["apparel"], seed)
    start = time.process_time()
    result = fit(train, symmetric=False, shrinkage="cv")
    seconds, gain = time.process_time() - start, dppfit.evaluate(result, test).gain
    record("apparel, held out: gain with no classes", f"{gain:.3f} in {seconds:.0f} s", "0.6")


@pytest.mark.parametrize("name", ["feeding", "groceries"])
@pytest.mark.parametrize("classes", [20, "auto"])
def test_with_classes(record, seed, data_folder, name, classes):
    train, test = split(data_folder, BASKETS[name], seed)
    start = time.process_time()
    result = fit(train, symmetric=False, shrinkage="cv", classes=classes)
    seconds, ours = time.process_time() - start, dppfit.evaluate(result, test).log_likelihood
    leads = [ours - rival(train, test) for rival in (rivals.mixture, rivals.autoregressive)]
    record(
        f"{name}, held out, classes={classes}: lead over the mixture, and the autoregressive rival",
        f"{leads[0]:+.3f}, {leads[1]:+.3f} with {result.classes} classes, in {seconds:.0f} s",
        "above 0",
    )
