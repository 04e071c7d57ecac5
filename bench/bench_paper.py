"""The paper's estimators, alignment and studies, each beside NumPy."""

import contextlib
import io
import time

import baseline
import numpy as np
import pytest
from cases import random_kernel, random_tables
from numpy.testing import assert_allclose

import dppfit
from dppfit._cli import main


def subset_indicator(n_items):
    return (np.arange(2**n_items)[:, None] >> np.arange(n_items) & 1).astype(float)


def study_by_loop(L, size, replicates, rng):
    odds, vectors = np.linalg.eigh(L)
    chances, estimates = odds / (1 + odds), []
    for _ in range(replicates):
        sets = [baseline.sample(chances, vectors, rng).tolist() for _ in range(size)]
        estimates.append(baseline.newton(baseline.Likelihood(sets, len(L)), L)[0])
    return np.array(estimates)


@pytest.mark.parametrize("size", [300, 3000])
@pytest.mark.parametrize("method", ["mle", "newton"])
def test_study(race, seed, size, method):
    rng = np.random.default_rng(seed)
    L = random_kernel(3, rng)
    options, few = {"start": L} if method == "newton" else {}, 6000 // size
    study, looped = race(
        f"simulate, {method}, N = 3, n = {size:,}, for each of 10,000 replicates",
        lambda: dppfit.simulate(dppfit.DPP(L=L), [size], 10_000, method, threads=1, **options),
        lambda: study_by_loop(L, size, few, rng),
        goal=100,
        per=(10_000, few),
    )
    assert 0.2 < np.median(dppfit.distance(looped, L)) / study.error[0] < 5


def sgd_by_loop(sets, L, steps, step_size, rng):
    L, identity = L.copy(), np.eye(len(L))
    blocks = [np.ix_(members, members) for members in sets]
    for drawn in rng.integers(len(sets), size=steps).tolist():
        change = -np.linalg.inv(L + identity)
        change[blocks[drawn]] += np.linalg.inv(L[blocks[drawn]])
        L += step_size * change
    return L


@pytest.mark.parametrize(("n_items", "goal"), [(2, 100), (3, 100), (5, 1), (13, 1), (60, 1)])
def test_sgd(race, seed, n_items, goal):
    rng = np.random.default_rng(seed)
    L = 3 * random_kernel(n_items, rng) + 2 * np.eye(n_items)
    data = dppfit.DPP(L=L).sample(300, rng=rng)
    steps, sets = 60_000 if n_items < 10 else 1000, list(data)
    ours, theirs = race(
        f"SGD, N = {n_items}, for each step",
        lambda: dppfit.fit(data, "sgd", start=L, max_iter=steps, step_size=0.001),
        lambda: sgd_by_loop(sets, L, 1000, 0.001, rng),
        goal=goal,
        per=(steps, 1000),
    )
    assert ours.n_iter == steps
    assert_allclose(
        dppfit.fit(data, "sgd", start=L, max_iter=1000, step_size=0.001).raw_estimate,
        theirs,
        atol=0.1,
    )


@pytest.mark.parametrize("n_items", [3, 9, 25])
def test_newton_raphson(race, seed, n_items):
    rng = np.random.default_rng(seed)
    L = random_kernel(n_items, rng)
    data = dppfit.DPP(L=L).sample(3000, rng=rng)
    likelihood = baseline.Likelihood(data.to_sets(), n_items)
    upper, both = np.triu_indices(n_items), 2 - np.eye(n_items)

    def step_from(A):
        step = np.zeros_like(A)
        step[upper] = np.linalg.solve(likelihood.hessian(A), (likelihood.gradient(A) * both)[upper])
        return step + np.triu(step, 1).T

    def by_numpy():
        """The check is whether a further step would be nothing."""
        moved = L - step_from(L)
        return moved, np.abs(step_from(moved)).max() < 1e-9

    ours, (moved, _) = race(
        f"Newton-Raphson, N = {n_items}, one step and its check",
        lambda: dppfit.fit(data, "newton-raphson", start=L, max_iter=1),
        by_numpy,
    )
    assert_allclose(ours.raw_estimate, moved, rtol=1e-5, atol=1e-8)


def closed_form_in_numpy(X):
    """The marginals, the links and the log-likelihood of consecutive pairs."""
    if X.dtype != bool and not ((X == 0) | (X == 1)).all():
        raise ValueError("not an indicator")
    marginals = X.mean(axis=0)
    a, c, both = marginals[::2], marginals[1::2], (X[:, ::2] & X[:, 1::2]).mean(axis=0)
    observed = np.array([1 - a - c + both, a - both, c - both, both])
    square = np.maximum(a * c - both, 0)
    both = a * c - square
    fitted = np.array([1 - a - c + both, a - both, c - both, both])
    return marginals, np.sqrt(square), (observed * np.log(np.maximum(fitted, 1e-300))).sum()


@pytest.mark.parametrize(("n_blocks", "size"), [(1, 300), (50, 30_000), (10_000, 1000)])
def test_closed_form(race, seed, n_blocks, size):
    cells = np.random.default_rng(seed).choice(4, (size, n_blocks), p=[0.2, 0.2, 0.4, 0.2])
    X = np.stack([cells & 1, cells >> 1], axis=2).reshape(size, -1)
    data = dppfit.Samples.from_indicator(X)
    ours, theirs = race(
        f"closed form, {n_blocks:,} blocks, n = {size:,}",
        lambda: dppfit.fit(data, "closed-form"),
        lambda: closed_form_in_numpy(X),
    )
    assert ours.log_likelihood == pytest.approx(theirs[2])


@pytest.mark.parametrize("n_items", [101, 1001])
def test_likeliest_pairing(record, seed, n_items):
    data = dppfit.Samples.from_indicator(np.random.default_rng(seed).random((1000, n_items)) < 0.1)
    dppfit.fit(data[:100].to_indicator()[:, :40], "closed-form", blocks="auto")
    start = time.perf_counter()
    dppfit.fit(data, "closed-form", blocks="auto")
    record(f"blocks='auto', {n_items:,} unrelated items", f"{time.perf_counter() - start:.2f} s")


def closed_forms_in_numpy(tables):
    p0, p1, p2, p3 = (shares := tables / tables.sum(axis=1, keepdims=True)).T
    a, c, square = p1 + p3, p2 + p3, np.maximum(p1 * p2 - p0 * p3, 0)
    both, link = a * c - square, np.sqrt(square)
    fitted = np.column_stack([1 - a - c + both, a - both, c - both, both])
    values = (shares * np.log(np.maximum(fitted, 1e-300))).sum(axis=1)
    return np.column_stack([a, link, link, c]).reshape(-1, 2, 2), values


@pytest.mark.parametrize("count", [1000, 1_000_000])
def test_many_closed_forms(race, seed, count):
    rng = np.random.default_rng(seed)
    tables = random_tables(random_kernel(2, rng), 1000, count, rng)
    ours, theirs = race(
        f"fit_many, closed form, {count:,} tables",
        lambda: dppfit.fit_many(tables, "closed-form", threads=1),
        lambda: closed_forms_in_numpy(tables),
    )
    assert_allclose(ours.log_likelihood, theirs[1])


def moments_in_numpy(X, weights):
    """For each row of weights on the sets X: signs from the triangles through item 0 alone, the
    nearest valid kernel, and no log-likelihood."""
    n_items = X.shape[1]
    weights = weights / weights.sum(axis=1, keepdims=True)
    if len(weights) > n_items:
        products = (X[:, :, None] * X[:, None, :]).reshape(len(X), -1)
        pairs, triples = (weights @ products, weights * X[:, 0] @ products)
    else:
        pairs, triples = (X.T * w[:, None] @ X for w in (weights, weights * X[:, 0]))
    pairs, triples = pairs.reshape(-1, n_items, n_items), triples.reshape(-1, n_items, n_items)
    p = pairs.diagonal(axis1=1, axis2=2)
    outer, mixed = p[:, :, None] * p[:, None, :], pairs[:, 0, :, None] * p[:, None, :]
    central = triples + (2 * outer - pairs) * p[:, :1, None] - mixed - mixed.swapaxes(1, 2)
    K = np.copysign(np.sqrt(np.maximum(outer - pairs, 0)), central) + p[:, None] * np.eye(n_items)
    values, vectors = np.linalg.eigh(K)
    return K, vectors * values.clip(0, 1)[:, None] @ vectors.swapaxes(1, 2)


@pytest.mark.parametrize("n_items", [3, 7])
@pytest.mark.parametrize("method", ["moments", "frequency"])
def test_many_formulas(race, seed, n_items, method):
    rng = np.random.default_rng(seed)
    tables = random_tables(random_kernel(n_items, rng), 30_000, 3000, rng)
    X = subset_indicator(n_items)
    ours, theirs = race(
        f"fit_many, {method}, N = {n_items}, 3,000 tables",
        lambda: dppfit.fit_many(tables, method, threads=1),
        lambda: moments_in_numpy(X, tables),
    )
    if method == "moments":
        assert_allclose(np.abs(ours[0].raw_estimate), np.abs(theirs[0][0]), atol=1e-9)


@pytest.mark.parametrize("n_items", [5, 101, 601])
def test_moments(race, seed, n_items):
    rng = np.random.default_rng(seed)
    model = dppfit.DPP(L=random_kernel(n_items, rng)).rescale(min(n_items / 3, 12))
    data = model.sample(5000, rng=rng)
    X, likelihood = data.to_indicator().astype(float), baseline.Likelihood(data.to_sets(), n_items)

    def with_value():
        raw, [K] = moments_in_numpy(X, np.ones((1, len(X))))
        return raw[0], likelihood.value(np.linalg.solve(np.eye(n_items) - K, K) + np.eye(n_items))

    ours, theirs = race(
        f"moments, N = {n_items}, n = 5,000", lambda: dppfit.fit(data, "moments"), with_value
    )
    assert_allclose(np.abs(ours.raw_estimate), np.abs(theirs[0]), atol=1e-7)


def distance_in_numpy(stack, reference):
    """Every sign pattern, as a product of the patterns of two halves."""
    W, half = stack * reference, len(reference) // 2
    low, high = 1 - 2 * subset_indicator(half), 1 - 2 * subset_indicator(len(reference) - half)[::2]
    gains = 2 * low @ W[..., :half, half:] @ high.T
    gains += (low @ W[..., :half, :half] * low).sum(axis=-1)[..., None]
    gains += (high @ W[..., half:, half:] * high).sum(axis=-1)[..., None, :]
    squares = (stack**2).sum(axis=(-2, -1)) + (reference**2).sum()
    return np.sqrt(squares - 2 * gains.max(axis=(-2, -1)))


@pytest.mark.parametrize(
    ("n_items", "count"), [(3, ()), (13, ()), (24, ()), (3, (100_000,)), (9, (3000,))]
)
def test_distance(race, seed, n_items, count):
    rng = np.random.default_rng(seed)
    reference, noise = random_kernel(n_items, rng), rng.standard_normal((*count, n_items, n_items))
    L = noise + noise.swapaxes(-2, -1)
    ours, theirs = race(
        f"distance, {np.prod(count, dtype=int):,} unrelated kernels, N = {n_items}",
        lambda: dppfit.distance(L, reference),
        lambda: distance_in_numpy(L, reference),
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("n_items", [3, 13, 101, 1003])
def test_align(race, seed, n_items):
    """The yardstick takes its signs from the leading eigenvector, which proves nothing."""
    rng = np.random.default_rng(seed)
    reference, signs = random_kernel(n_items, rng), rng.choice([-1, 1], n_items)
    L = (reference + random_kernel(n_items, rng) / 10) * np.outer(signs, signs)

    def by_numpy():
        d = np.sign(np.linalg.eigh(L * reference * (1 - np.eye(n_items)))[1][:, -1])
        return L * np.outer(d, d)

    label = f"align, an estimate of {n_items:,} items"
    assert_allclose(*race(label, lambda: dppfit.align(L, reference), by_numpy))


def test_paper_command(record):
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["paper", "--threads", "1"]) == 0
    record("`dppfit paper`, one thread", f"{time.perf_counter() - start:.1f} s", "60 s")
