"""`fit_many` on up to six items, where each vector lane climbs on its own."""

import baseline
import numpy as np
import pytest
from cases import random_kernel, random_tables
from truths import FAMILIES

import dppfit

N_KERNELS = 4


def stacks(n_items, n_samples, seed):
    rng = np.random.default_rng([seed, n_items])
    kernels = [random_kernel(n_items, rng) for _ in range(N_KERNELS)]
    return [(L, random_tables(L, n_samples, 2**14 >> n_items, rng)) for L in kernels]


@pytest.mark.parametrize("method", ["newton", "mle"])
@pytest.mark.parametrize("n_samples", [1000, 30_000])
@pytest.mark.parametrize("n_items", range(3, 7))
def test_full_lanes(race, seed, n_items, n_samples, method):
    cases = stacks(n_items, n_samples, seed)
    count = len(cases[0][1])
    found, expected = race(
        f"`fit_many`, {method}, {count:,} tables, N = {n_items}, n = {n_samples:,}, each table",
        lambda: [
            dppfit.fit_many(tables, method, start=L if method == "newton" else None, threads=1)
            for L, tables in cases
        ],
        lambda: [baseline.newton_batched(tables[: count // 8], L)[1] for L, tables in cases],
        goal=60 if method == "newton" else 5,
        per=(N_KERNELS * count, N_KERNELS * count // 8),
        seconds=0.1,
    )
    values = [batch.log_likelihood[: count // 8] for batch in found]
    assert np.median(np.subtract(values, expected)) > -1e-7


@pytest.mark.parametrize("condition", ["nonempty", "given_size"])
@pytest.mark.parametrize("n_items", range(3, 7))
def test_conditions(race, seed, n_items, condition):
    plain = np.vstack([tables[:128] for _, tables in stacks(n_items, 1000, seed)])
    tables = plain.copy()
    tables[:, 0] *= condition != "nonempty"
    race(
        f"`fit_many`, N = {n_items}: `{condition}` against the plain fit",
        lambda: dppfit.fit_many(tables, threads=1, **{condition: True}),
        lambda: dppfit.fit_many(plain, threads=1),
        goal=1 / 3 if condition == "given_size" else 1 / 4,
        per=(len(tables),) * 2,
        seconds=0.1,
    )


@pytest.mark.parametrize("n_samples", [200, 20_000])
def test_data_sets_with_no_label_in_common(race, seed, n_samples):
    rng = np.random.default_rng(seed)
    data_sets = [
        dppfit.DPP(L=random_kernel(4, rng), items=[f"{name}{i}" for i in range(4)])
        .sample(n_samples, rng=rng)
        for name in "abcde"
    ]  # fmt: skip
    data_sets = [list(samples) for samples in data_sets]
    race(
        f"`fit_many` against a loop of `fit`: five times {n_samples:,} sets, four new labels each",
        lambda: dppfit.fit_many(data_sets, threads=1),
        lambda: [dppfit.fit(sets, threads=1) for sets in data_sets],
        seconds=0.1,
    )


@pytest.mark.parametrize("n_items", range(3, 7))
def test_known_truths(record, seed, n_items):
    rng = np.random.default_rng([seed, n_items])
    models = [family(n_items, rng)[0] for family in FAMILIES.values() for _ in range(100)]
    n_samples = np.repeat([1000, 30_000, 10**6], len(models))
    chances = np.tile(np.maximum([model.probabilities() for model in models], 0), (3, 1))
    counts = []
    for nonempty in False, True:
        chances[:, 0] *= not nonempty
        chances /= chances.sum(axis=1, keepdims=True)
        tables = rng.multinomial(n_samples, chances)
        truth = (tables * np.log(np.where(tables, chances, 1))).sum(axis=1)
        found = dppfit.fit_many(tables, nonempty=nonempty, threads=1).log_likelihood * n_samples
        counts.append(f"{np.sum(found > truth - 0.01):,}")
    record(
        f"`fit_many`, N = {n_items}: as likely as the truth, plain / nonempty",
        f"{' / '.join(counts)} of {len(tables):,}",
        "99%",
    )
